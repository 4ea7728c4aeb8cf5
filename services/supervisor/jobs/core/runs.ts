// How runs begin and end, and what that does to a job's troubles.

import type { Moment } from "../../tree/model.ts";
import { signatureOf } from "../../tree/signature.ts";
import {
  type Change,
  type Ending,
  isoTime,
  type JobState,
  MAX_OVERLAP,
  type OpenRun,
  type Rules,
  type Trouble,
} from "./model.ts";

/** A slow run may outlast a due time or two. One that outlasts this many may have hung. */
export const HUNG_SKIPS = 3;

const TROUBLE_AFTER: Readonly<Partial<Record<Ending["outcome"], Trouble["kind"]>>> = {
  failed: "job_failed",
  timed_out: "job_failed",
  overdue: "job_overdue",
};

function troublesAfter(troubles: JobState["troubles"], ending: Ending): JobState["troubles"] {
  if (ending.outcome === "succeeded" && troubles.length > 0) return [];
  const kind = TROUBLE_AFTER[ending.outcome];
  return kind ? withTrouble(troubles, kind, ending) : troubles;
}

function withTrouble(
  troubles: JobState["troubles"],
  kind: Trouble["kind"],
  ending: Ending,
): JobState["troubles"] {
  const count = (troubles.find((trouble) => trouble.kind === kind)?.count ?? 0) + 1;
  const { outcome, detail, exit, lastLines = [] } = ending;
  const signature = signatureOf(outcome, outcome === "failed" ? exit : null, lastLines);
  return [
    ...troubles.filter((other) => other.kind !== kind),
    { kind, count, cause: detail, lastLines, signature },
  ];
}

/** For the endings that are a trouble only in some cases, which the caller knows. */
export function raise(state: JobState, kind: Trouble["kind"], ending: Ending): JobState {
  return { ...state, troubles: withTrouble(state.troubles, kind, ending) };
}

/** Counts a skipped due time. With a `timeout` or a `grace`, it is those that say when a run has taken too long. */
export function afterSkip(state: JobState, { timeoutMs, graceMs }: Rules): JobState {
  const skips = (state.skips ?? 0) + 1;
  if (skips < HUNG_SKIPS || timeoutMs !== null || graceMs !== null) return { ...state, skips };
  const since = isoTime(state.open[0]?.startWallMs ?? 0);
  const cause = `has skipped ${skips} due times in a row, because its run that began at ${since} had not ended`;
  const hung: Trouble = { kind: "job_hung", count: skips, cause, lastLines: [] };
  return { ...state, skips, troubles: [...state.troubles.filter(({ kind }) => kind !== "job_hung"), hung] };
}

/** The lowest slot in which another run may start, if the overlap rule allows one. */
function freeSlot({ open }: JobState, { overlap }: Rules): number | undefined {
  if (open.length >= (overlap === "allow" ? MAX_OVERLAP : 1)) return undefined;
  let slot = 1;
  while (open.some((run) => run.slot === slot)) slot += 1;
  return slot;
}

/** Where a new run of ours goes, if the overlap rule allows one. A submit has no process, and so takes no slot. */
export function placeRun(state: JobState, rules: Rules): Pick<OpenRun, "slot" | "task"> | undefined {
  const slot = freeSlot(state, rules);
  if (slot === undefined) return undefined;
  return rules.task ? { slot: 0, task: rules.task } : { slot };
}

/** The same for every submit of one due time, whichever supervisor or host makes it. */
export function taskKeyOf(job: string, { dueWallMs, startWallMs, number }: OpenRun): string {
  return `job:${job}:${dueWallMs === null ? `${isoTime(startWallMs ?? 0)}:${number}` : isoTime(dueWallMs)}`;
}

export function openRun(
  state: JobState,
  facts: Pick<OpenRun, "slot" | "dueWallMs" | "requestId" | "task">,
  { nowMs, wallMs }: Moment,
): JobState {
  const run: OpenRun = {
    ...facts,
    number: state.nextNumber,
    run: 0,
    startWallMs: wallMs,
    startedAtMs: nowMs,
    timedOut: false,
    saidFailed: false,
  };
  return { ...state, nextNumber: state.nextNumber + 1, open: [...state.open, run] };
}

export function amendRun(state: JobState, { number }: OpenRun, news: Partial<OpenRun>): JobState {
  return { ...state, open: state.open.map((run) => (run.number === number ? { ...run, ...news } : run)) };
}

/**
 * Ends a run. Whatever its outcome, the grace period ends too, so that a failed run is not also reported as overdue.
 */
export function closeRun(state: JobState, ended: OpenRun, ending: Ending, { nowMs, wallMs }: Moment): Change {
  const { number, run, requestId, dueWallMs, startWallMs } = ended;
  // A run elsewhere may yet ping, so `onWatch` judges that.
  const isUnknown = ending.outcome === "unknown" && ended.slot > 0;
  const times = {
    dueWallMs,
    startWallMs,
    endWallMs: wallMs,
    durationMs: Math.max(nowMs - ended.startedAtMs, 0),
  };
  return {
    state: {
      ...state,
      open: state.open.filter((other) => other.number !== number),
      owedSinceWallMs: null,
      grace: null,
      skips: 0,
      troubles: isUnknown
        ? withTrouble(state.troubles, "job_unknown", ending)
        : troublesAfter(state.troubles, ending),
    },
    past: [{ number, run, requestId, ...times, ...ending, count: 1 }],
  };
}

/** Adds an entry to the history for something that had no open run, such as a skipped due time or a lone ping. */
export function noteEntry(state: JobState, dueWallMs: number | null, ending: Ending, wallMs: number): Change {
  const times = { dueWallMs, startWallMs: null, endWallMs: wallMs, durationMs: null };
  return {
    state: { ...state, nextNumber: state.nextNumber + 1, troubles: troublesAfter(state.troubles, ending) },
    past: [{ number: state.nextNumber, run: 0, requestId: "", ...times, ...ending, count: 1 }],
  };
}
