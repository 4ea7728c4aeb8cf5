import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { setImmediate as nextTurn } from "node:timers/promises";
import { sleep } from "../async/wait.ts";

/** The shortest accept queue that a system has by default. */
const SHORTEST_QUEUE = 128;
/** TCP gives up on a connection before its wait between tries is much longer than this. */
const LONGEST_RETRY_MS = 64_000;

/**
 * Tells when no connection waits to be accepted by this process. Node.js accepts one in each turn of its event loop,
 * so a service can answer promptly on the connections that it has, while thousands of others wait.
 */
export class AcceptQueues {
  readonly #signal: AbortSignal;
  #accepted = 0;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
    const count = (): void => void this.#accepted++;
    subscribe("net.server.socket", count);
    signal.addEventListener("abort", () => unsubscribe("net.server.socket", count));
  }

  /**
   * Resolves after a whole turn in which none was accepted. A long queue may have overflowed, and a client that was
   * turned away tries again after at most as long as it has waited, so that time is waited out too.
   */
  async untilEmpty(): Promise<void> {
    await nextTurn();
    const [startMs, first] = [performance.now(), this.#accepted];
    for (let seen = -1; seen !== this.#accepted && !this.#signal.aborted; await nextTurn())
      seen = this.#accepted;
    if (this.#accepted - first < SHORTEST_QUEUE) return;
    await sleep(Math.min(Math.max(performance.now() - startMs, 1000), LONGEST_RETRY_MS), this.#signal);
  }
}
