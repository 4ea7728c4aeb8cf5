import { hold, onCommand } from "./commands.ts";
import { configure } from "./configure.ts";
import { Draft } from "./draft.ts";
import { DECISION_TIMEOUT_MS, failureOf, onDecided, onEnded, onUndecided, report } from "./failure.ts";
import { becomeReady, beginStop, endRun, stopsByItself } from "./lifecycle.ts";
import {
  ancestorsOf,
  type Decision,
  type Effect,
  finderOf,
  hasRole,
  isLive,
  isResting,
  type Moment,
  type Node,
  type Note,
  type Report,
  type RunEvent,
  subtreeOf,
  TOP,
  type Tree,
  type TreeEvent,
} from "./model.ts";
import { Nodes } from "./nodes.ts";
import { reconcile } from "./reconcile.ts";
import { expireOther, onOldRunEvent, onOtherRunEvent, otherDeadlineOf, recoverOther } from "./replace.ts";
import { expireRests, onRestEvent, restDeadlineOf } from "./rest.ts";
import { allowedMsOf, retimed } from "./start-time.ts";

export interface Step {
  readonly tree: Tree;
  /** To be carried out in order, after the tree has been stored. */
  readonly effects: readonly Effect[];
  /** The paths whose nodes were written or dropped. */
  readonly changed: ReadonlySet<string>;
}

export function notesOf({ effects }: Step): Note[] {
  return effects.flatMap((effect) => (effect.type === "note" ? effect.note : []));
}

export function emptyTree(nextRun = 1): Tree {
  return { nodes: new Nodes(), nextRun };
}

/** The decision on a report, if the restart-manager has given it in advance. */
export type GrantedDecision = (report: Report) => Decision | undefined;

/** The whole of the tree's logic. It applies the events in order, and only then starts or stops anything. */
export function step(
  tree: Tree,
  events: readonly TreeEvent[],
  moment: Moment,
  granted?: GrantedDecision,
): Step {
  const draft = new Draft(tree, moment);
  for (const event of events) apply(draft, event);
  for (const effect of draft.effects) {
    if (effect.type !== "report") continue;
    const { path, run } = effect.report;
    const decision = granted?.(effect.report);
    if (decision) apply(draft, { type: "decided", path, run, decision });
  }
  reconcile(draft);
  return {
    tree: { nodes: draft.nodes, nextRun: draft.nextRun, survivors: draft.survivors },
    effects: draft.effects,
    changed: draft.changed,
  };
}

/** The nodes that may have a deadline. */
const timedNodes = finderOf(
  (node) => node.trial || phaseDeadlineOf(node) !== null || Boolean(node.roll || node.other || node.rests),
);

/** When the tree next needs a tick. */
export function nextDeadlineMs(tree: Tree): number | null {
  let earliestMs = Number.POSITIVE_INFINITY;
  for (const node of timedNodes(tree))
    earliestMs = Math.min(
      earliestMs,
      deadlineOf(tree, node) ?? earliestMs,
      node.roll?.watchUntilMs ?? earliestMs,
      otherDeadlineOf(node) ?? earliestMs,
      restDeadlineOf(node) ?? earliestMs,
    );
  return Number.isFinite(earliestMs) ? earliestMs : null;
}

function apply(draft: Draft, event: TreeEvent): void {
  switch (event.type) {
    case "configure":
      configure(
        draft,
        event.plan,
        draft.nodes.get(event.plan.path)?.parent ?? null,
        draft.outside(event.what, event.token),
      );
      return;
    case "survivors":
      draft.survivors = event.survivors;
      return;
    case "shutdown":
      if (draft.nodes.get(TOP)?.held === null)
        hold(draft, TOP, { by: "hand", cause: draft.outside(event.what) });
      return;
    case "tick":
      for (const node of timedNodes(draft)) expire(draft, node);
      return;
    case "recovered":
      for (const path of draft.nodes.keys()) recover(draft, draft.get(path));
      return;
    case "stop_for":
    case "rest":
    case "release":
    case "own_rest":
    case "own_restart":
    case "resume_rests":
      if (draft.nodes.has(event.path) && event.path !== TOP) onRestEvent(draft, draft.get(event.path), event);
      return;
  }
  // The one place where late, doubled and stale messages are dropped.
  const node = draft.nodes.get(event.path);
  if (!node) return;
  if ("run" in event) {
    const { other } = node;
    if (event.run === other?.run) onOtherRunEvent(draft, node, other, event);
    else if (event.run !== node.lastRun) return;
    else if (other?.kind === "starting") onOldRunEvent(draft, node, other, event);
    else onRunEvent(draft, node, event);
  } else if (!draft.get(TOP).held) {
    onCommand(draft, event);
  }
}

function onRunEvent(draft: Draft, node: Node, event: RunEvent): void {
  const { path } = event;
  switch (event.type) {
    case "preparing":
    case "prepared":
    case "extended":
      if (node.phase.kind === "starting" && node.spec.kind === "process")
        draft.update(path, { phase: retimed(node.phase, event, node.spec.readyTimeoutMs, draft.nowMs) });
      return;
    case "ready":
      becomeReady(draft, path);
      return;
    case "stopping":
      stopsByItself(draft, path);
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

/**
 * Makes the node's next start a first attempt, and puts its supervisors back to `starting`. Later children then wait
 * for it, as they do at the first start.
 */
function beginAgain(draft: Draft, path: string, what: string): void {
  draft.update(path, { cause: draft.outside(what), attempted: false });
  for (let above = draft.get(path).parent; above !== null; above = draft.get(above).parent) {
    const { phase } = draft.get(above);
    draft.update(above, { attempted: false });
    if (phase.kind === "running")
      draft.update(above, { phase: { ...phase, kind: "starting", deadlineMs: null } });
  }
}

/** Whether an idle node is to start once those before it have. */
function awaitsTurn(tree: Tree, node: Node): boolean {
  const isPaused = (each: Node): boolean =>
    each.held !== null || isResting(each) || ["done", "parked"].includes(each.phase.kind);
  return !hasRole(node, "on_demand") && ![node, ...ancestorsOf(tree, node)].some(isPaused);
}

/** A supervisor's trial begins again with each failure under it. Null while the child that failed is not yet back. */
function endOfTrial(tree: Tree, node: Node, upSinceMs: number): number | null {
  let sinceMs = upSinceMs;
  for (const under of subtreeOf(tree, node).slice(1)) {
    const { phase, cause } = under;
    const failure = "failure" in phase ? phase.failure : cause.kind === "failure" ? cause.failure : null;
    if (!failure || failure.fault.kind === "clean_exit") continue;
    if (["stopping", "deciding", "backoff", "starting"].includes(phase.kind)) return null;
    if (phase.kind === "idle" && awaitsTurn(tree, under)) return null;
    if (phase.kind === "running") sinceMs = Math.max(sinceMs, phase.startedAtMs);
  }
  return sinceMs + node.spec.trialMs;
}

function deadlineOf(tree: Tree, node: Node): number | null {
  const { phase, trial } = node;
  return trial && phase.kind === "running"
    ? endOfTrial(tree, node, phase.readyAtMs ?? phase.startedAtMs)
    : phaseDeadlineOf(node);
}

function phaseDeadlineOf({ phase }: Node): number | null {
  switch (phase.kind) {
    case "starting":
    case "deciding":
      return phase.deadlineMs;
    case "backoff":
      return phase.untilMs;
    case "parked":
      return phase.trialAtMs;
    default:
      return null;
  }
}

function expire(draft: Draft, node: Node): void {
  const { roll } = node;
  expireRests(draft, node);
  if (roll?.watchUntilMs !== undefined && roll.watchUntilMs <= draft.nowMs)
    draft.update(node.spec.path, { roll: { ...roll, watchUntilMs: undefined } });
  expireOther(draft, node);
  const deadlineMs = deadlineOf(draft, node);
  if (deadlineMs === null || deadlineMs > draft.nowMs) return;
  const { phase, spec } = node;
  const { path } = spec;
  if (phase.kind === "starting" && spec.kind === "process") {
    const timeoutMs = allowedMsOf(phase, spec.readyTimeoutMs);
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

/**
 * Emits again the reports and stops that the last supervisor had under way, and gives each timeout its full time
 * again.
 */
function recover(draft: Draft, node: Node): void {
  const { phase, spec } = node;
  const { path } = spec;
  expireRests(draft, node);
  if (phase.kind === "deciding") {
    draft.update(path, { phase: { ...phase, deadlineMs: draft.nowMs + DECISION_TIMEOUT_MS } });
    report(draft, phase.failure, false);
  }
  if (spec.kind === "group") {
    if (spec.exitOnFailure && phase.kind === "done" && phase.cause.kind === "failure")
      draft.emit({ type: "give_up", failure: phase.cause.failure });
    return;
  }
  if (phase.kind === "starting")
    draft.update(path, { phase: retimed(phase, { type: "recovered" }, spec.readyTimeoutMs, draft.nowMs) });
  if (phase.kind === "stopping") draft.emit({ type: "stop", path, run: phase.run });
  recoverOther(draft, node);
  if (node.attached) {
    onCommand(draft, { type: "detach", path, what: "its client was lost when the supervisor restarted" });
  }
}
