import { Controller, MAX_TIMER_MS, sleep } from "./async/wait.ts";

/** Its owner reads the clock at least this often, so a longer gap between two readings is a pause. */
export const CLOCK_TICK_MS = 1000;
const LONGEST_STEP_MS = 1.5 * CLOCK_TICK_MS;

/**
 * A monotonic clock that stands still while this process does, as when it is frozen or its machine is
 * paused. Such time must count toward no timeout.
 */
export class SteadyClock {
  readonly #source: () => number;
  #lastSourceMs: number;
  #nowMs: number;

  constructor(startMs = 0, source: () => number = () => performance.now()) {
    this.#source = source;
    this.#lastSourceMs = source();
    this.#nowMs = startMs;
  }

  nowMs(): number {
    const sourceMs = this.#source();
    this.#nowMs += Math.min(sourceMs - this.#lastSourceMs, LONGEST_STEP_MS);
    this.#lastSourceMs = sourceMs;
    return this.#nowMs;
  }

  /** Resolves after this much of the clock's own time, or when the signal fires. */
  async sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
    const untilMs = this.nowMs() + delayMs;
    while (!signal?.aborted && this.nowMs() < untilMs) await sleep(Math.ceil(untilMs - this.#nowMs), signal);
  }

  /** Calls back once the clock has reached this time, and never from within this call. Returns what cancels that. */
  at(atMs: number, onDue: () => void): () => void {
    const arm = (): NodeJS.Timeout =>
      setTimeout(
        () => {
          if (this.nowMs() >= atMs) onDue();
          else timer = arm();
        },
        Math.min(Math.max(Math.ceil(atMs - this.nowMs()), 1), MAX_TIMER_MS),
      );
    let timer = arm();
    return () => clearTimeout(timer);
  }

  /** Aborts the controller after this much of the clock's own time. Abort it sooner to free the timer. */
  abortAfter(delayMs: number, controller: AbortController = new Controller()): AbortController {
    void this.sleep(delayMs, controller.signal).then(() => controller.abort());
    return controller;
  }
}
