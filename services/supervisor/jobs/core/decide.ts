// What the passing of time, and a ping, mean for a job.
import { formatDuration } from "../../../../lib/config/units.ts";
import type { Moment } from "../../tree/model.ts";
import { type Timetable, turn } from "./calendar.ts";
import { andThen, type Change, type Ending, isoTime, type JobState, type Rules, unchanged } from "./model.ts";
import { afterSkip, closeRun, noteEntry, openRun, placeRun, raise } from "./runs.ts";

/** How far ahead of ours another machine's clock may be. */
const EARLY_MS = 30_000;

const UNHEARD: Ending = { outcome: "unknown", detail: "may have pinged while Heartwood could not hear it" };

/** The latest unbroken period in which a ping would have reached us. */
export interface PingCoverage {
  readonly sinceWallMs: number;
  /** These two are on the steady clock. */
  readonly sinceMs: number;
  readonly untilMs: number;
}

export type Ping = "start" | "success" | "fail";

function owe(state: JobState, { graceMs }: Rules, dueWallMs: number, { nowMs }: Moment): JobState {
  if (graceMs === null) return state;
  return {
    ...state,
    owedSinceWallMs: state.owedSinceWallMs ?? dueWallMs,
    grace: state.grace ?? { dueWallMs, untilMs: nowMs + graceMs },
  };
}

function judgeGrace(state: JobState, knownUntilMs: number, wallMs: number): Change {
  if (!state.grace || state.grace.untilMs > knownUntilMs) return unchanged(state);
  const { dueWallMs } = state.grace;
  const detail = `was due at ${isoTime(dueWallMs)}, and no run ended within its grace`;
  return noteEntry({ ...state, grace: null }, dueWallMs, { outcome: "overdue", detail }, wallMs);
}

export function describeTimeout(timeoutMs: number | null): string {
  return `ran past its timeout${timeoutMs === null ? "" : ` of ${formatDuration(timeoutMs)}`}`;
}

/** For a job with a command or a task. A new open run is one to start. */
export function onSchedule(before: JobState, rules: Rules, timetable: Timetable, moment: Moment): Change {
  const { nowMs, wallMs } = moment;
  const { calendar, missed, ...turned } = turn(before.calendar, timetable, wallMs, rules.catchUpMs);
  const dueMs = before.isDueAtStart ? wallMs : turned.dueMs;
  let change = judgeGrace(calendar === before.calendar ? before : { ...before, calendar }, nowMs, wallMs);
  if (missed) {
    const [first, last] = missed.map(isoTime);
    const which = first === last ? `its run at ${first}` : `its runs from ${first} to ${last}`;
    const ending: Ending = { outcome: "missed", detail: `missed ${which}` };
    // A run that starts now makes up for those before it.
    change = andThen(change, (state) =>
      noteEntry(dueMs === null ? raise(state, "job_missed", ending) : state, missed[0], ending, wallMs),
    );
  }
  if (dueMs === null) return change;
  return andThen(change, (current) => {
    const state = owe({ ...current, isDueAtStart: false }, rules, dueMs, moment);
    const place = placeRun(state, rules);
    if (!place) {
      const detail = `skipped its run at ${isoTime(dueMs)}, because an earlier one had not ended`;
      return noteEntry(afterSkip(state, rules), dueMs, { outcome: "skipped", detail }, wallMs);
    }
    const started = openRun(state, { ...place, dueWallMs: dueMs, requestId: "" }, moment);
    return unchanged({ ...started, latenessMs: wallMs - dueMs });
  });
}

/**
 * For a job that rests or is at a spending limit: its due times pass unrecorded. Its troubles stay, and so does what
 * it owed before.
 */
export function onRest(state: JobState, timetable: Timetable, wallMs: number): JobState {
  const { cursorMs } = turn(state.calendar, timetable, wallMs, 0).calendar;
  if (cursorMs === state.calendar.cursorMs && !state.isDueAtStart) return state;
  return { ...state, calendar: { ...state.calendar, cursorMs }, isDueAtStart: false };
}

/** For a job that is stopped or disabled: its due times pass unrecorded, nothing is owed, and nothing is wrong. */
export function onHold(before: JobState, timetable: Timetable, wallMs: number): JobState {
  const state = onRest(before, timetable, wallMs);
  const isAwaited = state.owedSinceWallMs !== null || state.unheardUntilMs !== undefined;
  if (!isAwaited && state.troubles.length === 0) return state;
  const troubles = state.troubles.length === 0 ? state.troubles : [];
  return { ...state, owedSinceWallMs: null, grace: null, unheardUntilMs: undefined, troubles };
}

/**
 * Records as unknown what a ping may have told while we could not hear it. A ping is sent only once, so its absence
 * no longer shows that the job is overdue or has timed out.
 */
function forgive(state: JobState, coverage: PingCoverage, rules: Rules, moment: Moment): Change {
  const unheard = (untilMs: number): JobState => ({
    ...state,
    unheardUntilMs: state.unheardUntilMs ?? untilMs,
  });
  const [run] = state.open;
  // A run with no timeout stays open, since waiting for its end cannot raise a false alarm.
  if (run && run.startedAtMs < coverage.sinceMs && rules.timeoutMs !== null)
    return closeRun(unheard(run.startedAtMs + rules.timeoutMs), run, UNHEARD, moment);
  const { grace } = state;
  if (!grace || grace.dueWallMs >= coverage.sinceWallMs) return unchanged(state);
  const forgiven = { ...unheard(grace.untilMs), grace: null, owedSinceWallMs: null };
  return noteEntry(forgiven, grace.dueWallMs, UNHEARD, moment.wallMs);
}

/** The job may still have been running when we could hear again, so it has its whole time to ping. */
function judgeUnheard(state: JobState, knownUntilMs: number): JobState {
  if (state.unheardUntilMs === undefined || state.unheardUntilMs > knownUntilMs) return state;
  const judged = { ...state, unheardUntilMs: undefined };
  // A job that is known to be in trouble has woken its owner already.
  const isTold = state.troubles.some(({ kind }) => kind !== "job_unknown");
  return isTold ? judged : raise(judged, "job_unknown", UNHEARD);
}

/** For a job that runs elsewhere. It is judged only up to the time at which we last knew that we could hear. */
export function onWatch(
  before: JobState,
  rules: Rules,
  timetable: Timetable,
  coverage: PingCoverage,
  moment: Moment,
): Change {
  const { calendar, dueMs } = turn(before.calendar, timetable, moment.wallMs, Number.POSITIVE_INFINITY);
  let current = calendar === before.calendar ? before : { ...before, calendar };
  if (dueMs !== null) {
    const { earlyWallMs } = current;
    const cameEarly = earlyWallMs !== null && dueMs - earlyWallMs <= Math.min(EARLY_MS, rules.graceMs ?? 0);
    current = { ...(cameEarly ? current : owe(current, rules, dueMs, moment)), earlyWallMs: null };
  }
  const timed = andThen(forgive(current, coverage, rules, moment), (state) => {
    const [run] = state.open;
    if (!run || rules.timeoutMs === null || coverage.untilMs - run.startedAtMs < rules.timeoutMs)
      return unchanged(state);
    return closeRun(state, run, { outcome: "timed_out", detail: describeTimeout(rules.timeoutMs) }, moment);
  });
  return andThen(timed, (state) =>
    judgeGrace(judgeUnheard(state, coverage.untilMs), coverage.untilMs, moment.wallMs),
  );
}

/** For a job that runs elsewhere, which has one open run at most. */
export function onPing(before: JobState, ping: Ping, moment: Moment, exitStatus = 0): Change {
  const { wallMs } = moment;
  const [run] = before.open;
  const { owedSinceWallMs, grace } = before;
  const dueWallMs = grace?.dueWallMs ?? owedSinceWallMs;
  if (ping === "start") {
    const ending: Ending = { outcome: "unknown", detail: "started again without having pinged its end" };
    const { state, past } = run ? closeRun(before, run, ending, moment) : unchanged(before);
    const facts = { slot: 0, dueWallMs, requestId: "" };
    return { state: openRun({ ...state, owedSinceWallMs, grace }, facts, moment), past };
  }
  const ending: Ending =
    ping === "success"
      ? { outcome: "succeeded", detail: "pinged its success" }
      : { outcome: "failed", detail: exitStatus ? `pinged its exit status, ${exitStatus}` : "pinged /fail" };
  const state: JobState = {
    ...before,
    owedSinceWallMs: null,
    grace: null,
    unheardUntilMs: undefined,
    earlyWallMs: dueWallMs === null ? wallMs : null,
    latenessMs: dueWallMs === null ? 0 : Math.max(wallMs - dueWallMs, 0),
  };
  return run ? closeRun(state, run, ending, moment) : noteEntry(state, dueWallMs, ending, wallMs);
}
