// Restarts that the restart-manager has allowed in advance, so that a crash need not wait for a round trip.
import { isDeepStrictEqual } from "node:util";
import type { RestartConfig } from "../../../lib/config/types.ts";
import type { Decision, Report } from "../tree/model.ts";

/** What the restart-manager was asked: what if this run failed now, in no special way? */
export interface Question {
  readonly report: Report;
  readonly policy: RestartConfig;
}

export interface Grant {
  readonly reason: string;
  /**
   * The grant lapses when the child reaches this age. An earlier restart then leaves the window, so the count in
   * `reason` would be wrong.
   */
  readonly untilAgeMs: number | null;
}

/**
 * The decision that a grant gives for this failure. Undefined unless the restart-manager would decide exactly the
 * same.
 */
export function decisionFrom(
  asked: Question,
  grant: Grant,
  { report, policy }: Question,
): Decision | undefined {
  const isPlain =
    !report.silent &&
    !report.trial &&
    !report.undecided &&
    (report.exitCode === null || !policy.fatalExitCodes.includes(report.exitCode));
  const isAsAsked =
    report.run === asked.report.run &&
    report.historyFrom === asked.report.historyFrom &&
    // Compared by value, since a reload makes a new object of every policy.
    isDeepStrictEqual(policy, asked.policy);
  const holds = isPlain && isAsAsked && report.ageMs < (grant.untilAgeMs ?? Number.POSITIVE_INFINITY);
  return holds ? { action: "restart", delayMs: 0, reason: grant.reason } : undefined;
}
