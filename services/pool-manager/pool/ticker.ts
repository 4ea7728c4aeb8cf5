/** How late a timer may fire before the rest is taken for a pause. */
const SLACK_MS = 250;

/**
 * A timer, and a monotonic clock that stands still while the timer is overdue. A pause of this process
 * or of the machine therefore counts toward no timeout.
 */
export class Ticker {
  readonly #onTick: () => void;
  #timer: NodeJS.Timeout | undefined;
  #dueAtMs = Number.POSITIVE_INFINITY;
  #pausedMs = 0;

  constructor(onTick: () => void) {
    this.#onTick = onTick;
  }

  now(): number {
    const nowMs = performance.now() - this.#pausedMs;
    const excessMs = Math.max(nowMs - this.#dueAtMs - SLACK_MS, 0);
    this.#pausedMs += excessMs;
    return nowMs - excessMs;
  }

  /** Makes sure of a tick within this time. */
  within(delayMs: number): void {
    const dueAtMs = this.now() + delayMs;
    if (dueAtMs >= this.#dueAtMs) return;
    clearTimeout(this.#timer);
    this.#dueAtMs = dueAtMs;
    this.#timer = setTimeout(() => {
      this.now();
      this.#dueAtMs = Number.POSITIVE_INFINITY;
      this.#onTick();
    }, delayMs);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }
}
