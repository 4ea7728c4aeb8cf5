import { Bell } from "../../../lib/async/bell.ts";
import { MAX_TIMER_MS } from "../../../lib/async/wait.ts";
import { SteadyClock } from "../../../lib/clock.ts";
import type { Node, Tree, TreeEvent } from "../tree/model.ts";
import { emptyTree, type Foreseen, nextDeadlineMs, type Step, step } from "../tree/step.ts";
import { Cell, Shelf, type Store } from "./store.ts";

/** Parts that act on the tree's steps. No hook may dispatch; they post. */
export interface Observer {
  /** Before the step is stored, to store something with it. */
  readonly record?: (step: Step) => void;
  /** After it is stored, to carry out its effects. */
  readonly act?: (step: Step) => void;
}

/** Feeds events to the pure tree, stores each step, and only then lets its effects happen. */
export class Driver {
  readonly clock: SteadyClock;
  /** Rings after every step. */
  readonly stepped = new Bell();
  foreseen: Foreseen | undefined;
  readonly #store: Store;
  readonly #nodes: Shelf<Node>;
  readonly #counters: Cell<{ nextRun: number; clockMs: number }>;
  readonly #observers: Observer[] = [];
  #tree: Tree;
  #queue: TreeEvent[] = [];
  #running = false;
  #scheduled = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(store: Store) {
    this.#store = store;
    this.#nodes = new Shelf(store, "node");
    this.#counters = new Cell(store, "counters", { nextRun: 1, clockMs: 0 });
    // The stored deadlines are on the stored clock, so the time without a supervisor counts toward none.
    this.clock = new SteadyClock(this.#counters.value.clockMs);
    this.#tree = { nodes: this.#nodes.load(), nextRun: this.#counters.value.nextRun };
  }

  get tree(): Tree {
    return this.#tree;
  }

  observe(observer: Observer): void {
    this.#observers.push(observer);
  }

  /** Leaves nothing of the tree for the next supervisor. */
  forget(): void {
    for (const path of this.#tree.nodes.keys()) this.#nodes.set(path, undefined);
  }

  /** Begins with no tree. Run ids go on, so that none is ever used twice. */
  clear(): void {
    this.forget();
    this.#tree = emptyTree(this.#tree.nextRun);
  }

  skipRunsUpTo(run: number): void {
    this.#tree = { ...this.#tree, nextRun: Math.max(this.#tree.nextRun, run + 1) };
  }

  /** Takes the first step. Events that were posted earlier are applied after these. */
  start(events: readonly TreeEvent[]): void {
    this.#running = true;
    this.#queue.unshift(...events);
    this.dispatch();
  }

  stop(): void {
    this.#running = false;
    this.saveCounters();
    clearTimeout(this.#timer);
  }

  /** Applies the event in the next turn of the event loop, along with any others that have come by then. */
  post(event: TreeEvent): void {
    this.#queue.push(event);
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      if (this.#queue.length > 0) this.dispatch();
    });
  }

  /** Applies the events now, after those that were posted. */
  dispatch(...events: TreeEvent[]): void {
    this.#queue.push(...events);
    if (!this.#running) return;
    const batch = this.#queue;
    this.#queue = [];
    const result = step(this.#tree, batch, { nowMs: this.clock.nowMs(), wallMs: Date.now() }, this.foreseen);
    this.#tree = result.tree;
    for (const path of result.changed) this.#nodes.set(path, result.tree.nodes.get(path));
    for (const observer of this.#observers) observer.record?.(result);
    if (result.changed.size > 0) this.saveCounters();
    // A stop by hand has to outlast a reboot. While the disk is full, the once-a-second retry is enough.
    const synced = batch.some(({ type }) => type === "stop" || type === "start");
    if (!this.#store.problem) this.#store.flush({ synced });
    for (const observer of this.#observers) observer.act?.(result);
    this.#arm();
    this.stepped.ring();
  }

  /** Call it now and then too, or a quiet time would age no window once the supervisor has been replaced. */
  saveCounters(): void {
    this.#counters.set({ nextRun: this.#tree.nextRun, clockMs: this.clock.nowMs() });
  }

  #arm(): void {
    clearTimeout(this.#timer);
    const deadlineMs = nextDeadlineMs(this.#tree);
    if (deadlineMs === null) return;
    const delayMs = Math.min(Math.max(Math.ceil(deadlineMs - this.clock.nowMs()), 1), MAX_TIMER_MS);
    // Posted, so that an answer that is already waiting in a socket is read before its deadline is judged.
    this.#timer = setTimeout(() => setImmediate(() => this.post({ type: "tick" })), delayMs);
  }
}
