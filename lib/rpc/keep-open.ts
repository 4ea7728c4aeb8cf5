import { childController, sleep } from "../async/wait.ts";

const FIRST_RETRY_MS = 25;
const LAST_RETRY_MS = 400;
const LASTED_MS = 1000;

/**
 * Keeps a stream open until the signal fires: runs `session` again whenever it ends or fails. Each
 * session gets a signal that fires when it is over, for its sending half. It never rejects.
 */
export async function keepOpen(
  signal: AbortSignal,
  session: (signal: AbortSignal) => Promise<void>,
  onError?: (error: unknown) => void,
): Promise<void> {
  let retryMs = FIRST_RETRY_MS;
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
    retryMs =
      performance.now() - startedAtMs > LASTED_MS ? FIRST_RETRY_MS : Math.min(retryMs * 2, LAST_RETRY_MS);
    await sleep(retryMs, signal);
  }
}
