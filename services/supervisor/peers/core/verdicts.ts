// Judges a process by its state, and a job by its runs, for the collector's sweep.
import type { JobState, PastRun } from "../../jobs/core/model.ts";
import { HUNG_SKIPS } from "../../jobs/core/runs.ts";
import { ancestorsOf, type Failure, hasRole, type Node, originOf, type Tree } from "../../tree/model.ts";
import type { View } from "../../tree/view.ts";
import { describeFault, exitIn } from "../../tree/wording.ts";

export interface Verdict {
  readonly processClass: "ongoing" | "scheduled" | "triggered";
  readonly status: "ok" | "idle" | "warning" | "failing";
  readonly reason: string;
  /** Set while it is down because of its silence. */
  readonly level?: "critical" | "fatal";
  /** It is not meant to run again. */
  readonly retired: boolean;
}

function failureOf({ phase }: Node): Failure | null {
  // While the hook of a run that exited with 0 is running, the tree has yet to judge that exit.
  const exit = phase.kind === "stopping" && phase.failure ? exitIn(phase.failure.fault) : undefined;
  if (exit?.kind === "code" && exit.code === 0) return null;
  if ("failure" in phase) return phase.failure?.fault.kind === "clean_exit" ? null : phase.failure;
  return phase.kind === "done" && !phase.ok && phase.cause.kind === "failure" ? phase.cause.failure : null;
}

/** `probeProblem` is why its health probe last failed, unless it has passed since. */
export function processVerdict(tree: Tree, view: View, probeProblem: string | undefined): Verdict {
  const { node, state, detail } = view;
  const runsOnce = hasRole(node, "setup") || hasRole(node, "on_demand");
  const verdict = (status: Verdict["status"], reason: string, retired = false): Verdict => ({
    processClass: runsOnce ? "triggered" : "ongoing",
    status,
    reason,
    retired,
  });
  if (state === "stopped") return verdict("idle", detail, true);
  if (state === "running")
    return probeProblem ? verdict("warning", probeProblem) : verdict("ok", detail || "running");

  const own = failureOf(node);
  // Of the children of a supervisor that has given up, only the one that brought it down is at fault.
  const above = ancestorsOf(tree, node)
    .flatMap((ancestor) => failureOf(ancestor) ?? [])
    .map(originOf)
    .find(({ path }) => path === node.spec.path);
  const failure = own ?? above;
  if (failure) {
    const isSpent = state === "failed" || above !== undefined;
    const level = failure.fault.kind === "silent" ? (isSpent ? "fatal" : "critical") : undefined;
    const reason = own ? detail : `its failures made its supervisor give up; it is ${detail || state}`;
    return { ...verdict("failing", reason, state === "exited"), level };
  }
  const { cause } = node;
  if (state === "starting" && cause.kind === "failure" && cause.failure.fault.kind !== "clean_exit")
    return verdict("warning", `it ${describeFault(cause.failure.fault)}, and is not ready again yet`);
  if (state === "exited") return verdict(runsOnce ? "ok" : "idle", detail, true);
  return verdict("idle", detail || state);
}

export interface JobFacts {
  readonly isScheduled: boolean;
  /** It is stopped by hand or disabled. */
  readonly isHeld: boolean;
  /** It is held, or it rests. */
  readonly isPaused: boolean;
  readonly state: Pick<JobState, "open" | "troubles" | "grace">;
  /** How many due times in a row it has just skipped. */
  readonly skips: number;
  /** The last entry of its history that is not a skip. */
  readonly last: Pick<PastRun, "outcome" | "detail"> | undefined;
}

export function jobVerdict({ isScheduled, isHeld, isPaused, state, skips, last }: JobFacts): Verdict {
  const verdict = (status: Verdict["status"], reason: string): Verdict => ({
    processClass: isScheduled ? "scheduled" : "triggered",
    status,
    reason,
    retired: isHeld,
  });
  if (isHeld) return verdict("idle", "stopped by hand or disabled");
  const failure = state.troubles.findLast(({ kind }) => kind !== "job_unknown");
  const trouble = failure ?? state.troubles.at(-1);
  if (trouble) return verdict(failure ? "failing" : "warning", `it ${trouble.cause}`);
  if (isPaused) return verdict("idle", "resting");
  if (state.open.length > 0) {
    return skips >= HUNG_SKIPS && !state.grace
      ? verdict("warning", `its run has not ended, so ${skips} due times were skipped`)
      : verdict("ok", "running");
  }
  if (!last) return verdict("idle", isScheduled ? "it has not run yet" : "it has never run");
  const status = last.outcome === "succeeded" ? "ok" : last.outcome === "missed" ? "warning" : "idle";
  return verdict(status, `last time it ${last.detail}`);
}
