import { type Cause, type Effect, type Moment, type Node, type Note, nodeAt, type Tree } from "./model.ts";

/** The working copy of one step. It never touches the tree that it was made from. */
export class Draft implements Tree {
  readonly nodes: Map<string, Node>;
  nextRun: number;
  readonly nowMs: number;
  readonly wallMs: number;
  readonly effects: Effect[] = [];
  /** The paths that were written or dropped. */
  readonly changed = new Set<string>();
  /** Grows with every write, so that a pass can tell whether it did anything. */
  writes = 0;

  constructor(tree: Tree, moment: Moment) {
    this.nodes = new Map(tree.nodes);
    this.nextRun = tree.nextRun;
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
    this.put({ ...this.get(path), ...changes });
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

  outside(what: string): Cause {
    return { kind: "outside", what, wallMs: this.wallMs };
  }

  #touch(path: string): void {
    this.changed.add(path);
    this.writes += 1;
  }
}
