// The arithmetic of throttling by pauses. `percent` is of one core.

export const PERIOD_MS = 100;
const SHORTEST_RUN_MS = 2;
/** An overrun is paid back for about this long, and the rest is forgiven: the family must stay responsive. */
const LONGEST_DEBT_MS = 1000;
/**
 * CPU time is measured in steps of 10 ms, so even under a low limit, debt and savings must be allowed to reach these
 * sizes.
 */
const LEAST_ROOM_MS = { debt: 250, savings: 10 } as const;

/** The CPU time that a family owes after using `cpuMs` in `spanMs`. It can save up one period's worth. */
export function debtAfter(debtMs: number, cpuMs: number, spanMs: number, percent: number): number {
  const rate = percent / 100;
  const most = Math.max(rate * LONGEST_DEBT_MS, LEAST_ROOM_MS.debt);
  const least = -Math.max(rate * PERIOD_MS, LEAST_ROOM_MS.savings);
  return Math.min(Math.max(debtMs + cpuMs - rate * spanMs, least), most);
}

/**
 * How long to pause the family, and then how long to let it run. If one pause cannot pay its debt, it runs only
 * briefly.
 */
export function cycleOf(
  debtMs: number,
  percent: number,
  longestPauseMs: number,
): { pauseMs: number; runMs: number } {
  const rate = percent / 100;
  const dueMs = Math.max(debtMs, 0) / rate;
  if (dueMs > longestPauseMs) return { pauseMs: longestPauseMs, runMs: SHORTEST_RUN_MS };
  const periodMs = Math.min(PERIOD_MS, longestPauseMs);
  return {
    pauseMs: dueMs,
    runMs: dueMs > 0 ? Math.max(Math.min(rate, 1) * periodMs, SHORTEST_RUN_MS) : periodMs,
  };
}
