import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `check` returns something truthy without throwing, and returns that. */
export async function until(what, check, timeoutMs = 45_000) {
  const giveUpAtMs = performance.now() + timeoutMs;
  let cause: unknown;
  // Ever more slowly, so that a long wait leaves the cores to the tests that are working.
  for (let pauseMs = 15; ; pauseMs = Math.min(pauseMs * 1.3, 200)) {
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > giveUpAtMs) throw new Error(`Gave up waiting until ${what}`, { cause });
    await sleep(pauseMs);
  }
}
