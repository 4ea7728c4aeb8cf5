// Backoff and parking. It reads no clock: a child's window is measured in the time that it has been
// ready, which each report carries, so waiting and slow failed starts never age it.

import type { RestartConfig } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";

/** A child that misses its heartbeats this often in one window is treated as having used all its restarts. */
const FATAL_SILENCES = 3;
const JITTER = 0.1;
/** Past this many restarts in one window, only their number is kept. */
const REMEMBERED_RESTARTS = 100;

export type Policy = Omit<RestartConfig, "policy">;

export interface Report {
  readonly run: number;
  readonly historyFrom: number;
  readonly ageMs: number;
  readonly exitCode: number | null;
  readonly silent: boolean;
  readonly trial: boolean;
  readonly undecided: boolean;
}

export type Decision =
  | { readonly action: "restart"; readonly delayMs: number; readonly reason: string }
  | { readonly action: "park"; readonly trialAfterMs: number | null; readonly reason: string }
  | { readonly action: "escalate"; readonly reason: string };

interface Restart {
  readonly run: number;
  readonly ageMs: number;
  /** How many of `count` followed a silence. */
  readonly silences: number;
  /** More than 1 where older restarts have been merged into this one. */
  readonly count: number;
}

export interface History {
  readonly restarts: readonly Restart[];
  readonly last: { readonly run: number; readonly decision: Decision } | null;
  readonly undecided: { readonly count: number; readonly lastRun: number };
}

export const NO_HISTORY: History = { restarts: [], last: null, undecided: { count: 0, lastRun: 0 } };

export function countOf(restarts: readonly Restart[]): number {
  return restarts.reduce((sum, restart) => sum + restart.count, 0);
}

function delayMsOf(policy: Policy, earlier: number, random: number): number {
  if (policy.delayMs !== null) return policy.delayMs;
  if (earlier === 0) return 0;
  const plainMs = Math.min(policy.backoffBase ** earlier * 1000, policy.maxBackoffMs);
  return Math.round(Math.min(plainMs * (1 + JITTER * (2 * random - 1)), policy.maxBackoffMs));
}

function decisionFor(report: Report, policy: Policy, recent: readonly Restart[], random: number): Decision {
  const window = formatDuration(policy.windowMs);
  const park = (reason: string): Decision => ({
    action: "park",
    trialAfterMs: policy.recoveryTimeoutMs,
    reason,
  });
  const exhausted = (reason: string): Decision =>
    policy.escalate ? { action: "escalate", reason } : park(reason);
  if (report.exitCode !== null && policy.fatalExitCodes.includes(report.exitCode)) {
    return {
      action: "park",
      trialAfterMs: null,
      reason: `${report.exitCode} is one of its fatal_exit_codes`,
    };
  }
  if (report.trial) return park("it failed its trial");
  const silences = recent.reduce((sum, restart) => sum + restart.silences, 0);
  if (report.silent && silences + 1 >= FATAL_SILENCES) {
    return exhausted(`it went silent ${FATAL_SILENCES} times in ${window}`);
  }
  const earlier = countOf(recent);
  if (policy.maxRestarts !== null && earlier >= policy.maxRestarts) {
    return exhausted(`it has used its max_restarts of ${policy.maxRestarts} in ${window}`);
  }
  const allowed = policy.maxRestarts === null ? "" : ` of ${policy.maxRestarts}`;
  return {
    action: "restart",
    delayMs: delayMsOf(policy, earlier, random),
    reason: `this is restart ${earlier + 1}${allowed} in ${window}`,
  };
}

/** Keeps the list bounded by merging the two neighbours that are closest in age, which loses the least precision. */
function compacted(restarts: readonly Restart[]): readonly Restart[] {
  if (restarts.length <= REMEMBERED_RESTARTS) return restarts;
  const gaps = restarts.slice(1, -1).map((restart, index) => restart.ageMs - (restarts[index]?.ageMs ?? 0));
  const index = gaps.indexOf(Math.min(...gaps));
  const [older, newer] = restarts.slice(index, index + 2) as [Restart, Restart];
  return restarts.toSpliced(index, 2, {
    ...older,
    silences: older.silences + newer.silences,
    count: older.count + newer.count,
  });
}

function inWindow(history: History, report: Report, policy: Policy): Restart[] {
  return history.restarts.filter(
    (restart) => restart.run >= report.historyFrom && report.ageMs - restart.ageMs < policy.windowMs,
  );
}

/** Permission in advance to restart a run. It is given if the run's failure would be answered with a restart at once. */
export function grantFor(
  history: History,
  report: Report,
  policy: Policy,
): { reason: string; untilAgeMs: number | null } | undefined {
  const recent = inWindow(history, report, policy);
  const decision = decisionFor(report, policy, recent, 1);
  if (decision.action !== "restart" || decision.delayMs > 0) return undefined;
  return { reason: decision.reason, untilAgeMs: recent[0] ? recent[0].ageMs + policy.windowMs : null };
}

/** `random` is from 0 to 1. A report that comes twice gets the same decision and counts against the budget once. */
export function decide(
  history: History,
  report: Report,
  policy: Policy,
  random: number,
): { history: History; decision: Decision | null } {
  const { run } = report;
  if (report.undecided) {
    // The supervisor did not act on any decision, so the restart does not count against the budget, even if we had counted it.
    const { count, lastRun } = history.undecided;
    const undecided = run > lastRun ? { count: count + 1, lastRun: run } : history.undecided;
    return {
      history: { ...history, restarts: history.restarts.filter((restart) => restart.run !== run), undecided },
      decision: null,
    };
  }
  if (run === history.last?.run) return { history, decision: history.last.decision };
  if (run < (history.last?.run ?? 0) || run <= history.undecided.lastRun) return { history, decision: null };

  const recent = inWindow(history, report, policy);
  const decision = decisionFor(report, policy, recent, random);
  const charged =
    decision.action === "restart"
      ? [{ run, ageMs: report.ageMs, silences: Number(report.silent), count: 1 }]
      : [];
  return {
    history: { ...history, restarts: compacted([...recent, ...charged]), last: { run, decision } },
    decision,
  };
}
