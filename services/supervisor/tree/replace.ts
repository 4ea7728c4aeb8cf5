// `replace: start_first`: the new run starts beside the old one, which is stopped only once the new one is ready.
// A node has at most two runs: the one in its phase, and `other`. They change places when the new one takes over.
import type { Draft } from "./draft.ts";
import { startsSideBySide } from "./gates.ts";
import {
  ancestorsOf,
  type Cause,
  type Exit,
  type Failure,
  type Fault,
  isBeingReplaced,
  isReplaceable,
  isUp,
  type LiveRun,
  type Node,
  type OtherRun,
  type RunEvent,
  subtreeOf,
} from "./model.ts";
import { blockerOfReplacement, deferRestart, isStuck, retriesIn } from "./restarts.ts";
import { haltRolls, WATCH_MS } from "./roll.ts";
import { allowedMsOf, retimed } from "./start-time.ts";

type NewRun = Extract<OtherRun, { kind: "starting" }>;

/** Call it once everything else that can start or stop has begun to. */
export function advanceReplacement(draft: Draft, node: Node): void {
  const { other, spec, dueRestart } = node;
  if (!other) {
    if (dueRestart && isReplaceable(node)) beginWhenFree(draft, node, dueRestart.cause);
    else if (node.replacingSinceMs !== undefined) draft.update(spec.path, { replacingSinceMs: undefined });
    return;
  }
  if (other.kind !== "starting" || spec.kind !== "process") return;
  const isRedefined = other.definition !== spec.definition;
  const overtakenBy =
    node.stop?.cause ?? dueRestart?.cause ?? (isRedefined && draft.outside("its change was undone"));
  if (overtakenBy) stopOther(draft, spec.path, other, overtakenBy, null);
  else if (other.readyAtMs !== null && other.deadlineMs === null) takeOver(draft, node, other);
}

/** Whether something that starts before the node, or that it depends on, has yet to get its own new run. */
function awaitsEarlier(draft: Draft, node: Node): boolean {
  const earlier = [node, ...ancestorsOf(draft, node)].flatMap(({ spec, parent }) => {
    const group = parent === null ? undefined : draft.get(parent);
    const siblings = group && !startsSideBySide(group) ? group.children : [];
    return [...spec.dependsOn, ...siblings.slice(0, Math.max(siblings.indexOf(spec.path), 0))];
  });
  return earlier
    .flatMap((path) => draft.nodes.get(path) ?? [])
    .flatMap((each) => subtreeOf(draft, each))
    .some((each) => (each.other ? each.other.kind === "starting" : isBeingReplaced(each)));
}

function beginWhenFree(draft: Draft, node: Node, cause: Cause): void {
  const { spec } = node;
  if (spec.kind !== "process" || ancestorsOf(draft, node).some(({ phase, stop }) => stop || !isUp(phase)))
    return;
  const { path, definition, readyTimeoutMs } = spec;
  const blocker = blockerOfReplacement(draft, node);
  if (blocker) {
    const isLasting = blocker.kind === "survivor" || isStuck(draft, blocker.path, retriesIn(draft));
    if (isLasting) deferRestart(draft, node, blocker);
  }
  if (blocker || awaitsEarlier(draft, node)) {
    if (node.replacingSinceMs === undefined) draft.update(path, { replacingSinceMs: draft.nowMs });
    return;
  }
  const run = draft.nextRun++;
  const deadlineMs = readyTimeoutMs === null ? null : draft.nowMs + readyTimeoutMs;
  draft.update(path, {
    other: {
      kind: "starting",
      run,
      definition,
      startedAtMs: draft.nowMs,
      readyAtMs: null,
      deadlineMs,
      cause,
    },
    replacingSinceMs: draft.nowMs,
    starts: node.starts + 1,
    dueRestart: undefined,
    keeps: undefined,
    failedReplacement: undefined,
  });
  draft.note({ kind: "started", path, run, cause, again: true, replaces: node.lastRun });
  draft.emit({ type: "spawn", path, run });
}

function stayingRunOf({ phase, stop }: Node): number | undefined {
  return isUp(phase) && !stop ? phase.run : undefined;
}

function stopOther(
  draft: Draft,
  path: string,
  { run, definition, startedAtMs, readyAtMs }: LiveRun,
  cause: Cause,
  failure: Failure | null,
): void {
  draft.update(path, {
    other: { kind: "stopping", run, definition, startedAtMs, readyAtMs, cause, failure },
    replacingSinceMs: draft.nowMs,
  });
  draft.note({ kind: "stopping", path, run, cause, stays: stayingRunOf(draft.get(path)) });
  draft.emit({ type: "stop", path, run });
}

/** Makes the new run the current one, ready or not. The caller says what becomes of the old run. */
function promote(draft: Draft, node: Node, next: NewRun): void {
  const { spec, phase, ageMs } = node;
  if (phase.kind !== "running") return;
  const { kind: _, cause, deadlineMs, isPreparing, extensionMs, ...live } = next;
  const isReady = live.readyAtMs !== null;
  draft.update(spec.path, {
    phase: isReady
      ? { kind: "running", ...live }
      : { kind: "starting", ...live, deadlineMs, isPreparing, extensionMs },
    other: undefined,
    lastRun: live.run,
    cause,
    trial: false,
    cleanMs: undefined,
    ageMs: ageMs + draft.nowMs - (phase.readyAtMs ?? draft.nowMs),
    // If it never gets ready, the definition that worked is the one to go back to.
    keeps: isReady || phase.definition === live.definition ? undefined : phase.definition,
  });
  if (isReady) draft.note({ kind: "ready", path: spec.path, run: live.run, replaces: phase.run });
}

function takeOver(draft: Draft, node: Node, next: NewRun): void {
  if (node.phase.kind !== "running") return;
  promote(draft, node, next);
  stopOther(draft, node.spec.path, node.phase, next.cause, null);
}

/** The old run stays, and so does its definition, for any later start that no operator asks for. */
function fail(draft: Draft, node: Node, next: NewRun, fault: Fault): Failure {
  const { spec, phase } = node;
  const failure = { path: spec.path, run: next.run, wallMs: draft.wallMs, fault, neverReady: true };
  if (spec.kind !== "process" || next.definition !== spec.definition || !isUp(phase)) return failure;
  draft.update(spec.path, {
    failedReplacement: { failure, sinceMs: draft.nowMs },
    keeps: phase.definition === spec.definition ? undefined : phase.definition,
  });
  haltRolls(draft, failure);
  return failure;
}

function failAndStop(draft: Draft, node: Node, next: NewRun, fault: Fault): void {
  const failure = fail(draft, node, next, fault);
  stopOther(draft, node.spec.path, next, { kind: "failure", failure }, failure);
}

function endOther(draft: Draft, node: Node, other: OtherRun, exit: Exit | null, fault: Fault): void {
  const { path } = node.spec;
  const { run, cause } = other;
  const failure = other.kind === "starting" ? fail(draft, node, other, fault) : other.failure;
  const stays = stayingRunOf(node);
  draft.update(path, { other: undefined, replacingSinceMs: undefined });
  draft.note(
    failure
      ? { kind: "failed", path, run, failure, exit, stays }
      : { kind: "stopped", path, run, cause, exit, stays },
  );
}

/** News of the run that is not the current one. Its failure costs no budget, and restarts no sibling. */
export function onOtherRunEvent(draft: Draft, node: Node, other: OtherRun, event: RunEvent): void {
  const { spec } = node;
  const { path } = spec;
  if (event.type === "ended") {
    endOther(draft, node, other, event.exit, { kind: "exit", exit: event.exit });
  } else if (event.type === "spawn_failed") {
    endOther(draft, node, other, null, { kind: "cannot_start", problem: event.problem });
  } else if (other.kind === "stopping") {
    if (event.type === "lost")
      endOther(draft, node, other, null, { kind: "exit", exit: { kind: "unknown" } });
  } else if (event.type === "lost") {
    const dueRestart = node.dueRestart ?? { cause: other.cause, ordered: false, deferred: false };
    draft.update(path, { other: undefined, dueRestart });
  } else if (event.type === "preparing" || event.type === "prepared" || event.type === "extended") {
    if (other.readyAtMs === null && spec.kind === "process")
      draft.update(path, { other: retimed(other, event, spec.readyTimeoutMs, draft.nowMs) });
  } else if (event.type === "faulted") {
    failAndStop(draft, node, other, event.fault);
  } else if (event.type === "ready" && other.readyAtMs === null) {
    const isUnproven = spec.kind === "process" && (spec.readyAtSpawn || spec.readyAtListen);
    const deadlineMs = isUnproven ? draft.nowMs + WATCH_MS : null;
    draft.update(path, { other: { ...other, readyAtMs: draft.nowMs, deadlineMs, isPreparing: undefined } });
  }
}

/**
 * News of the current run while its replacement starts. If it fails now, its restart is already under way, so the new
 * run takes its place at once, and the failure costs no budget.
 */
export function onOldRunEvent(draft: Draft, node: Node, next: NewRun, event: RunEvent): void {
  const { spec, phase } = node;
  const { path, run } = event;
  if (phase.kind !== "running" || !["faulted", "ended", "lost"].includes(event.type)) return;
  promote(draft, node, next);
  const failureOf = (fault: Fault): Failure => ({ path, run, wallMs: draft.wallMs, fault });
  if (event.type === "faulted") {
    const failure = failureOf(event.fault);
    stopOther(draft, spec.path, phase, { kind: "failure", failure }, failure);
  } else if (event.type === "ended") {
    const { exit } = event;
    if (exit.kind === "code" && exit.code === 0) draft.note({ kind: "exited", path, run, exit });
    else draft.note({ kind: "failed", path, run, failure: failureOf({ kind: "exit", exit }), exit });
  }
}

/** The deadline of a new run: that of its readiness, or else the end of the time for which it must stay up. */
export function otherDeadlineOf({ other }: Node): number | null {
  return other?.kind === "starting" ? other.deadlineMs : null;
}

export function expireOther(draft: Draft, node: Node): void {
  const { other, spec } = node;
  if (other?.kind !== "starting" || other.deadlineMs === null || other.deadlineMs > draft.nowMs) return;
  if (other.readyAtMs !== null) {
    draft.update(spec.path, { other: { ...other, deadlineMs: null } });
    return;
  }
  const timeoutMs = allowedMsOf(other, spec.kind === "process" ? spec.readyTimeoutMs : null);
  failAndStop(draft, node, other, { kind: "not_ready", timeoutMs });
}

/** As for the current run: the stop is emitted again, and the readiness timeout gets its full time again. */
export function recoverOther(draft: Draft, node: Node): void {
  const { other, spec } = node;
  if (other?.kind === "stopping") draft.emit({ type: "stop", path: spec.path, run: other.run });
  else if (other?.readyAtMs === null && spec.kind === "process")
    draft.update(spec.path, {
      other: retimed(other, { type: "recovered" }, spec.readyTimeoutMs, draft.nowMs),
    });
}
