import { expect, test } from "vitest";
import { countOf, decide, NO_HISTORY } from "./decide.ts";

const POLICY = {
  maxRestarts: 5,
  windowMs: 300_000,
  backoffBase: 2,
  maxBackoffMs: 300_000,
  delayMs: null,
  recoveryTimeoutMs: 60_000,
  fatalExitCodes: [],
  escalate: false,
};
const REPORT = { historyFrom: 0, ageMs: 0, exitCode: 1, silent: false, trial: false, undecided: false };

/** One child. Each failure is of its next run, unless it names one, and is answered by a delay or an action. */
function child(policy = {}, random = 0.5) {
  let history = NO_HISTORY;
  let run = 0;
  const fail = (report = {}) => {
    const result = decide(
      history,
      { ...REPORT, run: report.run ?? ++run, ...report },
      { ...POLICY, ...policy },
      random,
    );
    history = JSON.parse(JSON.stringify(result.history));
    return result.decision && (result.decision.delayMs ?? result.decision.action);
  };
  return {
    fail,
    failTimes: (times, report = {}) => Array.from({ length: times }, () => fail(report)),
    history: () => history,
  };
}

test.each([
  ["the defaults", {}, 0.5, [0, 2000, 4000, 8000, 16_000, "park"]],
  ["the least jitter", {}, 0, [0, 1800, 3600, 7200, 14_400, "park"]],
  ["the most jitter", {}, 1, [0, 2200, 4400, 8800, 17_600, "park"]],
  ["another base", { backoffBase: 3, maxRestarts: 3 }, 0.5, [0, 3000, 9000, "park"]],
  ["max_backoff, which jitter never passes", { maxBackoffMs: 5000 }, 1, [0, 2200, 4400, 5000, 5000]],
  ["max_backoff, which jitter still spreads", { maxBackoffMs: 5000 }, 0, [0, 1800, 3600, 4500, 4500]],
  ["max_backoff: 0", { maxBackoffMs: 0 }, 1, [0, 0, 0]],
  ["a fixed delay", { delayMs: 700 }, 1, [700, 700, 700]],
  ["max_restarts: 0", { maxRestarts: 0 }, 0.5, ["park"]],
  ["escalate", { maxRestarts: 1, escalate: true }, 0.5, [0, "escalate", "escalate"]],
])("failures in a row, with %s", (_, policy, random, expected) => {
  expect(child(policy, random).failTimes(expected.length)).toEqual(expected);
});

test("a restart leaves the window when the child has been ready for that long", () => {
  const { fail } = child();
  expect([0, 299_999, 300_000, 600_000].map((ageMs) => fail({ ageMs }))).toEqual([0, 2000, 2000, 0]);
});

test("failures before historyFrom are forgiven", () => {
  const { fail, failTimes } = child();
  failTimes(5);
  expect(fail({ historyFrom: 5 })).toBe(2000);
});

test("a fatal code and a failed trial park a child that has budget left, and never escalate", () => {
  const policy = { ...POLICY, fatalExitCodes: [78], escalate: true };
  const decisionOn = (report) => decide(NO_HISTORY, { ...REPORT, run: 1, ...report }, policy, 0).decision;
  expect(decisionOn({ exitCode: 78 })).toMatchObject({ action: "park", trialAfterMs: null });
  expect(decisionOn({ exitCode: 78, trial: true })).toMatchObject({ action: "park", trialAfterMs: null });
  expect(decisionOn({ trial: true })).toMatchObject({ action: "park", trialAfterMs: 60_000 });
});

test("the third silence is fatal only within the window", () => {
  const { fail } = child({ maxBackoffMs: 0, escalate: true });
  const ages = [0, 200_000, 400_000, 450_000];
  expect(ages.map((ageMs) => fail({ ageMs, silent: true }))).toEqual([0, 0, 0, "escalate"]);
});

test("a report that comes twice is charged once, and a stale one is not answered", () => {
  const { fail } = child();
  expect([2, 2, 3, 3, 1, 2, 4].map((run) => fail({ run }))).toEqual([0, 0, 2000, 2000, null, null, 4000]);
});

test.each([
  ["before", [true, false, true]],
  ["after", [false, true, false, true]],
])("an undecided restart is free when we hear of it %s its report", (_, order) => {
  const { fail, history } = child();
  for (const undecided of order) fail({ run: 1, undecided });
  expect(history().undecided.count).toBe(1);
  expect(fail({ run: 2 })).toBe(0);
});

test("a long history stays small, and loses count of neither restarts nor silences", () => {
  const { fail, failTimes, history } = child({ maxRestarts: null });
  failTimes(2, { silent: true });
  expect(failTimes(1500).at(-1)).toBe(300_000);
  expect(history().restarts.length).toBeLessThanOrEqual(100);
  expect(countOf(history().restarts)).toBe(1502);
  expect(fail({ silent: true })).toBe("park");
});
