// Rides out a service's absence. The dashboard uses this too, so it imports nothing of Node.js.
import { childController, sleep } from "../async/wait.ts";

const RETRY_MS = 100;
/** A stream that stayed open this long was working, so the backoff begins again. */
const STABLE_MS = 1000;

export interface RetryOptions {
  /** How long attempts may keep failing before the last error is thrown. */
  readonly timeoutMs: number;
  /** Whether another attempt could help. It may throw another error instead. */
  readonly isRetryable: (error: unknown) => boolean | Promise<boolean>;
  readonly signal?: AbortSignal;
}

/** Repeats a call that is safe to repeat. */
export class Retry {
  readonly #options: RetryOptions;
  #failingSinceMs: number | undefined;

  constructor(options: RetryOptions) {
    this.#options = options;
  }

  async run<T>(attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      const startedAtMs = performance.now();
      try {
        return await attempt();
      } catch (error) {
        await this.after(error, startedAtMs);
      }
    }
  }

  /** For a loop of the caller's own: returns when it is time to try again, or throws the error. */
  async after(error: unknown, failingSinceMs = performance.now()): Promise<void> {
    const { timeoutMs, isRetryable, signal } = this.#options;
    this.#failingSinceMs ??= failingSinceMs;
    if (!(await isRetryable(error)) || performance.now() - this.#failingSinceMs >= timeoutMs) throw error;
    await sleep(RETRY_MS, signal);
  }

  /** The service has answered, so its next absence gets the whole timeout. */
  reset(): void {
    this.#failingSinceMs = undefined;
  }
}

/**
 * Keeps a stream open until the signal fires: runs `session` again whenever it ends or fails. Each
 * session gets a signal that fires when it is over, for its sending half. It never rejects.
 */
export async function keepOpen(
  signal: AbortSignal,
  session: (signal: AbortSignal) => Promise<void>,
  onError?: (error: unknown) => void,
  { minMs, maxMs } = { minMs: 25, maxMs: 400 },
): Promise<void> {
  let backoffMs = minMs;
  while (!signal.aborted) {
    const current = childController(signal);
    const startedAtMs = performance.now();
    try {
      await session(current.signal);
    } catch (error) {
      if (!signal.aborted) onError?.(error);
    } finally {
      current.abort();
    }
    backoffMs = performance.now() - startedAtMs > STABLE_MS ? minMs : Math.min(backoffMs * 2, maxMs);
    await sleep(backoffMs, signal);
  }
}
