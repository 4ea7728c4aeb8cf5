import type { JobConfig } from "../../../../lib/config/types.ts";
import type { Exit } from "../../tree/model.ts";
import type { Calendar } from "./calendar.ts";

/** With `overlap: allow`, a job that hangs must not fill the machine. */
export const MAX_OVERLAP = 16;

export type Rules = Pick<JobConfig, "command" | "catchUpMs" | "overlap" | "timeoutMs" | "graceMs">;

export type Outcome =
  "succeeded" | "failed" | "timed_out" | "stopped" | "unknown" | "skipped" | "missed" | "overdue";

interface RunFacts {
  /** Counts the job's entries, from 1. */
  readonly number: number;
  /** The tree's run id. 0 when no process of ours was started. */
  readonly run: number;
  readonly requestId: string;
  readonly dueWallMs: number | null;
  readonly startWallMs: number | null;
}

export interface OpenRun extends RunFacts {
  /** The N of jobs/NAME/run.N. 0 for a run elsewhere. */
  readonly slot: number;
  /** On the steady clock. */
  readonly startedAtMs: number;
  readonly timedOut: boolean;
  /** It has pinged /fail, which outranks its exit code. */
  readonly saidFailed: boolean;
}

export interface Ending {
  readonly outcome: Outcome;
  /** Follows the job's name. */
  readonly detail: string;
  readonly exit?: Exit;
  readonly lastLines?: readonly string[];
}

/** An entry of the history: a run that is over, or a due time that had none. */
export interface PastRun extends RunFacts, Ending {
  readonly endWallMs: number;
  readonly durationMs: number | null;
  /** Skips in a row share one entry. */
  readonly count: number;
}

export interface Trouble {
  readonly kind: "job_failed" | "job_overdue";
  readonly count: number;
  readonly cause: string;
  readonly lastLines: readonly string[];
}

export interface JobState {
  /** Stands for the schedule and its zone, and for whether we run the job. */
  readonly definition: string;
  readonly calendar: Calendar;
  readonly nextNumber: number;
  readonly open: readonly OpenRun[];
  /** The oldest due time that no run has ended for. */
  readonly owedSinceWallMs: number | null;
  /** The due time whose grace is running, and its end on the steady clock. */
  readonly grace: { readonly dueWallMs: number; readonly untilMs: number } | null;
  /** When a run elsewhere ended with nothing owed, as it does when that machine's clock is ahead. */
  readonly earlyWallMs: number | null;
  /** Of the last due time that was met. */
  readonly latenessMs: number;
  readonly troubles: readonly Trouble[];
}

/** A job's next state, and what is to be added to its history. */
export interface Change {
  readonly state: JobState;
  readonly past: readonly PastRun[];
}

export function newState(definition: string, wallMs: number): JobState {
  return {
    definition,
    calendar: { cursorMs: wallMs, spent: [] },
    nextNumber: 1,
    open: [],
    owedSinceWallMs: null,
    grace: null,
    earlyWallMs: null,
    latenessMs: 0,
    troubles: [],
  };
}

export function unchanged(state: JobState): Change {
  return { state, past: [] };
}

export function andThen(first: Change, next: (state: JobState) => Change): Change {
  const { state, past } = next(first.state);
  return { state, past: [...first.past, ...past] };
}

export function isoTime(wallMs: number): string {
  return new Date(wallMs).toISOString().replace(".000Z", "Z");
}
