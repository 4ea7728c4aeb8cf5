import { Breaker, type BreakerState } from "../lib/rpc/breaker.ts";
import { checkKeys, countUpTo, type Duration, positiveMs } from "./options.ts";

export interface CircuitBreakerOptions {
  /** What it guards, for its errors. */
  readonly name?: string;
  /** It opens after this many failures in a row. The default is 5. */
  readonly failures?: number;
  /** How long it stays open before it lets one call through. The default is 60 s. */
  readonly recoveryTimeout?: Duration;
  /** Return false for an error that shows the other side working, such as a 404. By default all count. */
  readonly isFailure?: (error: unknown) => boolean;
}

export interface CircuitBreaker {
  readonly state: BreakerState;
  /** Calls the action, or throws a CircuitOpenError without calling it. */
  run<T>(action: () => T | Promise<T>): Promise<T>;
  /** Frees its timers. They never keep a program alive, so one that lasts as long as the program needs no closing. */
  close(): void;
}

export class CircuitOpenError extends Error {
  override readonly name = "CircuitOpenError";
}

/** Guards a program's own calls to something outside, so that while that is down they fail at once. */
export function circuitBreaker(options: CircuitBreakerOptions = {}): CircuitBreaker {
  checkKeys("circuitBreaker", options, ["name", "failures", "recoveryTimeout", "isFailure"]);
  const { name = "this call", failures = 5, recoveryTimeout = 60, isFailure = () => true } = options;
  const breaker = new Breaker({
    failures: countUpTo("failures", failures, 1_000_000),
    resetMs: positiveMs("recoveryTimeout", recoveryTimeout),
    isFailure,
    refusal: () => new CircuitOpenError(`the circuit breaker for ${name} is open`),
  });
  return {
    get state() {
      return breaker.state;
    },
    run: (action) => breaker.run(async () => action()),
    close: () => breaker.dispose(),
  };
}
