// The moves that take one node, process or supervisor, between down and live.

import type { Draft } from "./draft.ts";
import {
  type Cause,
  type Exit,
  type Failure,
  isLive,
  isUp,
  type Node,
  ROOT,
  type StopRequest,
} from "./model.ts";
import { streaksAfterRun } from "./streaks.ts";

/** Whether `status` and the journal show it. Replica sets and Heartwood's own groups are only plumbing. */
export function isNamed({ spec, parent }: Node): boolean {
  if (spec.kind === "process") return true;
  return parent !== null && spec.strategy !== "replicas" && spec.strategy !== "side_by_side";
}

/** A supervisor's cause, as its children inherit it. */
function inherited(group: Node, cause: Cause): Cause {
  const passesThrough = cause.kind === "outside" || cause.kind === "ancestor";
  return passesThrough || !isNamed(group)
    ? cause
    : { kind: "ancestor", path: group.spec.path, because: cause };
}

export function begin(draft: Draft, path: string): void {
  const node = draft.get(path);
  const { spec } = node;
  const run = draft.nextRun++;
  const timeoutMs = spec.kind === "process" ? spec.readyTimeoutMs : null;
  draft.update(path, {
    phase: {
      kind: "starting",
      run,
      definition: spec.kind === "process" ? (node.keeps ?? spec.definition) : "",
      startedAtMs: draft.nowMs,
      readyAtMs: null,
      deadlineMs: timeoutMs === null ? null : draft.nowMs + timeoutMs,
    },
    starts: node.starts + 1,
    lastRun: run,
    restartsAtMs: [],
    dueRestart: undefined,
    mustStopFirst: undefined,
    attempted: node.attempted || spec.kind === "group",
  });
  const again = node.starts > 0;
  if (isNamed(node) && (again || path !== ROOT))
    draft.note({ kind: "started", path, run, cause: node.cause, again });
  if (spec.kind === "process") draft.emit({ type: "spawn", path, run });
  // A fresh supervisor starts all its children afresh, temporary ones too. Backoff and parking stand.
  for (const child of node.children) {
    const { phase, cause, trial } = draft.get(child);
    const fresh = phase.kind === "done" || (phase.kind === "idle" && !trial);
    draft.update(child, {
      attempted: false,
      phase: fresh ? { kind: "idle" } : phase,
      cause: fresh ? inherited(node, node.cause) : cause,
    });
  }
}

export function becomeReady(draft: Draft, path: string): void {
  const node = draft.get(path);
  if (node.phase.kind !== "starting") return;
  const { run, definition, startedAtMs } = node.phase;
  draft.update(path, {
    phase: { kind: "running", run, definition, startedAtMs, readyAtMs: draft.nowMs },
    attempted: true,
  });
  if (node.spec.kind !== "process") return;
  draft.note({ kind: "ready", path, run });
  if (definition === node.spec.definition && (node.keeps !== undefined || node.failedReplacement))
    draft.update(path, { keeps: undefined, failedReplacement: undefined });
}

/** Asks for a node to be down, and to start afresh afterwards unless the request is final or it is held. */
export function requestStop(draft: Draft, path: string, request: StopRequest): void {
  const { phase, stop, trial } = draft.get(path);
  if (isLive(phase)) {
    draft.update(path, { stop: { ...request, ordered: request.ordered || stop?.ordered === true } });
  } else if (phase.kind === "deciding") {
    draft.update(path, { phase: { ...phase, covered: true } });
  } else if (phase.kind === "done" && !request.final && !trial) {
    draft.update(path, { phase: { kind: "idle" }, cause: request.cause });
  }
}

/** Begins to stop a node that is up: because it has failed, or else because of its stop request. */
export function beginStop(draft: Draft, path: string, failure: Failure | null): void {
  const node = draft.get(path);
  const cause: Cause | undefined = failure ? { kind: "failure", failure } : node.stop?.cause;
  if (!isUp(node.phase) || !cause) return;
  const { run, definition, startedAtMs, readyAtMs } = node.phase;
  draft.update(path, {
    phase: { kind: "stopping", run, definition, startedAtMs, readyAtMs, failure },
    attempted: node.attempted || failure !== null,
  });
  if (isNamed(node) && (failure || path !== ROOT)) draft.note({ kind: "stopping", path, run, cause });
  if (node.spec.kind === "process") draft.emit({ type: "stop", path, run });
  for (const child of node.children) {
    requestStop(draft, child, { cause: inherited(node, cause), ordered: true, final: false });
  }
}

/** Whether its run took over before it was ready, because the old run failed, and has another definition to go back to. */
export function isEarlyReplacement({ spec, phase, keeps }: Node): boolean {
  return (
    keeps !== undefined && spec.kind === "process" && isLive(phase) && phase.definition === spec.definition
  );
}

/** A process that has said that it is stopping owes no more heartbeats, and has not failed so far. */
export function stopsByItself(draft: Draft, path: string): void {
  const { phase } = draft.get(path);
  if (phase.kind !== "running") return;
  draft.update(path, { phase: { ...phase, kind: "stopping", failure: null } });
  draft.note({ kind: "notice", path, run: phase.run, text: "has said that it is stopping" });
}

/** How long its run has been ready. The time that a stop command or a hook takes after its exit does not count. */
export function readyForMsOf({ nowMs }: Draft, { phase, sinceMs = nowMs }: Node): number {
  if (!isLive(phase) || phase.readyAtMs === null) return 0;
  const hasExited = phase.kind === "stopping" && phase.failure?.fault.kind === "exit";
  return (hasExited ? sinceMs : nowMs) - phase.readyAtMs;
}

/** Marks a live node's run as over, and adds its time spent ready to the node's age. The caller sets the next phase. */
export function endRun(draft: Draft, path: string): void {
  const node = draft.get(path);
  // Only a failure of the new definition is a reason to go back to the old one.
  if (isEarlyReplacement(node) && !node.failedReplacement) draft.update(path, { keeps: undefined });
  draft.update(path, {
    phase: { kind: "idle" },
    stop: null,
    ageMs: node.ageMs + readyForMsOf(draft, node),
    ...streaksAfterRun(node, draft),
  });
}

/** Ends a run that had a stop request, even if it ended by itself before the stop began. */
export function finishStop(draft: Draft, path: string, request: StopRequest): void {
  endRun(draft, path);
  const { cause, final } = request;
  // One that is held is shown as stopped, whatever else wanted it down.
  draft.update(
    path,
    final && !draft.get(path).held && !draft.get(path).rests
      ? { phase: { kind: "done", ok: false, cause } }
      : { cause },
  );
}

export function noteStopped(draft: Draft, node: Node, cause: Cause, exit: Exit | null): void {
  const { path } = node.spec;
  if (isNamed(node) && path !== ROOT) draft.note({ kind: "stopped", path, run: node.lastRun, cause, exit });
}

/** Gives a node that is down a clean slate: no backoff, no parking and no history. */
export function revive(draft: Draft, path: string, cause: Cause): void {
  if (isLive(draft.get(path).phase)) return;
  draft.update(path, {
    phase: { kind: "idle" },
    cause,
    trial: false,
    attempted: false,
    historyFrom: draft.nextRun,
  });
}
