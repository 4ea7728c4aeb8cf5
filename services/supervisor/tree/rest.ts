// Rests: a node is kept down for a time, or until whoever asked releases it, and that is no failure.

import { formatDuration } from "../../../lib/config/units.ts";
import type { Draft } from "./draft.ts";
import { requestStop, revive } from "./lifecycle.ts";
import {
  ancestorsOf,
  type Cause,
  type Exit,
  type Failure,
  isLive,
  isResting,
  isUp,
  type Moment,
  type Node,
  type Rest,
  type RestEvent,
  subtreeOf,
} from "./model.ts";
import { restartAlone } from "./restarts.ts";
import { ageOf, recentSelfRestarts, SELF_RESTARTS, selfRestartDelayMs } from "./streaks.ts";

/** The clocks may drift this far apart before the end of a rest is worked out again. */
const DRIFT_MS = 1000;

function restCause(draft: Draft, what: string, token?: string): Cause {
  return { kind: "outside", what, wallMs: draft.wallMs, as: "rest", ...(token && { token }) };
}

function setRests(draft: Draft, path: string, rests: readonly Rest[]): void {
  draft.update(path, { rests: rests.length > 0 ? rests : undefined });
}

/** A node has one timed rest at most, and one other for each holder. A new one takes the place of its like. */
function addRest(draft: Draft, path: string, rest: Rest): void {
  const others = (draft.get(path).rests ?? []).filter(({ by, end }) => (rest.end ? !end : by !== rest.by));
  setRests(draft, path, [...others, rest]);
  const node = draft.get(path);
  if (isResting(node) && isLive(node.phase) && !node.held && !node.leaving)
    requestStop(draft, path, { cause: rest.cause, ordered: false, final: false });
}

function noteRest(draft: Draft, path: string, text: string): void {
  draft.note({ kind: "notice", path, run: 0, text, state: "resting" });
}

/** Begins a timed rest. `what` completes "because …". */
function restFor(
  draft: Draft,
  path: string,
  { by, forMs, what, token }: { by: "hand" | "itself"; forMs: number; what: string; token?: string },
): void {
  const end = { atMs: draft.nowMs + forMs, wallMs: draft.wallMs + forMs };
  addRest(draft, path, { by, cause: restCause(draft, what, token), reason: what, end });
  noteRest(draft, path, `rests for ${formatDuration(forMs)} because ${what}`);
}

/** Ends the node's rests that `isOver` picks. It starts again unless something else keeps it down. */
function endRests(draft: Draft, path: string, isOver: (rest: Rest) => boolean, cause: Cause): void {
  const { rests = [], phase, stop } = draft.get(path);
  if (!rests.some(isOver)) return;
  const left = rests.filter((rest) => !isOver(rest));
  setRests(draft, path, left);
  if (left.length > 0) return;
  // The phase is written again so that any wait for another child is timed from now.
  if (phase.kind === "idle") draft.update(path, { cause, phase });
  else if (stop?.cause.kind === "outside" && stop.cause.as === "rest") draft.update(path, { cause });
}

function isTimed({ end }: Rest): boolean {
  return end !== null;
}

/** Ends the timed rests at and under a path, as a command that names it does. */
export function endTimedRests(draft: Draft, path: string, cause: Cause): void {
  for (const { spec } of subtreeOf(draft, draft.get(path))) endRests(draft, spec.path, isTimed, cause);
}

/** Ends the timed rests above a path. Each passes to the supervisor's other children, so they rest on. */
export function passRestsDown(draft: Draft, path: string, cause: Cause): void {
  for (const { spec } of ancestorsOf(draft, draft.get(path)).reverse()) {
    const { rests, children } = draft.get(spec.path);
    const rest = rests?.find(isTimed);
    if (!rest) continue;
    for (const child of children) if (!draft.get(child).rests?.some(isTimed)) addRest(draft, child, rest);
    endRests(draft, spec.path, isTimed, cause);
  }
}

/** A child's own rest never takes the place of what a person has asked for. */
function mayRestItself({ held, leaving, rests }: Node): boolean {
  return !held && !leaving && !rests?.some(({ by }) => by === "hand");
}

function ownRestCause({ rests }: Node): Cause | undefined {
  return rests?.find(({ by }) => by === "itself")?.cause;
}

/** The rest that `rest.exit_codes` calls for at this exit, unless it has asked for one already. */
function restDueAt(node: Node, exit: Exit): { forMs: number; what: string } | undefined {
  const rule = node.spec.kind === "process" ? node.spec.rest : undefined;
  return !ownRestCause(node) &&
    exit.kind === "code" &&
    rule?.exitCodes.includes(exit.code) &&
    mayRestItself(node)
    ? { forMs: rule.forMs, what: `it exited with code ${exit.code}` }
    : undefined;
}

/**
 * Call it when a run has ended by itself. If that end is the start of a rest, because of its exit code or of what the
 * run did just before, this returns the rest's cause.
 */
export function restAtExit(draft: Draft, path: string, exit: Exit): Cause | undefined {
  const due = restDueAt(draft.get(path), exit);
  if (due) restFor(draft, path, { by: "itself", ...due });
  return ownRestCause(draft.get(path));
}

/** What `restAtExit` will return for a run that has exited, and whose hook has yet to end. */
export function restAfter(node: Node, { fault, wallMs }: Failure): Cause | undefined {
  if (fault.kind !== "exit") return undefined;
  const due = restDueAt(node, fault.exit);
  return due ? { kind: "outside", what: due.what, wallMs, as: "rest" } : ownRestCause(node);
}

/** It touches no sibling and no budget. In a loop, each next run waits twice as long. */
function restartItself(draft: Draft, node: Node): void {
  const { path } = node.spec;
  const cause: Cause = {
    kind: "outside",
    what: "it asked to be restarted",
    wallMs: draft.wallMs,
    as: "self_restart",
  };
  const latest = { run: node.lastRun, ageMs: ageOf(node, draft.nowMs) };
  const selfRestarts = [...recentSelfRestarts(node, draft.nowMs), latest].slice(-SELF_RESTARTS.kept);
  draft.update(path, { selfRestarts });
  const delayMs = selfRestartDelayMs(selfRestarts.length);
  if (delayMs === 0) {
    restartAlone(draft, path, cause);
    return;
  }
  const reason = "it keeps restarting itself";
  const end = { atMs: draft.nowMs + delayMs, wallMs: draft.wallMs + delayMs };
  addRest(draft, path, { by: "loop", cause, reason, end });
  noteRest(draft, path, `rests for ${formatDuration(delayMs)} because ${reason}`);
}

export function onRestEvent(draft: Draft, node: Node, event: RestEvent): void {
  const { path } = event;
  switch (event.type) {
    case "stop_for": {
      const { forMs, what, token } = event;
      // It takes the place of a stop by hand, and like one it ends any backoff or parking.
      if (node.held?.by === "hand")
        draft.update(path, { held: node.spec.enabled ? null : { ...node.held, by: "config" } });
      for (const { spec, phase } of subtreeOf(draft, node))
        if (spec.path === path || phase.kind !== "done") revive(draft, spec.path, draft.outside(what, token));
      draft.update(path, { onlyRestedSinceWallMs: undefined });
      restFor(draft, path, { by: "hand", forMs, what, token });
      return;
    }
    case "rest": {
      const { by, reason } = event;
      const earlier = node.rests?.find((rest) => rest.by === by);
      addRest(draft, path, { by, cause: earlier?.cause ?? restCause(draft, reason), reason, end: null });
      if (!earlier) noteRest(draft, path, `rests because ${reason}`);
      return;
    }
    case "release":
      endRests(draft, path, ({ by }) => by === event.by, restCause(draft, event.what));
      return;
    case "own_rest": {
      const { run, forMs, hasAsked } = event;
      const isCurrent =
        run === node.lastRun ? isLive(node.phase) : node.other?.run === run && node.other.kind === "starting";
      // What it prints while it is being stopped for another reason is no request.
      const fault = node.phase.kind === "stopping" && run === node.lastRun && node.phase.failure?.fault;
      const isBeingStopped = node.stop || (fault && fault.kind !== "exit");
      if (!isCurrent || !mayRestItself(node) || (isBeingStopped && !hasAsked)) return;
      const what = hasAsked ? "it asked to rest" : "its output matched `rest.log`";
      restFor(draft, path, { by: "itself", forMs, what });
      return;
    }
    case "own_restart":
      if (event.run === node.lastRun && isUp(node.phase) && !node.stop) restartItself(draft, node);
      return;
    case "resume_rests":
      for (const rest of event.rests) addRest(draft, path, rest);
      expireRests(draft, draft.get(path));
      if (draft.get(path).rests) draft.update(path, { onlyRestedSinceWallMs: event.onlyRestedSinceWallMs });
      return;
  }
}

export function restDeadlineOf({ rests }: Node): number | undefined {
  return rests?.find(isTimed)?.end?.atMs;
}

/** Whether the wall clock has run ahead of the steady one, as it does while the machine sleeps. A tick mends that. */
export function hasDrifted({ end }: Rest, { nowMs, wallMs }: Moment): boolean {
  return end !== null && end.atMs - nowMs > end.wallMs - wallMs + DRIFT_MS;
}

/** A quota comes back in real time, so a rest is over as soon as either clock says so. */
export function expireRests(draft: Draft, { spec: { path }, rests }: Node): void {
  const rest = rests?.find(isTimed);
  if (!rests || !rest?.end) return;
  const { atMs, wallMs } = rest.end;
  if (atMs <= draft.nowMs || wallMs <= draft.wallMs) {
    endRests(draft, path, isTimed, rest.by === "loop" ? rest.cause : restCause(draft, "its rest was over"));
  } else if (hasDrifted(rest, draft)) {
    const end = { atMs: draft.nowMs + wallMs - draft.wallMs, wallMs };
    setRests(draft, path, rests.with(rests.indexOf(rest), { ...rest, end }));
  }
}
