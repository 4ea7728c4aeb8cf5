/** A lease that was sent ahead starts within this time of the task before it, or not at all. */
export const AHEAD_WINDOW_MS = 20;

const LEASES_AHEAD = 64;
const QUICK_MS = 2;
const QUICK_STREAK = 8;
/** The outcomes of all the leases ahead must fit HTTP/2's window, or one could be held up in this process. */
const SMALL_OUTCOME_BYTES = 768;

/** Judges whether tasks are so short that waiting for each lease would take longer than they do. */
export class Prefetch {
  #meanMs = 0;
  #streak = 0;

  /** How many leases to ask for ahead. */
  get ahead(): number {
    return this.#streak >= QUICK_STREAK ? LEASES_AHEAD : 0;
  }

  ended(ranMs: number, outcomeBytes: number): void {
    this.#meanMs += (Math.min(ranMs, AHEAD_WINDOW_MS) - this.#meanMs) / QUICK_STREAK;
    const isQuick = ranMs < AHEAD_WINDOW_MS && this.#meanMs < QUICK_MS;
    this.#streak = isQuick && outcomeBytes <= SMALL_OUTCOME_BYTES ? this.#streak + 1 : 0;
  }

  reset(): void {
    this.#streak = 0;
  }
}
