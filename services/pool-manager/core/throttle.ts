// Slows a whole pool down when what its tasks call answers with a rate limit.

/** The pause when the answer does not say how long to wait. */
const USUAL_PAUSE_MS = 1000;
/** The longest pause. It is shorter for a task that has been refused before, which may be the only one to be refused. */
const LONGEST_PAUSE_MS = { first: 60_000, repeat: 5000 } as const;
/** After a pause, the number of tasks that may run at once doubles this often, until the throttle ends. */
const DOUBLING_MS = 2000;
export const RECOVERY_MS = 10 * DOUBLING_MS;
/** A pool that has had only refusals for this long is failing. */
export const REFUSED_FOR_MS = 600_000;

export interface RateLimit {
  /** 0 if the answer did not say. */
  readonly afterMs: number;
  /** Whether this task has been told to wait before. */
  readonly isRepeat: boolean;
  /** The pool's other attempts, which have not been refused so far. */
  readonly stillRunning: number;
  readonly error: string;
}

export class Throttle {
  #resumesAtMs = Number.NEGATIVE_INFINITY;
  /** How many tasks may run at once when the pause ends. */
  #window = 1;
  /** The refusals since the last success. */
  #refusals: { readonly firstMs: number; readonly lastMs: number; readonly error: string } | undefined;

  limited({ afterMs, isRepeat, stillRunning, error }: RateLimit, nowMs: number): void {
    this.#window = Math.max(Math.min(this.#windowAt(nowMs), stillRunning), 1);
    const pauseMs = Math.min(afterMs || USUAL_PAUSE_MS, LONGEST_PAUSE_MS[isRepeat ? "repeat" : "first"]);
    this.#resumesAtMs = Math.max(this.#resumesAtMs, nowMs + pauseMs);
    this.#refusals = { firstMs: this.#refusals?.firstMs ?? nowMs, lastMs: nowMs, error };
  }

  succeeded(): void {
    this.#refusals = undefined;
  }

  isActive(nowMs: number): boolean {
    return nowMs < this.#resumesAtMs + RECOVERY_MS;
  }

  /** How many more tasks may start now. */
  room(running: number, nowMs: number): number {
    return nowMs < this.#resumesAtMs ? 0 : Math.max(this.#windowAt(nowMs) - running, 0);
  }

  pauseLeftMs(nowMs: number): number {
    return Math.max(this.#resumesAtMs - nowMs, 0);
  }

  /** The latest error, if refusals have gone on for too long with no success between them. */
  get lastingRefusal(): string | undefined {
    const refusals = this.#refusals;
    return refusals && refusals.lastMs - refusals.firstMs >= REFUSED_FOR_MS ? refusals.error : undefined;
  }

  #windowAt(nowMs: number): number {
    if (!this.isActive(nowMs)) return Number.POSITIVE_INFINITY;
    return Math.floor(this.#window * 2 ** (Math.max(nowMs - this.#resumesAtMs, 0) / DOUBLING_MS));
  }
}
