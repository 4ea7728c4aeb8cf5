import { sleep } from "../async/wait.ts";
import { isNoAnswer } from "./errors.ts";

/** Longer than the usual time between two sweeps, so that an idle instance makes no checks. */
const SILENCE_MS = 6000;
const CHECK_MS = 1000;

/** A health check that goes through the peer's breaker. */
type Check = (options: { signal: AbortSignal; deadlineMs: number }) => Promise<unknown>;

/**
 * Makes an unanswered request on a two-way stream count against the breaker. On streams such as `Judge` and
 * `ManageWorkers`, a healthy server responds only when it has news. So when a request is followed by silence,
 * the server is sent a health check each second until it answers one. Each missed check is a failure, and the
 * one that is answered closes the breaker again.
 */
export class AnswerWatch {
  readonly #signal: AbortSignal;
  readonly #check: Check;
  readonly #timer = setTimeout(() => void this.#checkUntilAnswered(), SILENCE_MS).unref();
  #isWaiting = false;
  #isChecking = false;

  /** The signal fires when the stream ends. */
  constructor(signal: AbortSignal, check: Check) {
    this.#signal = signal;
    this.#check = check;
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  /** Passes the stream's requests on, and times the silence from the first that has had no response. */
  async *requests<Request>(
    requests: AsyncIterable<Request>,
    expectsAnswer = (): boolean => true,
  ): AsyncGenerator<Request> {
    for await (const request of requests) {
      if (!this.#isWaiting && expectsAnswer()) {
        this.#timer.refresh();
        this.#isWaiting = true;
      }
      yield request;
    }
  }

  answered(): void {
    this.#isWaiting = false;
  }

  async #checkUntilAnswered(): Promise<void> {
    if (!this.#isWaiting || this.#isChecking) return;
    this.#isChecking = true;
    const signal = this.#signal;
    while (!signal.aborted) {
      const nextAtMs = performance.now() + CHECK_MS;
      if (!(await this.#check({ signal, deadlineMs: CHECK_MS }).then(() => false, isNoAnswer))) break;
      await sleep(Math.max(nextAtMs - performance.now(), 0), signal);
    }
    this.#isWaiting = false;
    this.#isChecking = false;
  }
}
