import { SECOND_MS } from "../lib/async/ticks.ts";
import { ALIVE_MS } from "../lib/instance/launcher-protocol.ts";

/**
 * Counts the seconds for which the supervisor's next message is overdue. They are counted, not timed, so a pause of
 * the machine is no silence.
 */
export class Silence {
  readonly #onSecond: (seconds: number) => void;
  #seconds = 0;
  #dueMs = ALIVE_MS;
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(onSecond: (seconds: number) => void) {
    this.#onSecond = onSecond;
    this.heard();
  }

  heard(): void {
    this.#seconds = 0;
    this.#countAfter(this.#dueMs + SECOND_MS);
  }

  /** From now on a message is due at once, since a supervisor that is shutting down speaks every second. */
  hurry(): void {
    this.#dueMs = 0;
    this.#countAfter(SECOND_MS);
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  #countAfter(delayMs: number): void {
    clearTimeout(this.#timer);
    if (this.#isStopped) return;
    this.#timer = setTimeout(() => {
      this.#countAfter(SECOND_MS);
      this.#onSecond(++this.#seconds);
    }, delayMs);
  }
}
