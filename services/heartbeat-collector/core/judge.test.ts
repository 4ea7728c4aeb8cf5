import { expect, test } from "vitest";
import { Judge, PROBE_INTERVAL_MS } from "./judge.ts";

const WATCH = { path: "a", run: 1, intervalMs: 2000, firstTimeoutMs: 10_000, timeoutMs: 10_000 };
const BOTH = ["supervisor", "gateway"];

/** A judge of one run. `until` returns the verdicts given on the way, as "level at seconds". */
function watching(watch = {}) {
  const judge = new Judge();
  let nowMs = 0;
  for (const peer of BOTH) judge.answered(peer, 0, 0);
  judge.watch([{ ...WATCH, ...watch }], false, 0);
  const lateness = [];
  const overdue = [];
  let last = { level: "none", late: false, overdue: false, unconfirmed: false };
  const verdicts = () =>
    judge.takeVerdicts().flatMap((verdict) => {
      const before = last;
      last = verdict;
      if (verdict.late !== before.late)
        lateness.push(`${verdict.late ? "late" : "on time"} at ${nowMs / 1000}`);
      if (verdict.overdue !== before.overdue) overdue.push(`${verdict.overdue} at ${nowMs / 1000}`);
      const isOtherChange = ["late", "overdue", "unconfirmed"].some((key) => verdict[key] !== before[key]);
      return verdict.level === before.level && isOtherChange ? [] : [`${verdict.level} at ${nowMs / 1000}`];
    });
  return {
    judge,
    lateness,
    overdue,
    beat(beat = {}, run = 1) {
      judge.beat(run, { busyMs: 0, unwell: false, ...beat }, nowMs);
      return verdicts();
    },
    until(seconds, answering = BOTH) {
      const given = [];
      while (nowMs < seconds * 1000) {
        nowMs += PROBE_INTERVAL_MS;
        judge.review(nowMs);
        for (const peer of answering) judge.answered(peer, nowMs, nowMs);
        given.push(...verdicts());
      }
      return given;
    },
  };
}

test("a child is late past 1.5 intervals and critical past its timeout, each at the first probe after", () => {
  const { beat, until } = watching();
  expect(beat()).toEqual(["info at 0"]);
  expect([...until(2), ...beat()]).toEqual([]);
  expect(until(60)).toEqual(["warning at 5.2", "critical at 12.2"]);
});

test.each([
  ["at half the timeout, if that is sooner", 4000, "warning at 5.2"],
  ["but never before the beat is due", 8000, "warning at 9"],
])("it is late %s", (_, intervalMs, warning) => {
  const { beat, until } = watching({ intervalMs });
  beat();
  expect(until(60)).toEqual([warning, "critical at 10.2"]);
});

test("a child that says it is unwell is a warning, and no more while it beats", () => {
  const { beat, until } = watching();
  expect(beat({ unwell: true })).toEqual(["warning at 0"]);
  expect([...until(9), ...beat({ unwell: true }), ...until(18)]).toEqual([]);
  expect(beat()).toEqual(["info at 18"]);
});

test("a child can extend one deadline, and only one", () => {
  const { beat, until } = watching();
  beat({ busyMs: 60_000 });
  expect([...until(59), ...beat()]).toEqual([]);
  expect(until(120)).toEqual(["warning at 62.2", "critical at 69.2"]);
});

test("a first heartbeat has its own timeout, and one that only signals readiness needs no second", () => {
  expect(watching({ firstTimeoutMs: 4000 }).until(60)).toEqual(["critical at 4.2"]);
  expect(watching({ firstTimeoutMs: null }).until(60)).toEqual([]);
  const { beat, until } = watching({ timeoutMs: null });
  expect([...beat(), ...until(60)]).toEqual(["info at 0"]);
});

test.each([
  ["the gateway is down", ["supervisor"]],
  ["the supervisor is down", ["gateway"]],
  ["the collector or the machine is paused", []],
])("nobody is silent while %s, and afterwards everyone has a fresh timeout", (_, answering) => {
  const { until } = watching();
  expect([...until(9), ...until(60, answering)]).toEqual([]);
  expect(until(120)).toEqual(["critical at 70.4"]);
});

test("a hiccup is not counted, but gives no fresh timeout", () => {
  const { until } = watching();
  expect([...until(9), ...until(9.4, ["supervisor"]), ...until(60)]).toEqual(["critical at 10.8"]);
});

test("a stall now and then does not hide a hang that has a long timeout", () => {
  const { until, overdue } = watching({ firstTimeoutMs: 600_000 });
  const given = [];
  for (let seconds = 60; given.length === 0 && seconds < 3600; seconds += 60)
    given.push(...until(seconds - 1), ...until(seconds, ["gateway"]));
  expect(given).toEqual(["critical at 804.4"]);
  expect(overdue).toEqual(["true at 665.4", "false at 804.6"]);
});

test.each([
  ["slow", 0.6],
  ["very slow", 2],
])("a run is overdue, and not blamed, while %s answers excuse all of its silence", (_, gapSeconds) => {
  const { beat, until, overdue } = watching();
  beat();
  const given = [];
  for (let count = 1; count * gapSeconds < 60; count++) {
    const tenths = Math.round(count * gapSeconds * 10);
    given.push(...until((tenths - 2) / 10 - 0.01, ["supervisor"]), ...until(tenths / 10 - 0.01));
  }
  expect([given, overdue.length]).toEqual([[], 1]);
  beat();
  expect(overdue.map((change) => change.split(" ")[0])).toEqual(["true", "false"]);
});

test("a run that short outages have made overdue stays so through a long one", () => {
  const { beat, until, overdue } = watching();
  beat();
  for (let tenths = 6; tenths <= 300; tenths += 6) {
    until((tenths - 2) / 10 - 0.01, ["supervisor"]);
    until(tenths / 10 - 0.01);
  }
  until(33, ["supervisor"]);
  expect([until(35), overdue]).toEqual([[], ["true at 15.2"]]);
});

test("a run is overdue during one long outage, and no longer once it has its fresh timeout", () => {
  const { until, overdue } = watching();
  until(60, ["supervisor"]);
  until(120);
  expect(overdue).toEqual(["true at 15.2", "false at 60.2"]);
});

test.each([
  ["the gateway answers again", () => {}],
  ["the supervisor opens a new stream", (judge, watches) => judge.watch(watches, true, 60_000)],
])(
  "after an outage that made a run overdue, each is unconfirmed until it is heard or judged: %s",
  (_, end) => {
    const judge = new Judge();
    const [hung, sound, slow, readyOnly] = [1, 2, 3, 4];
    const timeouts = [10_000, 10_000, 100_000, null];
    const watches = timeouts.map((timeoutMs, index) => ({ ...WATCH, run: index + 1, timeoutMs }));
    const beat = (run, nowMs) => judge.beat(run, { busyMs: 0, unwell: false }, nowMs);
    const latest = new Map();
    const unconfirmedAfter = (fromMs, toMs) => {
      for (let nowMs = fromMs; nowMs <= toMs; nowMs += PROBE_INTERVAL_MS) {
        judge.review(nowMs);
        for (const peer of BOTH) judge.answered(peer, nowMs, nowMs);
      }
      for (const verdict of judge.takeVerdicts()) latest.set(verdict.run, verdict);
      return [...latest.values()].filter(({ unconfirmed }) => unconfirmed).map(({ run }) => run);
    };
    judge.watch(watches, true, 0);
    expect([...unconfirmedAfter(0, 1000), ...unconfirmedAfter(3000, 4000)]).toEqual([]);
    for (const run of [hung, sound, slow, readyOnly]) beat(run, 4000);
    judge.review(60_000);
    end(judge, watches);
    expect([unconfirmedAfter(60_000, 61_000), judge.hasOverdue]).toEqual([[hung, sound, slow], false]);
    beat(sound, 61_000);
    expect(unconfirmedAfter(61_200, 69_000)).toEqual([hung, slow]);
    expect(unconfirmedAfter(69_200, 71_000)).toEqual([slow]);
    beat(slow, 71_000);
    expect(unconfirmedAfter(71_200, 72_000)).toEqual([]);
  },
);

test("a broken stream gives a fresh timeout however soon it is back, since beats went with it", () => {
  const { judge, until } = watching();
  until(9);
  judge.lost("gateway");
  expect(until(60)).toEqual(["critical at 19.4"]);
});

test("an answer vouches only for the time before its probe was sent", () => {
  const { judge, until } = watching();
  until(10);
  for (const peer of BOTH) judge.answered(peer, 10_000, 10_300);
  expect(judge.takeVerdicts()).toEqual([]);
});

test("a beat counts for its own run only, even if it comes before that is watched", () => {
  const { judge, beat, until } = watching();
  expect([...until(9), ...beat({}, 2), ...until(11)]).toEqual(["critical at 10.2"]);
  judge.watch([{ ...WATCH, run: 2 }], true, 11_000);
  expect(judge.takeVerdicts()).toEqual([
    {
      run: 2,
      level: "info",
      late: false,
      overdue: false,
      unconfirmed: false,
      heard: true,
      allowedMs: 10_000,
    },
  ]);
  expect(judge.has(1)).toBe(false);
});

test("a supervisor that comes back is not told of an old silence", () => {
  const { judge, beat, until } = watching();
  beat();
  expect(until(11)).toContain("critical at 10.2");
  judge.watch([WATCH], true, 11_000);
  expect(until(60)).toEqual(["warning at 11.2", "critical at 21.2"]);
});

test("a first heartbeat is always passed on, even an unwell one after a verdict was withdrawn", () => {
  const { judge, until } = watching();
  until(11);
  judge.watch([WATCH], true, 11_000);
  judge.takeVerdicts();
  judge.beat(1, { busyMs: 0, unwell: true }, 11_000);
  expect(judge.takeVerdicts()).toMatchObject([{ level: "warning", heard: true }]);
});

test("lateness is told apart from being unwell, and also before the first heartbeat", () => {
  const { beat, until, lateness } = watching();
  until(6);
  beat({ unwell: true });
  until(10);
  beat({ unwell: true });
  expect(lateness).toEqual(["late at 5.2", "on time at 6", "late at 9.2", "on time at 10"]);
});
