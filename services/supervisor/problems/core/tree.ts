// What is wrong with the children and their supervisors.

import { formatDuration } from "../../../../lib/config/units.ts";
import { describeSocketFault, type SocketFault } from "../../runs/sockets/core/wording.ts";
import {
  hasFailedForGood,
  hasRole,
  isBeingReplaced,
  isReplicaSet,
  type Node,
  TOP,
  type Tree,
} from "../../tree/model.ts";
import { blockerOfRoll, isInHaltedRoll } from "../../tree/roll.ts";
import { isOwn } from "../../tree/scope.ts";
import { describeBlocker, describeDeferral, describeFailedReplacement, type View } from "../../tree/view.ts";
import { describeFault, nameOf } from "../../tree/wording.ts";
import { Obstacles } from "./obstacles.ts";
import type { Problem } from "./problem.ts";
import { siblingProblems } from "./siblings.ts";
import { hasStreak, streakProblems } from "./streaks.ts";
import { EMPTY, FRESH_START_CALM_MS, isForgiven, type TroubleHistory, upForMs } from "./troubles.ts";

export const BLOCKED_MS = 60_000;
export const BLOCKED_INCIDENT_MS = 600_000;
const UNACCEPTED_INCIDENT_MS = 30_000;
const RECENT_FAILURES_MS = 300_000;

/** What is known of a child's live run, beyond the tree. */
export interface RunFacts {
  /** Why it is degraded or, while it starts, why it is not ready. The text is shown after a colon. */
  readonly concern?: string;
  /** The limit that it is over, as the rest of a sentence that begins with its name. */
  readonly breach?: string;
  readonly stopTimeoutMs?: number;
  /** It is known between runs too. */
  readonly socketFault?: SocketFault;
}

export interface TreeFacts {
  readonly tree: Tree;
  readonly views: readonly View[];
  readonly histories: ReadonlyMap<string, TroubleHistory>;
  readonly runAt: (path: string) => RunFacts;
  /** What ended runs have left that cannot be killed. The text follows the path. */
  readonly survivors: readonly { readonly path: string; readonly text: string }[];
  readonly nowMs: number;
  readonly wallMs: number;
}

type Finding = Omit<Problem, "path">;

function minutes(durationMs: number): string {
  return formatDuration(Math.floor(durationMs / 60_000) * 60_000);
}

/**
 * Finds a child that keeps failing. One crash is not a problem if the child comes straight back, and two are not once
 * it is running again. A failed start is a problem until a start succeeds.
 */
function restarting(
  { node, detail, inherited }: View,
  history: TroubleHistory,
  nowMs: number,
): Finding | undefined {
  const { phase, spec, cause } = node;
  if (inherited || node.held || node.rests || phase.kind === "done") return undefined;
  const present = "failure" in phase ? phase.failure : null;
  const failure = present ?? (cause.kind === "failure" ? cause.failure : null);
  if (!failure || failure.fault.kind === "clean_exit") return undefined;
  const isFlapping = history.troubles.some(({ kind, run }) => kind === "flapping" && run >= node.historyFrom);
  const count = history.failures.filter(
    ({ run, atMs }) => run >= node.historyFrom && nowMs - atMs < RECENT_FAILURES_MS,
  ).length;
  const found = (how: string): Finding => ({
    kind: "restarting",
    text: `${nameOf(spec.path)} ${how}: it ${present ? detail : describeFault(failure.fault)}`,
  });
  if (phase.kind === "running") {
    const isBarelyUp = count >= 3 && upForMs(node, nowMs) < FRESH_START_CALM_MS;
    return isBarelyUp ? found("keeps failing, and has only just come back") : undefined;
  }
  // One that waits for its turn to be tried again is `blocked` once that has lasted.
  const awaitsTurn = phase.kind === "idle" && nowMs - (node.sinceMs ?? 0) < BLOCKED_MS;
  const isUnmended = awaitsTurn && (count >= 2 || failure.neverReady);
  if (!present && phase.kind !== "starting" && !isUnmended) return undefined;
  const isFailingAgain = present && phase.kind === "stopping" && phase.readyAtMs === null && count >= 1;
  if (count >= 2 || isFlapping || isFailingAgain) return found("keeps failing");
  if (failure.neverReady) return found("failed to start, and is being tried again");
  const isLongDown = phase.kind === "backoff" && phase.untilMs - (node.sinceMs ?? 0) >= BLOCKED_MS;
  return isLongDown ? found("is down") : undefined;
}

function blocked(
  { node, state, detail, waitsFor, inherited, awaitsRest }: View,
  facts: TreeFacts,
): Finding | undefined {
  const { spec, phase, sinceMs = 0 } = node;
  const lastedMs = facts.nowMs - sinceMs;
  if (inherited || awaitsRest || lastedMs < BLOCKED_MS || hasRole(node, "on_demand")) return undefined;
  const since = `for ${minutes(lastedMs)}`;
  const name = nameOf(spec.path);
  const isLong = lastedMs >= BLOCKED_INCIDENT_MS;
  if (state === "waiting" && waitsFor !== undefined) {
    // Whatever else it may wait for is failing or hung, and has an incident of its own.
    const needsIncident = isLong && isNeverToStart(facts.tree, waitsFor);
    const text = `${name} has not started ${since}: it is ${detail}`;
    return { kind: "blocked", text, holdsSubtree: true, needsIncident };
  }
  if (spec.kind === "group") return undefined;
  const { concern, stopTimeoutMs = 0 } = facts.runAt(spec.path);
  if (phase.kind === "starting") {
    const text = `${name} has been starting ${since}${concern ? `: ${concern}` : ""}`;
    return { kind: "blocked", text, needsIncident: isLong && phase.deadlineMs === null };
  }
  if (phase.kind !== "stopping" || lastedMs < BLOCKED_MS + stopTimeoutMs) return undefined;
  return {
    kind: "blocked",
    text: `${name} has been stopping ${since}`,
    needsIncident: isLong,
  };
}

/** A wait behind a failure is a problem from its first moment. It needs no incident, since that failure has one. */
function behindFailure({ node, detail, inherited }: View, obstacles: Obstacles): Finding | undefined {
  const obstacle = inherited ? undefined : obstacles.before(node);
  if (!obstacle) return undefined;
  const how = hasFailedForGood(obstacle)
    ? "has failed"
    : obstacle.phase.kind === "parked"
      ? "is parked"
      : "is on trial";
  const text = `${nameOf(node.spec.path)} cannot start, because ${nameOf(obstacle.spec.path)} ${how}: it is ${detail}`;
  return { kind: "blocked", text, holdsSubtree: true };
}

/** Whether it, or a part of it, is stopped or has ended with no failure. */
function isNeverToStart(tree: Tree, path: string): boolean {
  const node = tree.nodes.get(path);
  if (!node || node.held) return true;
  if (node.phase.kind === "done") return !node.phase.ok && !hasFailedForGood(node);
  const parent = node.phase.kind === "idle" && node.parent !== null && tree.nodes.get(node.parent);
  if (parent && parent.phase.kind === "idle") return isNeverToStart(tree, parent.spec.path);
  return isReplicaSet(node) && node.children.every((child) => tree.nodes.get(child)?.held);
}

/** The problem, if any, that the node's present state shows. */
function ofState(
  view: View,
  facts: TreeFacts,
  history: TroubleHistory,
  obstacles: Obstacles,
): Finding | undefined {
  const { node, state, detail } = view;
  const name = nameOf(node.spec.path);
  if (node.phase.kind === "parked") return { kind: "parked", text: `${name} ${detail}`, holdsSubtree: true };
  if (hasFailedForGood(node)) {
    const why = hasRole(node, "on_demand")
      ? "for its last client"
      : `and is not tried again, as it is ${node.spec.restart}`;
    return { kind: "failed", text: `${name} ${detail} ${why}`, holdsSubtree: true };
  }
  const stuck =
    restarting(view, history, facts.nowMs) ?? blocked(view, facts) ?? behindFailure(view, obstacles);
  if (stuck) return stuck;
  if (node.phase.kind === "stopping" && node.phase.failure?.fault.kind === "gave_up")
    return { kind: "escalated", text: `${name} ${detail}, and is stopping its children` };
  if (node.trial) return { kind: "on_trial", text: `${name} was parked, and is being tried again` };
  const concern = state === "running" && facts.runAt(node.spec.path).concern;
  return concern ? { kind: "degraded", text: `${name} is degraded: ${concern}` } : undefined;
}

/** While it is not running, its state says why connections wait. */
function ofSockets({ node, state }: View, facts: TreeFacts): Finding[] {
  const { path } = node.spec;
  const { socketFault: fault } = facts.runAt(path);
  if (!fault) return [];
  if (fault.kind === "lost") return [{ kind: "socket_lost", text: `${path}: ${describeSocketFault(fault)}` }];
  if (state === "running" || fault.kind !== "stalled") {
    const needsIncident = fault.kind !== "stalled" || fault.waitedMs >= UNACCEPTED_INCIDENT_MS;
    return [
      {
        kind: "not_accepting",
        text: `${path} accepts no connections: ${describeSocketFault(fault)}`,
        needsIncident,
      },
    ];
  }
  const { concern } = facts.runAt(path);
  const doing = state === "backoff" ? "backing off" : state;
  const text = `${path} keeps connections to ${fault.name} waiting while it is ${doing}${concern ? `: ${concern}` : ""}`;
  return [{ kind: "not_accepting", text }];
}

/** A replacement that has not moved on for long. The child's own state does not show that, since it is running. */
function stuckReplacement(node: Node, { nowMs, runAt }: TreeFacts): Finding[] {
  const { spec, other, replacingSinceMs = nowMs } = node;
  const lastedMs = nowMs - replacingSinceMs;
  if (!isBeingReplaced(node)) return [];
  if (lastedMs < BLOCKED_MS + ((other?.kind === "stopping" && runAt(spec.path).stopTimeoutMs) || 0))
    return [];
  const what = other ? `its run ${other.run} has been ${other.kind}` : "its new run has waited for its turn";
  const isBounded = other?.kind === "starting" && other.deadlineMs !== null;
  return [
    {
      kind: "blocked",
      text: `${spec.path} is being replaced, and ${what} for ${minutes(lastedMs)}`,
      needsIncident: lastedMs >= BLOCKED_INCIDENT_MS && !isBounded,
    },
  ];
}

function ofChanges(node: Node, { tree, nowMs }: TreeFacts): Finding[] {
  const { spec, rollHalt, rollLeft, dueRestart, failedReplacement } = node;
  const name = nameOf(spec.path);
  if (rollHalt) {
    const text = `${name}: ${rollHalt}; mend or undo the change, or finish it with \`heartwood restart --rolling ${spec.path}\``;
    return [
      { kind: "roll_halted", text, needsIncident: nowMs - (rollLeft?.sinceMs ?? 0) >= BLOCKED_INCIDENT_MS },
    ];
  }
  if (failedReplacement && !isInHaltedRoll(tree, node)) {
    const text = `${name} was not replaced: ${describeFailedReplacement(node)}`;
    const needsIncident = nowMs - failedReplacement.sinceMs >= BLOCKED_INCIDENT_MS;
    return [{ kind: "replacement_failed", text, needsIncident }];
  }
  const blocker = blockerOfRoll(tree, node);
  if (blocker && nowMs - (tree.nodes.get(blocker.path)?.sinceMs ?? nowMs) >= BLOCKED_MS) {
    const text = `${name}: the roll cannot go on, since the next to restart would be ${describeBlocker(blocker)}`;
    return [{ kind: "outdated", text }];
  }
  return dueRestart?.deferred
    ? [{ kind: "outdated", text: `${name} ${describeDeferral(tree, spec.path)}` }]
    : [];
}

/** The problems from the node's past that last until it has stayed up, or within its limits, for long enough. */
function ofPast(
  { node }: View,
  { troubles }: TroubleHistory,
  present: Finding | undefined,
  facts: TreeFacts,
): Finding[] {
  const { breach } = facts.runAt(node.spec.path);
  const findings = troubles.flatMap((trouble): Finding[] => {
    const { kind, cause, run } = trouble;
    const isOver = node.historyFrom > run || isForgiven(trouble, facts.tree);
    if (isOver || (present && present.kind !== "degraded")) return [];
    if (kind === "flapping" || kind === "escalated") return [{ kind, text: cause }];
    return kind === "limit_breached" && !breach ? [{ kind: "over_limit", text: cause }] : [];
  });
  return breach ? [{ kind: "over_limit", text: `${node.spec.path} ${breach}` }, ...findings] : findings;
}

/**
 * Whether the node is so plainly healthy that the rules can be skipped. Nearly every child is, so a large tree is
 * judged quickly.
 */
function isPlainlyWell(node: Node, facts: TreeFacts): boolean {
  const { spec, phase, trial, rollHalt, dueRestart } = node;
  if (spec.kind !== "process" || phase.kind !== "running") return false;
  if (
    trial ||
    rollHalt ||
    dueRestart ||
    node.other ||
    node.failedReplacement ||
    hasStreak(node) ||
    facts.histories.has(spec.path)
  )
    return false;
  const { concern, breach, socketFault } = facts.runAt(spec.path);
  return !concern && !breach && !socketFault;
}

/**
 * Survivors are a problem even if their child is stopped or removed. They need an incident only while they keep it
 * from starting.
 */
function ofSurvivors({ survivors, tree }: TreeFacts): Problem[] {
  return survivors.map(({ path, text }) => {
    const node = tree.nodes.get(path);
    const waits = node?.phase.kind === "idle" && !node.held && tree.survivors?.has(path) === true;
    const so = waits ? "; it starts again once that has ended" : "";
    return { path, kind: "unkillable", text: `${path} ${text}${so}`, needsIncident: waits };
  });
}

export function treeProblems(facts: TreeFacts): Problem[] {
  const found = ofNodes(facts);
  return [...ofSurvivors(facts), ...found, ...siblingProblems(found, facts, BLOCKED_MS)];
}

function ofNodes(facts: TreeFacts): Problem[] {
  const held = new Set<string>();
  const doubtful = facts.views.filter(({ node }) => !isPlainlyWell(node, facts));
  const obstacles = new Obstacles(facts.tree, doubtful);
  return doubtful.flatMap((view) => {
    const { node, state } = view;
    const { path } = node.spec;
    const isEmptyHolder = (path === "pools" || path === "jobs") && node.children.length === 0;
    const isHeld = node.held !== null || (node.parent !== null && held.has(node.parent));
    if (isHeld) held.add(path);
    if (path === TOP || (isHeld && state !== "stopping") || isEmptyHolder) return [];
    // One that is parked has that as its problem.
    const streaks = isHeld || state === "failed" ? [] : streakProblems(node, facts.nowMs, facts.wallMs);
    if (state === "resting") return streaks;
    const history = facts.histories.get(path) ?? EMPTY;
    // A service is judged by its answers, a worker by its pool, and a run by its job.
    const isJudgedElsewhere = isOwn(path) && path !== "pools" && path !== "jobs";
    const present = isJudgedElsewhere ? undefined : ofState(view, facts, history, obstacles);
    const findings = [
      ...(present ? [present] : []),
      ...streaks,
      ...ofSockets(view, facts),
      ...ofChanges(node, facts),
      ...stuckReplacement(node, facts),
      ...ofPast(view, history, present, facts),
    ];
    return findings.map((finding) => ({ ...finding, path }));
  });
}
