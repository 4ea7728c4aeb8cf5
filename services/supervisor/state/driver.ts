import { Notifier } from "../../../lib/async/notifier.ts";
import { MAX_TIMER_MS } from "../../../lib/async/wait.ts";
import { SteadyClock } from "../../../lib/clock.ts";
import type { KeptRests, Node, Tree, TreeEvent } from "../tree/model.ts";
import { Nodes } from "../tree/nodes.ts";
import { hasDrifted } from "../tree/rest.ts";
import { emptyTree, type GrantedDecision, nextDeadlineMs, type Step, step } from "../tree/step.ts";
import { type Store, StoredMap, StoredValue } from "./store.ts";

/** Does what follows from each step. It may post events, and must not dispatch any. */
export interface StepHandler {
  readonly granted?: GrantedDecision;
  /** What it writes to the store is committed together with the step. */
  readonly beforeStore?: (step: Step) => void;
  readonly afterStore?: (step: Step) => void;
}

/** For a part that reads the tree, and sends it no event. */
export type TreeReader = Pick<Driver, "tree" | "clock" | "stepped">;

/** Feeds events to the pure tree, stores each step, and only then lets its effects happen. */
export class Driver {
  readonly clock: SteadyClock;
  /** Notifies after every step. */
  readonly stepped = new Notifier();
  handler: StepHandler = {};
  readonly #store: Store;
  readonly #nodes: StoredMap<Node>;
  /** A copy of the nodes' rests, which stays when the tree is forgotten. */
  readonly #rests: StoredMap<KeptRests>;
  readonly #counters: StoredValue<{ nextRun: number; clockMs: number }>;
  #tree: Tree;
  #queue: TreeEvent[] = [];
  #running = false;
  #scheduled = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(store: Store) {
    this.#store = store;
    this.#nodes = new StoredMap(store, "node");
    this.#rests = new StoredMap(store, "rest");
    this.#counters = new StoredValue(store, "counters", { nextRun: 1, clockMs: 0 });
    // The stored deadlines are on the stored clock, so the time without a supervisor counts toward none.
    this.clock = new SteadyClock(this.#counters.value.clockMs);
    this.#tree = { nodes: new Nodes(this.#nodes.rows), nextRun: this.#counters.value.nextRun };
  }

  get tree(): Tree {
    return this.#tree;
  }

  /** Whether the tree or any other part waits for a time on the clock, which a crash sets back to the time last stored. */
  get isTiming(): boolean {
    return this.clock.isAwaited || nextDeadlineMs(this.#tree) !== null;
  }

  /** Deletes the stored tree, so that the next supervisor starts with none. The tree in memory stays. */
  forget(): void {
    for (const path of this.#tree.nodes.keys()) this.#nodes.set(path, undefined);
  }

  /** Empties the tree, in memory too. Run ids carry on from where they were, so that none is used twice. */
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

  /** The events that bring back the rests of a tree that was forgotten. They go after the first `configure`. */
  takeKeptRests(): TreeEvent[] {
    const lost = [...this.#rests.rows].filter(([path]) => !this.#tree.nodes.has(path));
    for (const [path] of lost) this.#rests.set(path, undefined);
    return lost.map(([path, kept]) => ({ type: "resume_rests", path, ...kept }));
  }

  /** Call it at each tick. A rest goes on while the machine sleeps, and the timer does not. */
  checkRests(): void {
    const moment = { nowMs: this.clock.nowMs(), wallMs: Date.now() };
    const rests = [...this.#rests.rows.values()].flatMap((kept) => kept.rests);
    if (rests.some((rest) => hasDrifted(rest, moment))) this.post({ type: "tick" });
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
    const result = step(
      this.#tree,
      batch,
      { nowMs: this.clock.nowMs(), wallMs: Date.now() },
      this.handler.granted,
    );
    this.#tree = result.tree;
    for (const path of result.changed) this.#nodes.set(path, result.tree.nodes.get(path));
    const restsChanged = this.#keepRests(result);
    this.handler.beforeStore?.(result);
    if (result.changed.size > 0) this.saveCounters();
    // A stop by hand and a rest have to outlast a reboot.
    const synced = restsChanged || batch.some(({ type }) => type === "stop" || type === "start");
    this.#store.save({ synced });
    this.handler.afterStore?.(result);
    this.#setTimer();
    this.stepped.notify();
  }

  /**
   * Stores the next run id and the clock. Call it periodically as well as at each step: the next supervisor resumes
   * from the stored clock, so time that was never stored would not count toward any restart window.
   */
  saveCounters(): void {
    this.#counters.set({ nextRun: this.#tree.nextRun, clockMs: this.clock.nowMs() });
  }

  /** Returns whether any has changed. */
  #keepRests({ changed, tree }: Step): boolean {
    let isAnyNew = false;
    for (const path of changed) {
      const { rests, onlyRestedSinceWallMs } = tree.nodes.get(path) ?? {};
      const kept = this.#rests.rows.get(path);
      if (rests === kept?.rests && (!rests || onlyRestedSinceWallMs === kept?.onlyRestedSinceWallMs))
        continue;
      this.#rests.set(path, rests && { rests, onlyRestedSinceWallMs });
      isAnyNew = true;
    }
    return isAnyNew;
  }

  #setTimer(): void {
    clearTimeout(this.#timer);
    const deadlineMs = nextDeadlineMs(this.#tree);
    if (deadlineMs === null) return;
    const delayMs = Math.min(Math.max(Math.ceil(deadlineMs - this.clock.nowMs()), 1), MAX_TIMER_MS);
    // Posted, so that an answer that is already waiting in a socket is read before its deadline is judged.
    this.#timer = setTimeout(() => setImmediate(() => this.post({ type: "tick" })), delayMs);
  }
}
