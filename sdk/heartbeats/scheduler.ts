import { coalesce } from "../../lib/async/coalesce.ts";
import { MAX_TIMER_MS } from "../../lib/async/wait.ts";

const RETRY_MS = 100;
/** A loop may call `beat` as often as it likes; this is how often that reaches the network. */
const MIN_GAP_MS = 100;

export interface SchedulerOptions {
  readonly intervalMs: number;
  /** Whether it beats by itself, or only when told to. */
  readonly automatic: boolean;
  /** Sends one heartbeat, and says whether it arrived. It must not reject. */
  readonly send: (busySeconds: number) => Promise<boolean>;
}

/**
 * Decides when heartbeats go out. Its timer runs on the main event loop, so a blocked loop is silent,
 * and it never holds the process open.
 */
export class HeartbeatScheduler {
  readonly #options: SchedulerOptions;
  readonly #send = coalesce(() => this.#attempt());
  #state: "held" | "beating" | "stopped" = "held";
  #busyUntilMs = 0;
  #deliveredAtMs = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: SchedulerOptions) {
    this.#options = options;
  }

  /** Nothing is sent before this, because the first heartbeat can be the sign of readiness. */
  release(): void {
    if (this.#state === "held") this.#state = "beating";
  }

  /** Sends a heartbeat now, and does not end a busy period. */
  now(): Promise<boolean> {
    return this.#send();
  }

  /** Sends a heartbeat, and ends a busy period. */
  async beat(): Promise<boolean> {
    const nowMs = performance.now();
    const wasBusy = this.#busyUntilMs > 0;
    this.#busyUntilMs = 0;
    const waitMs = this.#deliveredAtMs + Math.min(MIN_GAP_MS, this.#options.intervalMs / 4) - nowMs;
    if (wasBusy || waitMs <= 0 || this.#state !== "beating") return this.#send();
    this.#sendIn(waitMs);
    return true;
  }

  /** Automatic beats carry what is left of the period, or the next of them would end it. */
  busy(forMs: number): Promise<boolean> {
    this.#busyUntilMs = performance.now() + forMs;
    return this.#send();
  }

  stop(): void {
    this.#state = "stopped";
    clearTimeout(this.#timer);
  }

  #sendIn(delayMs: number): void {
    clearTimeout(this.#timer);
    if (this.#state === "beating")
      this.#timer = setTimeout(this.#send, Math.min(delayMs, MAX_TIMER_MS)).unref();
  }

  async #attempt(): Promise<boolean> {
    if (this.#state !== "beating") return false;
    const { send, automatic, intervalMs } = this.#options;
    clearTimeout(this.#timer);
    const startedAtMs = performance.now();
    const delivered = await send(Math.max(0, this.#busyUntilMs - startedAtMs) / 1000);
    if (delivered) this.#deliveredAtMs = startedAtMs;
    // There is always a pause, in which a program with nothing left to do exits.
    const restMs = Math.max(startedAtMs + intervalMs - performance.now(), Math.min(RETRY_MS, intervalMs / 2));
    if (!delivered) this.#sendIn(RETRY_MS);
    else if (automatic) this.#sendIn(restMs);
    return delivered;
  }
}
