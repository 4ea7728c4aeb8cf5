// The tree's nodes, kept so that a step costs what it changes, however many nodes there are.

/** What this file needs to know of a node. */
interface Linked {
  readonly parent: string | null;
  readonly children: readonly string[];
}

/**
 * A question about a node. A "no" is remembered until that node or one under it is written, so the answer must depend on
 * nothing else. It is remembered under the function itself, which must therefore be declared once, and not for each call.
 */
export type Test<Node extends Linked> = (tree: { readonly nodes: Nodes<Node> }, node: Node) => boolean;

/** What is remembered of one group's children. */
interface Siblings<Node extends Linked> {
  readonly paths: readonly string[];
  readonly indexes: ReadonlyMap<string, number>;
  /** For each test, a bit for each child, which is set while that child is known to fail it. */
  readonly failing: Map<Test<Node>, Int32Array>;
}

/** A map of nodes by path, which is cheap to copy and to search. Only a draft writes to one, and only to its own copy. */
export class Nodes<Node extends Linked> {
  /** While it is shared with a copy, it is not written, and the nodes that have changed are in `#recent`. */
  #all: Map<string, Node>;
  #isShared = false;
  #recent = new Map<string, Node>();
  /** By the group's path. This is only a cache, and passes to the latest copy. */
  #siblings = new Map<string, Siblings<Node>>();
  readonly #tree = { nodes: this };

  constructor(entries: Iterable<readonly [string, Node]> = []) {
    this.#all = new Map(entries);
  }

  copy(): Nodes<Node> {
    // At this size, to go on copying the recent nodes would cost more than to copy all of them once.
    if (this.#recent.size ** 2 > this.#all.size) this.#unshare();
    const copy = new Nodes<Node>();
    copy.#all = this.#all;
    copy.#recent = new Map(this.#recent);
    copy.#isShared = this.#isShared = true;
    copy.#siblings = this.#siblings;
    this.#siblings = new Map();
    return copy;
  }

  get size(): number {
    return this.#all.size;
  }

  has(path: string): boolean {
    return this.#all.has(path);
  }

  get(path: string): Node | undefined {
    return this.#recent.get(path) ?? this.#all.get(path);
  }

  keys(): IterableIterator<string> {
    return this.#all.keys();
  }

  values(): IterableIterator<Node> {
    return (this.#recent.size > 0 ? this.#unshare() : this.#all).values();
  }

  [Symbol.iterator](): IterableIterator<[string, Node]> {
    return (this.#recent.size > 0 ? this.#unshare() : this.#all).entries();
  }

  set(path: string, node: Node): void {
    (this.#isShared && this.has(path) ? this.#recent : this.#unshare()).set(path, node);
    for (let below = path, above = node.parent; above !== null; above = this.get(above)?.parent ?? null) {
      const siblings = this.#siblings.get(above);
      const index = siblings?.indexes.get(below);
      if (index !== undefined) siblings?.failing.forEach((bits) => void setBit(bits, index, false));
      below = above;
    }
  }

  /** The node's parent must be written too. */
  delete(path: string): void {
    this.#unshare().delete(path);
    this.#siblings.delete(path);
  }

  /** The index of the group's first child after this index that passes the test, or -1. */
  nextChild(path: string, test: Test<Node>, after = -1): number {
    return this.#search(path, test, after + 1, 1);
  }

  /** The index of the group's last child before this index that passes the test, or -1. */
  previousChild(path: string, test: Test<Node>, before = this.get(path)?.children.length ?? 0): number {
    return this.#search(path, test, before - 1, -1);
  }

  someChild(path: string, test: Test<Node>): boolean {
    return this.nextChild(path, test) !== -1;
  }

  #search(path: string, test: Test<Node>, from: number, direction: 1 | -1): number {
    const paths = this.get(path)?.children ?? [];
    if (paths.length === 0) return -1;
    const bits = this.#failing(path, paths, test);
    for (let index = from; index >= 0 && index < paths.length; index += direction) {
      const word = bits[index >> 5] ?? 0;
      // All 32 children of this word fail, so the search goes on from the last of them.
      if (word === -1) index = direction > 0 ? index | 31 : index & ~31;
      if (word & (1 << index)) continue;
      const child = this.get(paths[index] ?? "");
      if (child && test(this.#tree, child)) return index;
      setBit(bits, index, true);
    }
    return -1;
  }

  #failing(path: string, paths: readonly string[], test: Test<Node>): Int32Array {
    let siblings = this.#siblings.get(path);
    if (siblings?.paths !== paths) {
      siblings = { paths, indexes: new Map(paths.map((child, index) => [child, index])), failing: new Map() };
      this.#siblings.set(path, siblings);
    }
    let bits = siblings.failing.get(test);
    if (!bits) {
      bits = new Int32Array(Math.ceil(paths.length / 32));
      siblings.failing.set(test, bits);
    }
    return bits;
  }

  #unshare(): Map<string, Node> {
    if (!this.#isShared) return this.#all;
    this.#all = new Map(this.#all);
    for (const [path, node] of this.#recent) this.#all.set(path, node);
    this.#recent.clear();
    this.#isShared = false;
    return this.#all;
  }
}

function setBit(bits: Int32Array, index: number, isSet: boolean): void {
  const word = bits[index >> 5] ?? 0;
  bits[index >> 5] = isSet ? word | (1 << index) : word & ~(1 << index);
}
