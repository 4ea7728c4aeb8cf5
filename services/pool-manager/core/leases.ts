import { taskOfLease } from "../../../lib/tasks/id.ts";
import { type Attempt, type Ending, sharedDeath, unseenDeath } from "./attempts.ts";
import type { Settings } from "./settings.ts";

/** How long a task gets to end after an abort, and a worker to die after a kill. */
export const ABORT_GRACE_MS = 3000;
/** How long an outside worker keeps its leases without a stream. */
export const RECONNECT_GRACE_MS = 5000;
/** After our restart, how long a worker gets to reconnect, and then to hand in the outcomes that it has kept. */
export const RESTORE_GRACE_MS = { toConnect: 3000, toReport: 500 } as const;
/**
 * Leases that wait behind one task for this many ticks are recalled, and at the second number taken back
 * unasked. Ticks are counted, not time, so that a stall here cannot be taken for one in the worker.
 */
export const RECALL_TICKS = 2;
export const TAKE_BACK_TICKS = 4;

/** A lease as the cores see it, without the task's name and payload. `id` is the lease's. */
export interface LeasedAttempt extends Attempt {
  readonly id: string;
  readonly taskId: string;
}

export interface Worker {
  readonly id: string;
  /** Whether the supervisor runs it, and so can kill it and will tell of its death. */
  readonly spawned: boolean;
}

export type Effect = { readonly worker: string } & (
  | {
      readonly kind: "settle";
      readonly leased: LeasedAttempt;
      readonly ending: Ending;
      readonly ranMs: number;
    }
  | { readonly kind: "abort"; readonly lease: string }
  /** Tell the worker to forget an outcome that counts for nothing. */
  | { readonly kind: "forget"; readonly lease: string }
  /** Ask for the leases that it holds ahead. */
  | { readonly kind: "recall" }
  /** Replace the worker once its other tasks have ended. */
  | { readonly kind: "retire" }
  | { readonly kind: "kill" }
);

interface Held {
  /** Undefined once the task's disposition no longer rests on this attempt, which still takes up a place. */
  leased: LeasedAttempt | undefined;
  startedAtMs: number;
  phase: /** It starts when the leases before it have ended. */
    | { readonly kind: "ahead" }
    /** It was ahead and is queued again, but the worker has yet to say that it knows. */
    | { readonly kind: "taken_back" }
    | { readonly kind: "running" }
    | { readonly kind: "aborting"; readonly untilMs: number }
    /** It ignored its abort. */
    | { readonly kind: "stuck" };
}

interface Holder extends Worker {
  /** In the order in which they were granted. */
  held: Map<string, Held>;
  /** The ticks for which leases have waited behind the running one. */
  waitedTicks: number;
  /** How many leases it has had. An outside worker that reconnects with none counts as a new one. */
  granted: number;
  /** Whether an abort has had no answer. */
  silent: boolean;
  killed: boolean;
  /** None of its tasks times out before this, since it may have ended in time while we were away. */
  unheardUntilMs: number;
  /** When to stop waiting for its death or its return. */
  giveUp: { readonly atMs: number; readonly reason: string | undefined } | undefined;
}

const isWaiting = ({ phase }: Held): boolean => phase.kind === "ahead" || phase.kind === "taken_back";

const attemptsOf = (held: Iterable<Held>): LeasedAttempt[] => [...held].flatMap(({ leased }) => leased ?? []);

/**
 * Which worker holds which task in one pool, and what each way of ending means. Every lease is settled
 * at most once, and exactly once unless it is revoked.
 */
export class Leases {
  readonly #holders = new Map<string, Holder>();
  readonly #emit: (effect: Effect) => void;
  settings: Settings;
  /** When a network partition from the spawned workers was last seen. Their tasks' timeouts start again from then. */
  partitionedAtMs = Number.NEGATIVE_INFINITY;

  constructor(settings: Settings, emit: (effect: Effect) => void) {
    this.settings = settings;
    this.#emit = emit;
  }

  /** Attempts that may still end by themselves, in one worker or in all. */
  active(worker?: string): number {
    let count = 0;
    for (const holder of worker === undefined ? this.#holders.values() : [this.#holders.get(worker)]) {
      for (const { phase } of holder?.held.values() ?? [])
        if (phase.kind !== "stuck" && phase.kind !== "taken_back") count += 1;
    }
    return count;
  }

  /** The places that are taken in a worker. */
  load(worker: string): number {
    return this.#holders.get(worker)?.held.size ?? 0;
  }

  isolating(worker: string): boolean {
    const held = this.#holders.get(worker)?.held;
    return (held?.values().next().value?.leased?.isolation ?? 0) > 0;
  }

  /** Whether an attempt still counts. */
  isGranted(lease: string): boolean {
    return [...this.#holders.values()].some(({ held }) => held.get(lease)?.leased !== undefined);
  }

  /**
   * The tasks that have been told to stop and may still be running, so that no second copy may start. An outside
   * worker cannot be killed, and so is waited for only until the abort's grace has passed.
   */
  stopping(): string[] {
    const tasks: string[] = [];
    for (const { held, spawned } of this.#holders.values()) {
      for (const [lease, { phase }] of held)
        if (phase.kind === "aborting" || (phase.kind === "stuck" && spawned)) tasks.push(taskOfLease(lease));
    }
    return tasks;
  }

  holds(worker: string, lease: string): boolean {
    return this.#holders.get(worker)?.held.has(lease) ?? false;
  }

  attemptOf(worker: string, lease: string): LeasedAttempt | undefined {
    return this.#holders.get(worker)?.held.get(lease)?.leased;
  }

  grant(worker: Worker, leased: LeasedAttempt, nowMs: number, ahead = false): void {
    const holder = this.#holder(worker);
    // A map that has grown old would take every lease that passes through it into V8's old heap.
    if (holder.held.size === 0) holder.held = new Map();
    holder.held.set(leased.id, { leased, startedAtMs: nowMs, phase: { kind: ahead ? "ahead" : "running" } });
    holder.granted += 1;
    if (!ahead) holder.waitedTicks = 0;
  }

  granted(worker: string): number {
    return this.#holders.get(worker)?.granted ?? 0;
  }

  /** Takes over a lease from before a restart. Its timeout goes on from where it was. */
  restore(worker: Worker, leased: LeasedAttempt, nowMs: number, ranMs = 0): void {
    this.grant(worker, leased, nowMs - ranMs);
    this.#holder(worker).unheardUntilMs = nowMs + RESTORE_GRACE_MS.toConnect;
    if (!worker.spawned)
      this.#holder(worker).giveUp = { atMs: nowMs + RECONNECT_GRACE_MS, reason: undefined };
  }

  /** A worker opens a stream, and names every lease that it knows of. */
  connect(worker: Worker, known: ReadonlySet<string>, nowMs: number): void {
    const holder = this.#holder(worker);
    const ourOutage = holder.giveUp !== undefined && holder.giveUp.reason === undefined;
    const mayHaveDied = !worker.spawned && !ourOutage;
    if (!holder.killed) holder.giveUp = undefined;
    if (known.size === 0) holder.granted = 0;
    if (nowMs < holder.unheardUntilMs) holder.unheardUntilMs = nowMs + RESTORE_GRACE_MS.toReport;
    // A lease that it does not name may never have arrived, but an outside worker may also have died of it.
    const unnamed = attemptsOf(holder.held.values()).filter(({ id }) => !known.has(id));
    const death = unseenDeath(unnamed, "came back without it");
    for (const [lease, held] of holder.held) {
      if (!known.has(lease))
        this.#end(
          holder,
          lease,
          mayHaveDied && held.leased ? death(held.leased) : { kind: "interrupted" },
          nowMs,
        );
      else if (held.phase.kind === "aborting") this.#abort(holder, lease, held, nowMs);
    }
    for (const lease of known) {
      if (holder.held.has(lease)) continue;
      const held: Held = { leased: undefined, startedAtMs: nowMs, phase: { kind: "running" } };
      holder.held.set(lease, held);
      this.#abort(holder, lease, held, nowMs);
    }
  }

  /** A spawned worker keeps its leases: a task may be blocking its event loop, and its death would be told. */
  disconnect(worker: string, nowMs: number): void {
    const holder = this.#holders.get(worker);
    if (!holder) return;
    // Outcomes may have been lost with the stream, so any lease that was ahead may be the running one.
    for (const [lease, held] of holder.held) {
      if (held.phase.kind === "taken_back") holder.held.delete(lease);
      else if (held.phase.kind === "ahead") this.#begin(holder, lease, held, nowMs);
    }
    if (holder.spawned) return;
    if (holder.held.size === 0) this.#holders.delete(worker);
    else holder.giveUp = { atMs: nowMs + RECONNECT_GRACE_MS, reason: "lost its connection" };
  }

  heardFrom(worker: string): void {
    const holder = this.#holders.get(worker);
    if (holder) holder.silent = false;
  }

  report(worker: string, lease: string, ending: Ending, nowMs: number): void {
    const holder = this.#holders.get(worker);
    const held = holder?.held.get(lease);
    if (!held?.leased) this.#emit({ kind: "forget", worker, lease });
    if (!holder || !held) return;
    if (ending.kind === "returned") holder.granted -= 1;
    if (held.phase.kind === "running" || isWaiting(held) || ending.kind === "returned")
      this.#end(holder, lease, ending, nowMs);
    // With a kill under way, the attempt is over only when its subprocesses are gone too.
    else if (!holder.killed) this.#end(holder, lease, this.#timedOut(false), nowMs);
    const [next] = holder.held;
    if (next && isWaiting(next[1])) this.#begin(holder, ...next, nowMs);
  }

  /** Stops an attempt that no longer counts, by the id of its task or its lease. */
  revoke(id: string, nowMs: number): void {
    for (const holder of this.#holders.values()) {
      for (const [lease, held] of holder.held) {
        if (held.leased?.taskId !== id && held.leased?.id !== id) continue;
        held.leased = undefined;
        if (held.phase.kind === "running") this.#stop(holder, lease, held, nowMs);
        else if (held.phase.kind === "ahead") this.#emit({ kind: "recall", worker: holder.id });
      }
    }
  }

  /** The worker is gone. Without a reason it is not to blame, and neither are its tasks. */
  lose(worker: string, reason: string | undefined, nowMs: number): void {
    const holder = this.#holders.get(worker);
    if (!holder) return;
    // Its last outcomes may have died with it, so a lease that was ahead counts as sharing the process.
    const wasShared = [...holder.held.values()].filter(({ phase }) => phase.kind !== "taken_back").length > 1;
    const death = sharedDeath(attemptsOf(holder.held.values()), holder.silent);
    for (const [lease, { phase, leased }] of holder.held) {
      let ending: Ending;
      if (!wasShared && phase.kind === "aborting") ending = this.#timedOut(true);
      else if (reason === undefined || !leased) ending = { kind: "interrupted" };
      else ending = wasShared ? death(leased) : { kind: "crashed", reason };
      this.#end(holder, lease, ending, nowMs);
    }
    this.#holders.delete(worker);
  }

  /** Acts on every deadline that has passed. */
  tick(nowMs: number): void {
    for (const holder of this.#holders.values()) {
      if (holder.giveUp && nowMs >= holder.giveUp.atMs) this.lose(holder.id, holder.giveUp.reason, nowMs);
      this.#freeWaiting(holder, nowMs);
      for (const [lease, held] of holder.held) {
        if (holder.killed || nowMs < holder.unheardUntilMs) break;
        const { phase, startedAtMs } = held;
        const timedFromMs = holder.spawned ? Math.max(startedAtMs, this.partitionedAtMs) : startedAtMs;
        if (phase.kind === "running" && nowMs - timedFromMs >= this.settings.taskTimeoutMs) {
          this.#stop(holder, lease, held, nowMs);
        } else if (phase.kind === "aborting" && nowMs >= phase.untilMs) {
          // A hung process makes all its tasks overrun, so it is treated as one that died.
          if (holder.silent) this.#kill(holder, nowMs);
          else this.#abandon(holder, held, nowMs);
        }
      }
    }
  }

  #holder(worker: Worker): Holder {
    let holder = this.#holders.get(worker.id);
    if (!holder) {
      holder = {
        ...worker,
        held: new Map(),
        granted: 0,
        waitedTicks: 0,
        silent: false,
        killed: false,
        unheardUntilMs: Number.NEGATIVE_INFINITY,
        giveUp: undefined,
      };
      this.#holders.set(worker.id, holder);
    }
    return holder;
  }

  /** A lease that was ahead has its turn, and its timeout starts. */
  #begin(holder: Holder, lease: string, held: Held, nowMs: number): void {
    held.startedAtMs = nowMs;
    held.phase = { kind: "running" };
    holder.waitedTicks = 0;
    if (!held.leased) this.#abort(holder, lease, held, nowMs);
  }

  /** A task that blocks its worker's event loop keeps it from answering, but also from starting another. */
  #freeWaiting(holder: Holder, nowMs: number): void {
    const waiting = [...holder.held.values()].filter(({ phase }) => phase.kind === "ahead");
    if (waiting.length === 0) return;
    holder.waitedTicks += 1;
    if (holder.waitedTicks < RECALL_TICKS) return;
    this.#emit({ kind: "recall", worker: holder.id });
    if (holder.waitedTicks < TAKE_BACK_TICKS) return;
    for (const held of waiting) {
      this.#settle(holder, held, { kind: "returned" }, nowMs);
      held.phase = { kind: "taken_back" };
    }
  }

  #timedOut(hung: boolean): Ending {
    return { kind: "timed_out", timeoutMs: this.settings.taskTimeoutMs, hung };
  }

  #stop(holder: Holder, lease: string, held: Held, nowMs: number): void {
    this.#abort(holder, lease, held, nowMs);
    if (holder.spawned && this.settings.type === "prefork") this.#kill(holder, nowMs);
  }

  #abort(holder: Holder, lease: string, held: Held, nowMs: number): void {
    held.phase = { kind: "aborting", untilMs: nowMs + ABORT_GRACE_MS };
    holder.silent = true;
    this.#emit({ kind: "abort", worker: holder.id, lease });
  }

  #kill(holder: Holder, nowMs: number): void {
    const reason = "stopped answering";
    if (holder.spawned) {
      holder.killed = true;
      holder.giveUp = { atMs: nowMs + ABORT_GRACE_MS, reason };
    } else this.lose(holder.id, reason, nowMs);
    this.#emit({ kind: "kill", worker: holder.id });
  }

  #abandon(holder: Holder, held: Held, nowMs: number): void {
    this.#settle(holder, held, this.#timedOut(false), nowMs);
    held.phase = { kind: "stuck" };
    this.#emit({ kind: "retire", worker: holder.id });
  }

  #end(holder: Holder, lease: string, ending: Ending, nowMs: number): void {
    const held = holder.held.get(lease);
    holder.held.delete(lease);
    if (held) this.#settle(holder, held, ending, nowMs);
  }

  #settle(holder: Holder, held: Held, ending: Ending, nowMs: number): void {
    const { leased, startedAtMs } = held;
    held.leased = undefined;
    if (leased) this.#emit({ kind: "settle", worker: holder.id, leased, ending, ranMs: nowMs - startedAtMs });
  }
}
