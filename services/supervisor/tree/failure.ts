// What follows the end of a run: OTP's restart types, strategies and budgets.

import type { Draft } from "./draft.ts";
import {
  beginStop,
  endRun,
  finishStop,
  isEarlyReplacement,
  noteStopped,
  readyForMsOf,
  requestStop,
} from "./lifecycle.ts";
import {
  type Cause,
  type Decision,
  type Exit,
  type Failure,
  type Fault,
  hasRole,
  isLive,
  isReplicaSet,
  isUp,
  type Node,
  type RestartType,
  type Strategy,
} from "./model.ts";
import { restAtExit } from "./rest.ts";
import { haltRolls } from "./roll.ts";

/** How long the restart-manager has to answer, and so the delay of a restart that it does not decide. */
export const DECISION_TIMEOUT_MS = 1000;
/** A service that fails this soon after becoming ready waits a moment, so that a broken one cannot spin. */
const SYSTEM_STEADY_MS = 1000;
const SYSTEM_DELAY_MS = 500;
/** A program that exits with 0 sooner than this after becoming ready has not done its work, and has failed. */
const CLEAN_EXIT_MS = 10_000;

const RESTARTS_AFTER: Readonly<
  Record<RestartType, { readonly success: boolean; readonly failure: boolean }>
> = {
  permanent: { success: true, failure: true },
  transient: { success: false, failure: true },
  temporary: { success: false, failure: false },
};

/** The siblings that restart along with the child at this index. */
const SIBLINGS_TO_RESTART: Readonly<
  Record<Strategy, (children: readonly string[], index: number) => readonly string[]>
> = {
  one_for_one: () => [],
  rest_for_one: (children, index) => children.slice(index + 1),
  one_for_all: (children, index) => children.toSpliced(index, 1),
};

export function failureOf(draft: Draft, path: string, fault: Fault): Failure {
  return { path, run: draft.get(path).lastRun, wallMs: draft.wallMs, fault };
}

/** Handles the end of a live node: a process whose family is gone, or a supervisor whose children are all down. */
export function onEnded(draft: Draft, path: string, exit: Exit | null, fault?: Fault): void {
  const node = draft.get(path);
  const { phase, stop, lastRun: run } = node;
  if (!isLive(phase)) return;
  if (phase.kind === "stopping" && !phase.failure && stop) {
    noteStopped(draft, node, stop.cause, exit);
    finishStop(draft, path, stop);
    return;
  }
  const earlier = phase.kind === "stopping" ? phase.failure : null;
  const notesBefore = draft.effects.length;
  const rest = exit && (!earlier || earlier.fault.kind === "exit") && restAtExit(draft, path, exit);
  if (rest) {
    // The journal tells of the exit before the rest that it leads to.
    draft.effects.splice(notesBefore, 0, { type: "note", note: { kind: "exited", path, run, exit, rest } });
    finishStop(draft, path, { cause: rest, ordered: false, final: false });
    return;
  }
  const failure = {
    ...(earlier ?? failureOf(draft, path, fault ?? { kind: "exit", exit: exit ?? { kind: "unknown" } })),
    ...(phase.readyAtMs === null && { neverReady: true }),
  };
  const success = (!earlier || earlier.fault.kind === "exit") && exit?.kind === "code" && exit.code === 0;
  const finishedSetup = success && hasRole(node, "setup");
  const needsRestart = !finishedSetup && RESTARTS_AFTER[node.spec.restart][success ? "success" : "failure"];
  const readyForMs = readyForMsOf(draft, node);
  const isClean = success && needsRestart && hasRole(node, "service") && readyForMs >= CLEAN_EXIT_MS;
  draft.update(path, { cleanMs: isClean ? (node.cleanMs ?? 0) + readyForMs : undefined });
  if (success && (isClean || !needsRestart)) draft.note({ kind: "exited", path, run, exit, clean: isClean });
  else draft.note({ kind: "failed", path, run, failure, exit });
  if (isEarlyReplacement(node)) draft.update(path, { failedReplacement: { failure, sinceMs: draft.nowMs } });
  if (stop) {
    finishStop(draft, path, stop);
    return;
  }

  endRun(draft, path);
  const cause: Cause = { kind: "failure", failure };
  draft.update(path, { attempted: true });
  if (isClean) {
    afterCleanExit(draft, node);
    return;
  }
  if (!success || needsRestart) haltRolls(draft, failure);
  if (node.spec.kind === "group" && node.spec.exitOnFailure) {
    draft.update(path, { phase: { kind: "done", ok: false, cause } });
    draft.emit({ type: "give_up", failure });
  } else if (!needsRestart) {
    draft.update(path, { phase: { kind: "done", ok: success, cause }, trial: false });
    if (finishedSetup) draft.update(path, { historyFrom: draft.nextRun });
  } else if (hasRole(node, "system")) {
    const steady = readyForMs >= SYSTEM_STEADY_MS;
    backOff(draft, failure, steady ? 0 : SYSTEM_DELAY_MS, "Heartwood's own services are always restarted");
  } else {
    const deadlineMs = draft.nowMs + DECISION_TIMEOUT_MS;
    draft.update(path, { phase: { kind: "deciding", failure, deadlineMs, covered: false } });
    report(draft, failure, false);
  }
}

/** A clean exit costs no budget and ends a trial successfully. The strategy still restarts the child's siblings. */
function afterCleanExit(draft: Draft, node: Node): void {
  const { spec, lastRun: run } = node;
  const failure = failureOf(draft, spec.path, { kind: "clean_exit" });
  if (node.trial) {
    draft.update(spec.path, { trial: false, historyFrom: run });
    draft.note({ kind: "recovered", path: spec.path, run });
  }
  const delayMs = (spec.kind === "process" && spec.delayMs) || 0;
  backOff(draft, failure, delayMs, "a clean exit costs no budget");
  restartGroup(draft, node, failure, false);
}

export function report(draft: Draft, { path, run, fault }: Failure, undecided: boolean): void {
  const { historyFrom, ageMs, trial } = draft.get(path);
  const exitCode = fault.kind === "exit" && fault.exit.kind === "code" ? fault.exit.code : null;
  const silent = fault.kind === "silent";
  draft.emit({
    type: "report",
    report: { path, run, historyFrom, ageMs, exitCode, silent, trial, undecided },
  });
}

export function onDecided(draft: Draft, path: string, decision: Decision): void {
  const node = draft.get(path);
  if (node.phase.kind !== "deciding") return;
  const { failure, covered } = node.phase;
  const { reason } = decision;
  if (decision.action === "restart") {
    backOff(draft, failure, decision.delayMs, reason);
    if (!covered && !node.trial) restartGroup(draft, node, failure, true);
  } else if (decision.action === "park") {
    const { trialAfterMs } = decision;
    const trialAtMs = trialAfterMs === null ? null : draft.nowMs + trialAfterMs;
    draft.update(path, { phase: { kind: "parked", failure, trialAtMs, reason }, trial: false });
    draft.note({ kind: "parked", path, run: failure.run, trialAfterMs, reason });
  } else {
    draft.update(path, { phase: { kind: "idle" }, cause: { kind: "failure", failure } });
    if (!covered) giveUp(draft, supervisorOf(draft, node), `${path} escalated: ${reason}`, failure);
  }
}

/** Whether the restart-manager is in its first start, or has yet to have the usual time to answer since. */
function isDeciderNew({ nodes, nowMs }: Draft): boolean {
  const decider = nodes.get("system/restart-manager");
  if (decider?.starts !== 1 || !isUp(decider.phase)) return false;
  return nowMs - (decider.phase.readyAtMs ?? nowMs) < DECISION_TIMEOUT_MS;
}

/** The restart-manager has not answered in time, so the restart goes ahead at no cost to any budget. */
export function onUndecided(draft: Draft, path: string): void {
  const node = draft.get(path);
  if (node.phase.kind !== "deciding") return;
  if (isDeciderNew(draft)) {
    draft.update(path, { phase: { ...node.phase, deadlineMs: draft.nowMs + DECISION_TIMEOUT_MS } });
    return;
  }
  const { failure, covered } = node.phase;
  report(draft, failure, true);
  backOff(draft, failure, 0, "the restart-manager did not answer, so it costs no budget");
  if (!covered && !node.trial) restartGroup(draft, node, failure, false);
}

function backOff(draft: Draft, failure: Failure, delayMs: number, reason: string): void {
  const { path, run } = failure;
  draft.update(path, {
    phase:
      delayMs > 0 ? { kind: "backoff", failure, untilMs: draft.nowMs + delayMs, reason } : { kind: "idle" },
    cause: { kind: "failure", failure },
  });
  draft.note({ kind: "backoff", path, run, delayMs, reason, clean: failure.fault.kind === "clean_exit" });
}

function supervisorOf(draft: Draft, node: Node): Node {
  const parent = draft.get(node.parent ?? "");
  return isReplicaSet(parent) ? supervisorOf(draft, parent) : parent;
}

/** Charges the child's supervisor for one restart, and stops the siblings that its strategy names. */
function restartGroup(draft: Draft, child: Node, failure: Failure, charged: boolean): void {
  const group = draft.get(child.parent ?? "");
  if (group.spec.kind !== "group" || !isUp(group.phase)) return;
  const { strategy, budget, path } = group.spec;
  if (budget && charged) {
    const restartsAtMs = [
      ...group.restartsAtMs.filter((atMs) => draft.nowMs - atMs <= budget.windowMs),
      draft.nowMs,
    ];
    draft.update(path, { restartsAtMs });
    if (restartsAtMs.length > budget.maxRestarts) {
      giveUp(
        draft,
        group,
        `it needed more than ${budget.maxRestarts} restarts in ${budget.windowMs / 1000}s`,
        failure,
      );
      return;
    }
  }
  if (strategy === "replicas" || strategy === "side_by_side") return;
  for (const sibling of SIBLINGS_TO_RESTART[strategy](group.children, group.children.indexOf(failure.path))) {
    const final = draft.get(sibling).spec.restart === "temporary";
    requestStop(draft, sibling, { cause: { kind: "sibling", failure, strategy }, ordered: true, final });
  }
}

function giveUp(draft: Draft, group: Node, why: string, because: Failure): void {
  const { path } = group.spec;
  beginStop(draft, path, failureOf(draft, path, { kind: "gave_up", why, because }));
}
