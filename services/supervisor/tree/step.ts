import { hold, onCommand } from "./commands.ts";
import { configure } from "./configure.ts";
import { Draft } from "./draft.ts";
import { DECISION_TIMEOUT_MS, failureOf, onDecided, onEnded, onUndecided, report } from "./failure.ts";
import { becomeReady, beginStop, endRun } from "./lifecycle.ts";
import {
  type Decision,
  type Effect,
  isLive,
  type Moment,
  type Node,
  type Report,
  type RunEvent,
  TOP,
  type Tree,
  type TreeEvent,
} from "./model.ts";
import { reconcile } from "./reconcile.ts";

export interface Step {
  readonly tree: Tree;
  /** To be carried out in order, after the tree has been stored. */
  readonly effects: readonly Effect[];
  /** The paths whose nodes were written or dropped. */
  readonly changed: ReadonlySet<string>;
}

export function emptyTree(nextRun = 1): Tree {
  return { nodes: new Map(), nextRun };
}

/** The decision on a report, if it is known already. */
export type Foreseen = (report: Report) => Decision | undefined;

/** The whole of the tree's logic. It applies the events in order, and only then starts or stops anything. */
export function step(tree: Tree, events: readonly TreeEvent[], moment: Moment, foreseen?: Foreseen): Step {
  const draft = new Draft(tree, moment);
  for (const event of events) apply(draft, event);
  for (const effect of draft.effects) {
    if (effect.type !== "report") continue;
    const { path, run } = effect.report;
    const decision = foreseen?.(effect.report);
    if (decision) apply(draft, { type: "decided", path, run, decision });
  }
  reconcile(draft);
  return {
    tree: { nodes: draft.nodes, nextRun: draft.nextRun },
    effects: draft.effects,
    changed: draft.changed,
  };
}

/** When the tree next needs a tick. */
export function nextDeadlineMs(tree: Tree): number | null {
  let earliestMs = Number.POSITIVE_INFINITY;
  for (const node of tree.nodes.values()) earliestMs = Math.min(earliestMs, deadlineOf(node) ?? earliestMs);
  return Number.isFinite(earliestMs) ? earliestMs : null;
}

function apply(draft: Draft, event: TreeEvent): void {
  switch (event.type) {
    case "configure":
      configure(
        draft,
        event.plan,
        draft.nodes.get(event.plan.path)?.parent ?? null,
        draft.outside(event.what),
      );
      return;
    case "shutdown":
      if (draft.nodes.get(TOP)?.held === null)
        hold(draft, TOP, { by: "hand", cause: draft.outside(event.what) });
      return;
    case "tick":
      for (const path of draft.nodes.keys()) expire(draft, draft.get(path));
      return;
    case "recovered":
      for (const path of draft.nodes.keys()) recover(draft, draft.get(path));
      return;
  }
  // The one place where late, doubled and stale messages are dropped.
  const node = draft.nodes.get(event.path);
  if (!node) return;
  if ("run" in event) {
    if (event.run === node.lastRun) onRunEvent(draft, node, event);
  } else if (!draft.get(TOP).held) {
    onCommand(draft, event);
  }
}

function onRunEvent(draft: Draft, node: Node, event: RunEvent): void {
  const { path } = event;
  switch (event.type) {
    case "ready":
      becomeReady(draft, path);
      return;
    case "faulted":
      beginStop(draft, path, failureOf(draft, path, event.fault));
      return;
    case "ended":
      onEnded(draft, path, event.exit);
      return;
    case "spawn_failed":
      onEnded(draft, path, null, { kind: "cannot_start", problem: event.problem });
      return;
    case "lost":
      if (node.stop) onEnded(draft, path, { kind: "unknown" });
      else if (isLive(node.phase)) {
        endRun(draft, path);
        if (event.what) beginAgain(draft, path, event.what);
      }
      return;
    case "decided":
      onDecided(draft, path, event.decision);
      return;
  }
}

/** It counts as a first attempt, and its supervisors are no longer ready, so that what comes after them waits for it as at first. */
function beginAgain(draft: Draft, path: string, what: string): void {
  draft.update(path, { cause: draft.outside(what), attempted: false });
  for (let above = draft.get(path).parent; above !== null; above = draft.get(above).parent) {
    const { phase } = draft.get(above);
    draft.update(above, { attempted: false });
    if (phase.kind === "running")
      draft.update(above, { phase: { ...phase, kind: "starting", deadlineMs: null } });
  }
}

function deadlineOf({ phase, trial, spec }: Node): number | null {
  switch (phase.kind) {
    case "starting":
    case "deciding":
      return phase.deadlineMs;
    case "backoff":
      return phase.untilMs;
    case "parked":
      return phase.trialAtMs;
    case "running":
      return trial ? (phase.readyAtMs ?? phase.startedAtMs) + spec.trialMs : null;
    default:
      return null;
  }
}

function expire(draft: Draft, node: Node): void {
  const deadlineMs = deadlineOf(node);
  if (deadlineMs === null || deadlineMs > draft.nowMs) return;
  const { phase, spec } = node;
  const { path } = spec;
  if (phase.kind === "starting" && spec.kind === "process") {
    const timeoutMs = spec.readyTimeoutMs ?? deadlineMs - phase.startedAtMs;
    beginStop(draft, path, failureOf(draft, path, { kind: "not_ready", timeoutMs }));
  } else if (phase.kind === "deciding") {
    onUndecided(draft, path);
  } else if (phase.kind === "backoff") {
    draft.update(path, { phase: { kind: "idle" } });
  } else if (phase.kind === "parked") {
    draft.update(path, {
      phase: { kind: "idle" },
      trial: true,
      cause: { kind: "trial", failure: phase.failure },
    });
  } else if (phase.kind === "running") {
    draft.update(path, { trial: false, historyFrom: phase.run });
    draft.note({ kind: "recovered", path, run: phase.run });
  }
}

/** Asks again for what the last supervisor had in hand. Our outage counts toward no timeout. */
function recover(draft: Draft, node: Node): void {
  const { phase, spec } = node;
  const { path } = spec;
  if (phase.kind === "deciding") {
    draft.update(path, { phase: { ...phase, deadlineMs: draft.nowMs + DECISION_TIMEOUT_MS } });
    report(draft, phase.failure, false);
  }
  if (spec.kind === "group") {
    if (spec.exitOnFailure && phase.kind === "done" && phase.cause.kind === "failure")
      draft.emit({ type: "give_up", failure: phase.cause.failure });
    return;
  }
  if (phase.kind === "starting" && spec.readyTimeoutMs !== null) {
    draft.update(path, { phase: { ...phase, deadlineMs: draft.nowMs + spec.readyTimeoutMs } });
  }
  if (phase.kind === "stopping") draft.emit({ type: "stop", path, run: phase.run });
  if (node.attached) {
    onCommand(draft, { type: "detach", path, what: "its client was lost when the supervisor restarted" });
  }
}
