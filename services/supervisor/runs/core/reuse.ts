// When a family's last measurement still holds, so that it need not be measured again.

export interface ReuseRule {
  /** Even a family that has not run can lose memory to swap. */
  readonly longestMs: number;
  /** A family may use less CPU time than this and still count as unchanged. With 0, it must not have run at all. */
  readonly toleranceNs: number;
}

export const REUSE = {
  /** For a family whose limits are enforced. */
  limited: { longestMs: 120_000, toleranceNs: 0 },
  /** For a family whose use is only shown. */
  shown: { longestMs: 600_000, toleranceNs: 0 },
  /** For one of our own services, which always run a little. CPU time is shown in steps of this size. */
  service: { longestMs: 120_000, toleranceNs: 10e6 },
} as const satisfies Record<string, ReuseRule>;

export interface Measured {
  readonly members: readonly unknown[];
  /** The members' CPU time in nanoseconds, or NaN if it is not known. */
  readonly activity: number;
  /** No member used the CPU while the family was being measured, so none can have forked meanwhile. */
  readonly wasIdle: boolean;
  readonly atMs: number;
}

/** `activity` reads the members' present CPU time, and is called only if the answer depends on it. */
export function isReusable(
  measured: Measured,
  rule: ReuseRule,
  nowMs: number,
  activity: () => number,
): boolean {
  // A run that had no process yet has none whose CPU time could show its start.
  if (measured.members.length === 0 || nowMs - measured.atMs >= rule.longestMs) return false;
  if (rule.toleranceNs > 0) return Math.abs(activity() - measured.activity) < rule.toleranceNs;
  return measured.wasIdle && activity() === measured.activity;
}
