import { type Cause, type Effect, type Moment, type Node, type Note, nodeAt, type Tree } from "./model.ts";

/** The working copy of one step. It never touches the tree that it was made from. */
export class Draft implements Tree {
  readonly nodes: Tree["nodes"];
  nextRun: number;
  survivors: Tree["survivors"];
  readonly nowMs: number;
  readonly wallMs: number;
  readonly effects: Effect[] = [];
  /** The paths that were written or dropped. */
  readonly changed = new Set<string>();
  /** Grows with every write, so that a pass can tell whether it did anything. */
  writes = 0;

  constructor(tree: Tree, moment: Moment) {
    this.nodes = tree.nodes.copy();
    this.nextRun = tree.nextRun;
    this.survivors = tree.survivors;
    this.nowMs = moment.nowMs;
    this.wallMs = moment.wallMs;
  }

  get(path: string): Node {
    return nodeAt(this, path);
  }

  put(node: Node): void {
    this.nodes.set(node.spec.path, node);
    this.#touch(node.spec.path);
  }

  update(path: string, changes: Partial<Node>): void {
    // V8 takes many times as long over a literal that spreads several objects.
    const node = Object.assign({ ...this.get(path) }, changes);
    this.put("phase" in changes || "held" in changes ? Object.assign(node, { sinceMs: this.nowMs }) : node);
  }

  drop(path: string): void {
    for (const child of this.get(path).children) this.drop(child);
    this.nodes.delete(path);
    this.#touch(path);
  }

  emit(effect: Effect): void {
    this.effects.push(effect);
  }

  note(note: Note): void {
    this.emit({ type: "note", note });
  }

  /** A cause that lies outside the tree, such as a command or a reload. */
  outside(what: string, token?: string): Cause {
    return { kind: "outside", what, wallMs: this.wallMs, ...(token && { token }) };
  }

  #touch(path: string): void {
    this.changed.add(path);
    this.writes += 1;
  }
}
