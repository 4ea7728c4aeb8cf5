import type { Server } from "node:net";
import { performance } from "node:perf_hooks";
import { Drain } from "./drain.ts";
import type { Handover } from "./handover.ts";

const POLL_MS = 10;

/**
 * Holds the stop signal back until the servers have finished their requests. It then goes to the program's own
 * handlers, or ends the process as it would have.
 */
export class Stopper {
  readonly #signal: string;
  /** A handler may be what ends the long requests, so it is not kept waiting for longer than this. */
  readonly #patienceMs: number;
  readonly #drains = new Map<Server, Drain>();
  /** Keeps the signal from ending the process. */
  readonly #listener = (): void => {};
  #state: "serving" | "draining" | "passed_on" = "serving";

  /** Make it before the program runs: Node.js looks `process.emit` up when a signal gets its first listener. */
  constructor({ stopSignal, stopTimeoutMs }: Handover) {
    this.#signal = stopSignal;
    this.#patienceMs = stopTimeoutMs / 2;
    const { emit } = process;
    const holds = (event: unknown, passOn: () => void): boolean => event === stopSignal && this.#hold(passOn);
    process.emit = function (this: unknown, ...args: unknown[]): boolean {
      return holds(args[0], () => Reflect.apply(emit, this, args)) || Reflect.apply(emit, this, args);
    } as typeof process.emit;
  }

  watch(server: Server, others: readonly Server[]): void {
    if (this.#signal === "SIGKILL" || this.#signal === "SIGSTOP" || this.#state === "passed_on") return;
    if (this.#drains.size === 0) process.on(this.#signal, this.#listener);
    const drain = this.#drains.get(server) ?? new Drain(server, this.#patienceMs);
    drain.others = others;
    this.#drains.set(server, drain);
  }

  /** A repeat is dropped: behind npm, one stop can arrive by two ways. */
  #hold(passOn: () => void): boolean {
    if (this.#drains.size === 0 || this.#state === "passed_on") return false;
    if (this.#state === "draining") return true;
    this.#state = "draining";
    const startedAtMs = performance.now();
    const look = (): void => {
      const hasHandler = process.listenerCount(this.#signal) > 1;
      const busy = [...this.#drains.values()].filter((drain) => drain.advance(hasHandler));
      if (busy.length > 0 && !(hasHandler && performance.now() - startedAtMs >= this.#patienceMs)) {
        // An immediate runs after what has arrived has been read, so no connection is wrongly taken for idle.
        setTimeout(() => setImmediate(look), POLL_MS);
        return;
      }
      this.#state = "passed_on";
      process.off(this.#signal, this.#listener);
      if (hasHandler) passOn();
      else process.kill(process.pid, this.#signal);
    };
    look();
    return true;
  }
}
