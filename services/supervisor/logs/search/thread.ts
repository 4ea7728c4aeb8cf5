import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { formatDuration } from "../../../../lib/config/units.ts";
import { hold } from "../../../../lib/instance/held-modules.ts";
import { logSearchFile, thisInstallation } from "../../../../lib/instance/installation.ts";
import { invalid } from "../../../../lib/rpc/refusals.ts";
import type { Matcher } from "./filter.ts";
import type { MatchRequest, SkipRequest } from "./match.ts";

/** A sound pattern takes a millisecond over a block. */
const BLOCK_LIMIT_MS = 5000;
const IDLE_MS = 10_000;

/**
 * Runs users' patterns outside the event loop, since some backtrack for years. All searches take turns on one thread,
 * a block at a time, so together they never use more than one core. The thread exists only while it is needed.
 */
export class SearchThread {
  readonly #script = hold(logSearchFile(thisInstallation()));
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;
  /** Each search has at most one block in this queue. */
  #last: Promise<unknown> = Promise.resolve();

  /** For one search. A request finds nothing if the signal fires before its turn. */
  matcher(signal: AbortSignal): Matcher {
    return {
      matchingLines: (request) => this.#inTurn(request, signal, []),
      bytesWithoutMatch: (request) => this.#inTurn(request, signal, 0),
    };
  }

  #inTurn<T>(request: MatchRequest | SkipRequest, signal: AbortSignal, nothing: T): Promise<T> {
    const result = this.#last.then(() => (signal.aborted ? nothing : this.#ask<T>(request)));
    this.#last = result.catch(() => {});
    return result;
  }

  async #ask<T>(request: MatchRequest | SkipRequest): Promise<T> {
    clearTimeout(this.#idle);
    const overdue = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    try {
      const worker = this.#worker ?? (await this.#start());
      timer = setTimeout(() => overdue.abort(), BLOCK_LIMIT_MS);
      worker.postMessage(request);
      const [found] = await once(worker, "message", { signal: overdue.signal });
      this.#idle = setTimeout(() => this.#stop(), IDLE_MS).unref();
      return found;
    } catch (error) {
      this.#stop();
      if (!overdue.signal.aborted) throw error;
      throw invalid(
        "SLOW_PATTERN",
        `the pattern took over ${formatDuration(BLOCK_LIMIT_MS)} on one block of lines, so the search was ended; a repetition inside a repetition, as in (a+)+, is the usual cause`,
      );
    } finally {
      clearTimeout(timer);
    }
  }

  async #start(): Promise<Worker> {
    const worker = new Worker(this.#script(), { eval: true, execArgv: [] });
    this.#worker = worker;
    // `#ask` hears of an error that matters. One from a thread that was given up must not end the process.
    worker.on("error", () => {});
    await once(worker, "online");
    worker.unref();
    return worker;
  }

  #stop(): void {
    void this.#worker?.terminate();
    this.#worker = undefined;
  }
}
