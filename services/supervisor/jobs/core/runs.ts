// How runs begin and end, and what that does to a job's troubles.
import type { Moment } from "../../tree/model.ts";
import {
  type Change,
  type Ending,
  type JobState,
  MAX_OVERLAP,
  type OpenRun,
  type Rules,
  type Trouble,
} from "./model.ts";

const TROUBLE_AFTER: Readonly<Partial<Record<Ending["outcome"], Trouble["kind"]>>> = {
  failed: "job_failed",
  timed_out: "job_failed",
  overdue: "job_overdue",
};

function troublesAfter(troubles: JobState["troubles"], ending: Ending): JobState["troubles"] {
  if (ending.outcome === "succeeded" && troubles.length > 0) return [];
  const kind = TROUBLE_AFTER[ending.outcome];
  if (!kind) return troubles;
  const count = (troubles.find((trouble) => trouble.kind === kind)?.count ?? 0) + 1;
  const trouble = { kind, count, cause: ending.detail, lastLines: ending.lastLines ?? [] };
  return [...troubles.filter((other) => other.kind !== kind), trouble];
}

/** The lowest slot in which another run may start, if the overlap rule allows one. */
export function freeSlot({ open }: JobState, { overlap }: Rules): number | undefined {
  if (open.length >= (overlap === "allow" ? MAX_OVERLAP : 1)) return undefined;
  let slot = 1;
  while (open.some((run) => run.slot === slot)) slot += 1;
  return slot;
}

export function openRun(
  state: JobState,
  facts: Pick<OpenRun, "slot" | "dueWallMs" | "requestId">,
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

/** Any end stops the wait for one: a failure is its own trouble, and is not overdue as well. */
export function closeRun(state: JobState, ended: OpenRun, ending: Ending, { nowMs, wallMs }: Moment): Change {
  const { number, run, requestId, dueWallMs, startWallMs } = ended;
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
      troubles: troublesAfter(state.troubles, ending),
    },
    past: [{ number, run, requestId, ...times, ...ending, count: 1 }],
  };
}

/** Records something of which no start was seen. */
export function noteEntry(state: JobState, dueWallMs: number | null, ending: Ending, wallMs: number): Change {
  const times = { dueWallMs, startWallMs: null, endWallMs: wallMs, durationMs: null };
  return {
    state: { ...state, nextNumber: state.nextNumber + 1, troubles: troublesAfter(state.troubles, ending) },
    past: [{ number: state.nextNumber, run: 0, requestId: "", ...times, ...ending, count: 1 }],
  };
}
