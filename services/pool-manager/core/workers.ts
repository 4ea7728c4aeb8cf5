import { processesFor, type Settings, tasksLeft } from "./settings.ts";

const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 10_000;
/** A worker that connects, takes no task and dies within this time has failed to start. */
const SETTLED_MS = 1000;
/** The least time that a worker gets to connect. A longer task timeout extends it. */
export const CONNECT_TIMEOUT_MS = 60_000;

/** What the supervisor says of a worker process. */
export interface ProcessStatus {
  readonly incarnation: string;
  readonly slot: number;
  readonly run: number;
  readonly ended: boolean;
  readonly endReason: string;
  readonly stoppedOnPurpose: boolean;
  readonly outdated: boolean;
}

export interface WorkerExit {
  readonly worker: string;
  /** Undefined unless it ended by its own fault. */
  readonly reason: string | undefined;
}

interface WorkerProcess {
  readonly id: string;
  readonly slot: number;
  readonly askedAtMs: number;
  run: number;
  /**
   * A surplus worker drains, but is taken back if the pool grows. A retiring one drains and is stopped,
   * and a stuck one drains and is killed.
   */
  phase: "active" | "surplus" | "retiring" | "stuck" | "stopping" | "killed";
  connected: boolean;
  /** When it was spawned, or last connected or disconnected. */
  sinceMs: number;
  /** Whether its start is known to have worked. */
  hasStarted: boolean;
  tasks: number;
}

const isLeaving = ({ phase }: WorkerProcess): boolean => phase === "stopping" || phase === "killed";
const isHealthy = ({ phase }: WorkerProcess): boolean => phase === "active" || phase === "surplus";

/**
 * The processes of one pool. Those that are draining or stopping count toward `max_workers` too, except that a stuck
 * one gets its replacement at once: a task that ignores its abort must not hold up the whole pool.
 */
export class WorkerSet {
  readonly #processes = new Map<string, WorkerProcess>();
  /** By slot. A failed start stays wanted until its replacement, so that `status`, `why` and `logs` show it. */
  readonly #failed = new Map<number, string>();
  readonly #newId: () => string;
  /** When a network partition from the workers was last seen. The time before that is not held against them. */
  partitionedAtMs = Number.NEGATIVE_INFINITY;
  #revision = 0;
  #failedStarts = 0;
  #notBeforeMs = 0;
  #startFailure: string | undefined;
  #hasStarted = false;

  constructor(newId: () => string) {
    this.#newId = newId;
  }

  /** Why workers are failing to start, if they are. */
  get startFailure(): string | undefined {
    return this.#startFailure;
  }

  /** Whether a worker has been seen to work since the last one failed to start. */
  get hasStarted(): boolean {
    return this.#hasStarted;
  }

  /** Goes up whenever `wanted` or `runsToKill` may have changed. */
  get revision(): number {
    return this.#revision;
  }

  get size(): number {
    return this.#processes.size;
  }

  wanted(): { slot: number; incarnation: string }[] {
    const living = [...this.#processes.values()].filter(({ phase }) => phase !== "stopping");
    return [
      ...living.map(({ slot, id }) => ({ slot, incarnation: id })),
      ...[...this.#failed].map(([slot, incarnation]) => ({ slot, incarnation })),
    ];
  }

  runsToKill(): number[] {
    return [...this.#processes.values()].filter(({ phase }) => phase === "killed").map(({ run }) => run);
  }

  /** Whether a worker is finishing its tasks so that it can be replaced. */
  get isReplacing(): boolean {
    return [...this.#processes.values()].some(({ phase }) => phase === "retiring" || phase === "stuck");
  }

  /** Whether every worker has been asked for, and the supervisor has started none of them in this long. */
  isUnspawned(forMs: number, nowMs: number): boolean {
    const all = [...this.#processes.values()];
    return all.length > 0 && all.every(({ run, askedAtMs }) => run === 0 && nowMs - askedAtMs >= forMs);
  }

  has(id: string): boolean {
    return this.#processes.has(id);
  }

  workerWithRun(run: number): string | undefined {
    return [...this.#processes.values()].find((worker) => worker.run === run)?.id;
  }

  /** Takes over the workers of an earlier pool-manager. Follow it with `observe`. */
  adopt(statuses: readonly ProcessStatus[], nowMs: number): void {
    for (const { incarnation, slot, run } of statuses)
      this.#add(incarnation, slot, run, nowMs).hasStarted = run > 0;
  }

  /** Takes the supervisor's whole current view, and returns the workers that are gone. */
  observe(statuses: readonly ProcessStatus[], nowMs: number): WorkerExit[] {
    const byId = new Map(statuses.map((status) => [status.incarnation, status]));
    const exits: WorkerExit[] = [];
    this.#revision += 1;
    for (const worker of this.#processes.values()) {
      const status = byId.get(worker.id);
      const forgotten = worker.run > 0 && status?.run !== worker.run;
      if (forgotten || status?.ended) {
        const reason = forgotten || status?.stoppedOnPurpose ? undefined : status?.endReason;
        if (reason !== undefined && !worker.hasStarted && isHealthy(worker)) {
          this.#failStart(reason, nowMs);
          this.#failed.set(worker.slot, worker.id);
        }
        this.#processes.delete(worker.id);
        exits.push({ worker: worker.id, reason });
      } else if (status) {
        if (worker.run === 0) worker.sinceMs = nowMs;
        worker.run = status.run;
        if (status.stoppedOnPurpose && !isLeaving(worker)) worker.phase = "stopping";
        else if (status.outdated && isHealthy(worker)) worker.phase = "retiring";
      }
    }
    return exits;
  }

  setConnected(id: string, connected: boolean, nowMs: number): void {
    const worker = this.#processes.get(id);
    if (worker) Object.assign(worker, { connected, sinceMs: nowMs });
  }

  /** How many more tasks the worker may be given in its life. */
  allowance(id: string, settings: Settings): number {
    const worker = this.#processes.get(id);
    return worker?.phase === "active" ? tasksLeft(settings, worker.tasks) : 0;
  }

  /** The count is negative for leases that came back unused. */
  countTasks(id: string, count: number): void {
    const worker = this.#processes.get(id);
    if (!worker || count === 0) return;
    worker.tasks += count;
    this.#markStarted(worker);
  }

  markStuck(id: string): void {
    const worker = this.#processes.get(id);
    if (worker && !isLeaving(worker)) worker.phase = "stuck";
  }

  kill(id: string): void {
    const worker = this.#processes.get(id);
    if (worker) worker.phase = "killed";
    this.#revision += 1;
  }

  /** Moves toward the wanted number of workers. `activeIn` counts the tasks that a worker must finish. */
  adjust(workers: number, settings: Settings, activeIn: (id: string) => number, nowMs: number): void {
    for (const worker of this.#processes.values()) this.#review(worker, settings, nowMs);
    const target = processesFor(settings, workers);
    const healthy = [...this.#processes.values()].filter(isHealthy);
    if (healthy.length > target) {
      healthy.sort(
        (a, b) => activeIn(b.id) - activeIn(a.id) || +b.connected - +a.connected || a.slot - b.slot,
      );
    }
    for (const [rank, worker] of healthy.entries()) worker.phase = rank < target ? "active" : "surplus";

    for (const worker of this.#processes.values()) {
      if (worker.phase === "active" || isLeaving(worker) || activeIn(worker.id) > 0) continue;
      this.#revision += 1;
      if (worker.run === 0) this.#processes.delete(worker.id);
      else worker.phase = worker.phase === "stuck" ? "killed" : "stopping";
    }

    if (healthy.filter(({ hasStarted }) => hasStarted).length >= target) this.#resetBackoff();
    if (nowMs < this.#notBeforeMs) return;
    const most = processesFor(settings, settings.maxWorkers);
    const stuck = [...this.#processes.values()].filter(({ phase }) => phase === "stuck").length;
    const room = most + Math.min(stuck, most) - this.#processes.size;
    for (let missing = Math.min(target - healthy.length, room); missing > 0; missing--) {
      const taken = new Set([...this.#processes.values()].map(({ slot }) => slot));
      let slot = 1;
      while (taken.has(slot)) slot += 1;
      this.#add(this.#newId(), slot, 0, nowMs);
    }
  }

  #review(worker: WorkerProcess, settings: Settings, nowMs: number): void {
    const timeoutMs = Math.max(CONNECT_TIMEOUT_MS, settings.taskTimeoutMs);
    const ageMs = nowMs - Math.max(worker.sinceMs, this.partitionedAtMs);
    if (worker.connected && ageMs >= SETTLED_MS) this.#markStarted(worker);
    if (worker.phase === "active" && this.allowance(worker.id, settings) === 0) worker.phase = "retiring";
    if (!worker.connected && worker.run > 0 && ageMs >= timeoutMs && !isLeaving(worker)) {
      if (!worker.hasStarted) this.#failStart(`did not connect within ${timeoutMs / 1000} s`, nowMs);
      worker.phase = "stuck";
      worker.hasStarted = true;
    }
  }

  #add(id: string, slot: number, run: number, nowMs: number): WorkerProcess {
    const worker: WorkerProcess = {
      id,
      slot,
      run,
      phase: "active",
      connected: false,
      askedAtMs: nowMs,
      sinceMs: nowMs,
      hasStarted: false,
      tasks: 0,
    };
    this.#processes.set(id, worker);
    this.#failed.delete(slot);
    this.#revision += 1;
    return worker;
  }

  #markStarted(worker: WorkerProcess): void {
    if (!worker.hasStarted) this.#resetBackoff();
    worker.hasStarted = true;
    if (this.#startFailure === undefined) this.#hasStarted = true;
  }

  #resetBackoff(): void {
    if (this.#failed.size > 0) this.#revision += 1;
    this.#failed.clear();
    this.#failedStarts = 0;
    this.#notBeforeMs = 0;
    this.#startFailure = undefined;
  }

  #failStart(reason: string, nowMs: number): void {
    this.#startFailure = reason;
    this.#hasStarted = false;
    // Workers that were started together and fail together count once.
    if (nowMs < this.#notBeforeMs) return;
    this.#notBeforeMs = nowMs + Math.min(FIRST_BACKOFF_MS * 2 ** this.#failedStarts, LONGEST_BACKOFF_MS);
    this.#failedStarts += 1;
  }
}
