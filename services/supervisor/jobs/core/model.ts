import type { JobConfig, JobTask } from "../../../../lib/config/types.ts";
import type { JobOutcome } from "../../state/core/entry.ts";
import type { Exit } from "../../tree/model.ts";
import type { Calendar } from "./calendar.ts";

/** With `overlap: allow`, a job that hangs must not fill the machine. */
export const MAX_OVERLAP = 16;

export type Rules = Pick<JobConfig, "command" | "catchUpMs" | "overlap" | "timeoutMs" | "graceMs"> &
  Partial<Pick<JobConfig, "task">>;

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
  /** The N of jobs/NAME/run.N. 0 for a run elsewhere, or one that submits a task. */
  readonly slot: number;
  /** What it submits. It is stored with the run, so that a reload cannot change a submit that has to be repeated. */
  readonly task?: JobTask;
  /** On the steady clock. */
  readonly startedAtMs: number;
  readonly timedOut: boolean;
  /** It has pinged /fail, which outranks its exit code. */
  readonly saidFailed: boolean;
}

export interface Ending {
  readonly outcome: JobOutcome;
  /** Follows the job's name. */
  readonly detail: string;
  readonly exit?: Exit;
  readonly lastLines?: readonly string[];
  /** The task that it submitted. */
  readonly taskId?: string;
}

/** An entry of the history: a run that is over, or a due time that had none. */
export interface PastRun extends RunFacts, Ending {
  readonly endWallMs: number;
  readonly durationMs: number | null;
  /** Skips in a row share one entry. */
  readonly count: number;
}

export interface Trouble {
  readonly kind: "job_failed" | "job_overdue" | "job_hung" | "job_missed" | "job_unknown";
  readonly count: number;
  readonly cause: string;
  readonly lastLines: readonly string[];
  /** Tells its cause from another. */
  readonly signature?: string;
}

export interface JobState {
  /** A digest of the schedule, its time zone, and whether the job has a command. */
  readonly definition: string;
  readonly calendar: Calendar;
  readonly nextNumber: number;
  readonly open: readonly OpenRun[];
  /** The oldest due time that no run has ended for. */
  readonly owedSinceWallMs: number | null;
  /** The due time whose grace is running, and its end on the steady clock. */
  readonly grace: { readonly dueWallMs: number; readonly untilMs: number } | null;
  /**
   * When a job that runs elsewhere pinged its end although nothing was due, as happens when its machine's clock is
   * ahead.
   */
  readonly earlyWallMs: number | null;
  /**
   * For a job that runs elsewhere, whose ping may have come while we could not hear it: until when, on the steady
   * clock, that ping may yet come.
   */
  readonly unheardUntilMs?: number;
  /** How late the job was for the last due time that it met. */
  readonly latenessMs: number;
  readonly troubles: readonly Trouble[];
  /** How many due times it has skipped since a run last ended. */
  readonly skips?: number;
  /** Its schedule is @reboot, and it has yet to run for this start. */
  readonly isDueAtStart?: boolean;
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
