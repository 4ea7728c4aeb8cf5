import { Controller, MAX_TIMER_MS, sleep } from "./async/wait.ts";

/** Its owner reads the clock at least this often, unless it has announced a gap. So any longer gap is a pause. */
export const CLOCK_TICK_MS = 1000;
const LATE_MS = 500;

/**
 * A monotonic clock that stands still while this process does, as when it is frozen or its machine is
 * paused. Such time must count toward no timeout.
 */
export class SteadyClock {
  readonly #source: () => number;
  #lastSourceMs: number;
  #nowMs: number;
  #gapEndsAtSourceMs = Number.NEGATIVE_INFINITY;
  #waits = 0;

  constructor(startMs = 0, source: () => number = () => performance.now()) {
    this.#source = source;
    this.#lastSourceMs = source();
    this.#nowMs = startMs;
  }

  nowMs(): number {
    const sourceMs = this.#source();
    const stepMs = sourceMs - this.#lastSourceMs;
    this.#nowMs += sourceMs <= this.#gapEndsAtSourceMs ? stepMs : Math.min(stepMs, CLOCK_TICK_MS + LATE_MS);
    this.#lastSourceMs = sourceMs;
    return this.#nowMs;
  }

  /** Whether a `sleep` or an `at` is under way. */
  get isAwaited(): boolean {
    return this.#waits > 0;
  }

  /**
   * Announces that the clock may go unread for this long. A pause that is over by then cannot be told from the gap, so
   * announce none while `isAwaited`. It takes the place of the last announcement.
   */
  expectGap(gapMs: number): void {
    this.nowMs();
    this.#gapEndsAtSourceMs = this.#lastSourceMs + gapMs + LATE_MS;
  }

  /** Resolves after this much of the clock's own time, or when the signal fires. */
  async sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
    const untilMs = this.nowMs() + delayMs;
    this.#waits++;
    while (!signal?.aborted && this.nowMs() < untilMs) await sleep(Math.ceil(untilMs - this.#nowMs), signal);
    this.#waits--;
  }

  /** Calls back once the clock has reached this time, and never from within this call. Returns what cancels that. */
  at(atMs: number, onDue: () => void): () => void {
    let timer: NodeJS.Timeout | undefined;
    const cancel = (): void => {
      if (timer) this.#waits--;
      clearTimeout(timer);
      timer = undefined;
    };
    const arm = (): void => {
      timer = setTimeout(
        () => {
          if (this.nowMs() < atMs) return arm();
          cancel();
          onDue();
        },
        Math.min(Math.max(Math.ceil(atMs - this.nowMs()), 1), MAX_TIMER_MS),
      );
    };
    this.#waits++;
    arm();
    return cancel;
  }

  /** Aborts the controller after this much of the clock's own time. Abort it sooner to free the timer. */
  abortAfter(delayMs: number, controller: AbortController = new Controller()): AbortController {
    void this.sleep(delayMs, controller.signal).then(() => controller.abort());
    return controller;
  }
}
