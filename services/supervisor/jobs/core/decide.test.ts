import { expect, test } from "vitest";
import { timetableOf } from "../../../../lib/config/timetable.ts";
import { onHold, onPing, onSchedule, onWatch } from "./decide.ts";
import { isoTime, MAX_OVERLAP, newState } from "./model.ts";
import { closeRun } from "./runs.ts";

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;

/** One job under a fake clock. Its runs succeed at once, unless it `hangs`. */
class Rig {
  started = [];
  past = [];
  nowMs = 0;
  hangs = false;

  constructor(line, at, rules = {}, timezone = "UTC") {
    this.timetable = timetableOf(line, timezone);
    this.rules = {
      command: "x",
      catchUpMs: MINUTE,
      overlap: "skip",
      timeoutMs: null,
      graceMs: null,
      ...rules,
    };
    this.wallMs = Date.parse(at);
    this.state = newState("", this.wallMs);
    this.hearAfresh();
  }

  get outcomes() {
    return this.past.map(({ outcome }) => outcome);
  }

  hearAfresh() {
    this.since = { sinceMs: this.nowMs, sinceWallMs: this.wallMs };
  }

  apply({ state, past }) {
    this.state = JSON.parse(JSON.stringify(state));
    this.past.push(...past);
  }

  tick() {
    const { state, rules, timetable } = this;
    if (rules.command === null)
      return this.apply(onWatch(state, rules, timetable, { ...this.since, untilMs: this.nowMs }, this));
    this.apply(onSchedule(state, rules, timetable, this));
    for (const run of this.state.open.slice(state.open.length)) {
      this.started.push(isoTime(run.dueWallMs));
      if (!this.hangs) this.end(run, "succeeded");
    }
  }

  end(run, outcome) {
    this.apply(closeRun(this.state, run, { outcome, detail: "" }, this));
  }

  pass(totalMs, stepMs = MINUTE) {
    for (let passedMs = 0; passedMs < totalMs; passedMs += stepMs) {
      this.nowMs += stepMs;
      this.jump(stepMs);
    }
  }

  /** Moves the wall clock alone, as a step or an outage does. */
  jump(byMs) {
    this.wallMs += byMs;
    this.tick();
  }

  ping(ping) {
    this.apply(onPing(this.state, ping, this));
  }
}

test.each([
  ["2026-03-28T00:00Z", ["2026-03-28T01:30:00Z", "2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]],
  ["2026-10-24T00:00Z", ["2026-10-24T00:30:00Z", "2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"]],
])("02:30 in Paris runs once each day across the clock change after %s", (from, runs) => {
  const rig = new Rig("30 2 * * *", from, {}, "Europe/Paris");
  rig.pass(3 * DAY);
  expect(rig.started).toEqual(runs);
  expect(rig.outcomes).toEqual(["succeeded", "succeeded", "succeeded"]);
});

test("after the clock steps back a year the job goes on, and no due time runs twice", () => {
  const rig = new Rig("0 12 * * *", "2026-06-01T00:00Z");
  rig.pass(20 * DAY, DAY / 2);
  rig.jump(-365 * DAY);
  rig.pass(370 * DAY, DAY / 2);
  expect(rig.started.at(20)).toBe("2025-06-21T12:00:00Z");
  expect(rig.started.at(-1)).toBe("2026-06-25T12:00:00Z");
  expect(new Set(rig.started).size).toBe(370);
  expect(rig.started).toHaveLength(370);
  expect(rig.state.calendar.spent.length).toBeLessThanOrEqual(8);
});

test("a small step back does not repeat the run that has just been", () => {
  const rig = new Rig("0 * * * *", "2026-06-01T00:59Z");
  rig.pass(2 * MINUTE);
  rig.jump(-5 * MINUTE);
  rig.pass(70 * MINUTE);
  expect(rig.started).toEqual(["2026-06-01T01:00:00Z", "2026-06-01T02:00:00Z"]);
});

test("a clock that was a year fast does not silence the job once it is put right", () => {
  const rig = new Rig("* * * * * *", "2026-06-01T00:00Z");
  rig.pass(20_000, 1000);
  rig.jump(365 * DAY);
  expect(rig.past.at(-2).detail).toBe("missed its runs from 2026-06-01T00:00:21Z to 2027-06-01T00:00:19Z");
  rig.jump(-365 * DAY);
  rig.pass(20_000, 1000);
  expect(rig.started).toHaveLength(41);
  expect(rig.started.at(-1)).toBe("2026-06-01T00:00:40Z");
});

test.each([
  [MINUTE, ["succeeded"], []],
  [MINUTE + 1, ["missed"], ["job_missed"]],
  [120 * MINUTE, ["missed", "succeeded"], []],
  [125 * MINUTE, ["missed"], ["job_missed"]],
])("coming %i ms late to a due time gives %j, and the troubles %j", (lateMs, outcomes, troubles) => {
  const rig = new Rig("0 * * * *", "2026-06-01T00:59Z");
  rig.jump(MINUTE + lateMs);
  rig.tick();
  expect(rig.outcomes).toEqual(outcomes);
  expect(rig.state.troubles.map(({ kind }) => kind)).toEqual(troubles);
  rig.pass(60 * MINUTE);
  expect(rig.state.troubles).toEqual([]);
});

test("a run that catches up is no trouble while it lasts, but is one if its outcome is unknown", () => {
  const rig = new Rig("0 * * * *", "2026-06-01T00:59Z");
  rig.hangs = true;
  rig.jump(121 * MINUTE);
  expect([rig.outcomes, rig.state.troubles]).toEqual([["missed"], []]);
  rig.end(rig.state.open[0], "unknown");
  expect(rig.state.troubles).toMatchObject([{ kind: "job_unknown", count: 1 }]);
});

test.each([
  ["skip", 1],
  ["allow", MAX_OVERLAP],
])("with overlap %s, %i of 20 runs that hang are started", (overlap, count) => {
  const rig = new Rig("* * * * *", "2026-06-01T00:00Z", { overlap });
  rig.hangs = true;
  rig.pass(20 * MINUTE);
  expect(new Set(rig.state.open.map(({ slot }) => slot)).size).toBe(count);
  expect(rig.outcomes).toEqual(Array(20 - count).fill("skipped"));
});

test("a run of ours that outlasts its grace is overdue until it succeeds", () => {
  const rig = new Rig("0 * * * *", "2026-06-01T00:59Z", { graceMs: 10 * MINUTE });
  rig.hangs = true;
  rig.pass(10 * MINUTE);
  expect(rig.state.troubles).toEqual([]);
  rig.pass(20 * MINUTE);
  expect(rig.state.troubles).toMatchObject([{ kind: "job_overdue", count: 1 }]);
  rig.end(rig.state.open[0], "succeeded");
  expect(rig.state.troubles).toEqual([]);
});

test("due times that pass while a job is stopped are neither run nor missed", () => {
  const rig = new Rig("0 * * * *", "2026-06-01T00:00Z");
  rig.wallMs += DAY;
  rig.state = onHold(rig.state, rig.timetable, rig.wallMs);
  rig.pass(60 * MINUTE);
  expect(rig.started).toEqual(["2026-06-02T01:00:00Z"]);
  expect(rig.outcomes).toEqual(["succeeded"]);
});

const watched = (rules) =>
  new Rig("0 * * * *", "2026-06-01T00:59Z", { command: null, graceMs: 10 * MINUTE, ...rules });

test("a watched job is overdue once for each silent due time, and a ping ends that", () => {
  const rig = watched();
  rig.pass(10 * MINUTE);
  expect(rig.outcomes).toEqual([]);
  rig.pass(70 * MINUTE);
  expect(rig.state.troubles).toMatchObject([{ kind: "job_overdue", count: 2 }]);
  rig.ping("success");
  expect(rig.state.troubles).toEqual([]);
});

test("a ping from a clock that is a little ahead counts for the due time, and only for that one", () => {
  const rig = watched();
  rig.pass(50_000, 50_000);
  rig.ping("success");
  rig.pass(60 * MINUTE);
  expect(rig.outcomes).toEqual(["succeeded"]);
  rig.pass(15 * MINUTE);
  expect(rig.outcomes).toEqual(["succeeded", "overdue"]);
});

test.each([
  ["the due time", 0],
  ["part of the grace", 3 * MINUTE],
])("an outage of ours over %s leaves a watched job unknown, and not overdue", (_, heardMs) => {
  const rig = watched();
  rig.pass(heardMs);
  rig.wallMs += 2 * MINUTE;
  rig.hearAfresh();
  rig.pass(30 * MINUTE);
  expect(rig.outcomes).toEqual(["unknown"]);
  expect(rig.state.troubles).toMatchObject([{ kind: "job_unknown", count: 1 }]);
});

test("an outage of ours adds no trouble to a watched job that is overdue already", () => {
  const rig = watched();
  rig.pass(62 * MINUTE);
  rig.hearAfresh();
  rig.pass(30 * MINUTE);
  expect(rig.outcomes).toEqual(["overdue", "unknown"]);
  expect(rig.state.troubles).toMatchObject([{ kind: "job_overdue" }]);
});

test.each([
  ["its grace", {}],
  ["its timeout", { timeoutMs: 10 * MINUTE }],
])("a watched job that pings after an outage of ours, but within %s, is never a trouble", (_, rules) => {
  const rig = watched(rules);
  rig.pass(MINUTE);
  rig.ping("start");
  rig.pass(MINUTE);
  rig.hearAfresh();
  rig.pass(8 * MINUTE);
  expect([rig.outcomes, rig.state.troubles]).toEqual([["unknown"], []]);
  rig.ping("success");
  rig.pass(30 * MINUTE);
  expect(rig.state.troubles).toEqual([]);
});

test("a run elsewhere that starts and never ends times out, and is not overdue as well", () => {
  const rig = watched({ timeoutMs: 5 * MINUTE });
  rig.pass(MINUTE);
  rig.ping("start");
  rig.pass(30 * MINUTE);
  expect(rig.past).toMatchObject([{ outcome: "timed_out", durationMs: 5 * MINUTE }]);
  expect(rig.state.troubles).toMatchObject([{ kind: "job_failed", count: 1 }]);
});

test.each([
  [{}, [0, 0, 0, 1, 1]],
  [{ timeoutMs: DAY }, [0, 0, 0, 0, 0]],
])("with %j, a run that goes on is hung from its third skip, unless a timeout bounds it", (rules, wanted) => {
  const rig = new Rig("* * * * *", "2026-01-01T00:00:30Z", rules);
  rig.hangs = true;
  const hung = wanted.map(() => {
    rig.pass(MINUTE);
    return rig.state.troubles.filter(({ kind }) => kind === "job_hung").length;
  });
  expect(rig.outcomes).toEqual(Array(4).fill("skipped"));
  expect(hung).toEqual(wanted);
});
