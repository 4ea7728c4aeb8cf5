import { EventEmitter } from "node:events";
import CircuitBreaker from "opossum";
import { codeOf } from "../errors.ts";

export type BreakerState = "closed" | "open" | "half_open";

export interface BreakerOptions {
  /** It opens after this many failures in a row. */
  readonly failures: number;
  /** How long it stays open before it lets one call through. */
  readonly resetMs: number;
  /** Errors that fail this test show that the other side is working. */
  readonly isFailure: (error: unknown) => boolean;
  /** Makes the error for a call that is refused because the breaker is open. */
  readonly refusal: () => Error;
  readonly onChange?: (state: BreakerState) => void;
}

/** An opossum breaker that counts failures in a row, where opossum's own rule is a percentage. */
export class Breaker {
  readonly #circuit: CircuitBreaker<[() => Promise<unknown>], unknown>;
  readonly #options: BreakerOptions;
  /** opossum keeps a figure for each call until it is told to `rotate`. Without this it would run a timer for that. */
  readonly #statistics = new EventEmitter();
  #failuresInARow = 0;

  constructor(options: BreakerOptions) {
    this.#options = options;
    this.#circuit = new CircuitBreaker((action: () => Promise<unknown>) => action(), {
      timeout: false,
      resetTimeout: options.resetMs,
      volumeThreshold: Number.MAX_SAFE_INTEGER,
      errorFilter: (error: unknown) => !options.isFailure(error),
      rollingCountBuckets: 1,
      rotateBucketController: this.#statistics,
      rollingPercentilesEnabled: false,
      enableSnapshots: false,
    });
    this.#circuit.on("success", () => {
      this.#failuresInARow = 0;
    });
    this.#circuit.on("failure", () => this.recordFailure());
    const changed = (): void => options.onChange?.(this.state);
    this.#circuit.on("open", changed).on("halfOpen", changed).on("close", changed);
  }

  get state(): BreakerState {
    if (this.#circuit.opened) return "open";
    return this.#circuit.halfOpen ? "half_open" : "closed";
  }

  async run<T>(action: () => Promise<T>): Promise<T> {
    let ran = false;
    this.#statistics.emit("rotate");
    try {
      return (await this.#circuit.fire(() => {
        ran = true;
        return action();
      })) as T;
    } catch (error) {
      throw !ran && codeOf(error) === "EOPENBREAKER" ? this.#options.refusal() : error;
    }
  }

  /** Counts a failure that happened outside `run`, such as a broken stream. */
  recordFailure(): void {
    this.#failuresInARow += 1;
    if (this.#failuresInARow >= this.#options.failures && this.#circuit.closed) this.#circuit.open();
  }

  dispose(): void {
    this.#circuit.shutdown();
  }
}
