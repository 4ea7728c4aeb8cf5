import { expect, test } from "vitest";
import { exampleSettings } from "../../../test/support/pool-settings.ts";
import { CONNECT_TIMEOUT_MS, Crew } from "./crew.ts";

/** Worker N has the incarnation "N" and the run N. */
function setUp(changes) {
  let made = 0;
  const crew = new Crew(() => String(++made));
  const settings = exampleSettings(changes);
  const busy = new Set();
  const adjust = (workers, nowMs = 0) => {
    crew.adjust(workers, settings, (id) => Number(busy.has(id)), nowMs);
    return crew.wanted().map(({ slot, incarnation }) => `${incarnation}@${slot}`);
  };
  return { crew, settings, busy, adjust };
}

const seen = (run, more) => ({
  incarnation: String(run),
  slot: run,
  run,
  ended: false,
  endReason: "",
  ...more,
});
const died = (run) => seen(run, { ended: true, endReason: "exited with code 1" });

test("a worker that dies at work is replaced at once, in its slot", () => {
  const { crew, adjust } = setUp();
  expect(adjust(2)).toEqual(["1@1", "2@2"]);
  crew.countTasks("1", 1);
  expect(crew.observe([died(1), seen(2)], 0)).toEqual([{ worker: "1", reason: "exited with code 1" }]);
  expect(adjust(2)).toEqual(["2@2", "3@1"]);
});

test("a failed start stays in view while it backs off, and a good start clears them", () => {
  const { crew, adjust } = setUp();
  adjust(1);
  crew.observe([died(1)], 0);
  expect([adjust(1, 249), adjust(1, 250)]).toEqual([["1@1"], ["2@1"]]);
  crew.observe([died(2)], 250);
  expect([adjust(1, 749), adjust(1, 750)]).toEqual([["2@1"], ["3@1"]]);
  expect(crew.startFailure).toBe("exited with code 1");
  crew.countTasks("3", 1);
  expect(crew.startFailure).toBeUndefined();
});

test("a failed start is forgotten once the pool no longer needs that worker", () => {
  const { crew, adjust } = setUp();
  adjust(2);
  crew.countTasks("1", 1);
  crew.observe([seen(1), died(2)], 0);
  expect([adjust(2), crew.startFailure]).toEqual([["1@1", "2@2"], "exited with code 1"]);
  expect([adjust(1), crew.startFailure]).toEqual([["1@1"], undefined]);
});

test("a worker that never connects is killed, however long it waited to be spawned", () => {
  const { crew, adjust } = setUp();
  adjust(1);
  crew.observe([seen(1, { run: 0 })], 0);
  adjust(1, CONNECT_TIMEOUT_MS);
  crew.observe([seen(1)], CONNECT_TIMEOUT_MS);
  adjust(1, 2 * CONNECT_TIMEOUT_MS - 1);
  expect(crew.runsToKill()).toEqual([]);
  adjust(1, 2 * CONNECT_TIMEOUT_MS);
  expect([crew.runsToKill(), crew.startFailure]).toEqual([[1], "did not connect within 60 s"]);
});

test("shrinking stops the idle first, and drains the busy", () => {
  const { crew, settings, busy, adjust } = setUp();
  adjust(2);
  crew.observe([seen(1), seen(2)], 0);
  busy.add("2");
  expect(adjust(1)).toEqual(["2@2"]);
  expect([adjust(0), crew.allowance("2", settings)]).toEqual([["2@2"], 0]);
  busy.clear();
  expect(adjust(0)).toEqual([]);
});

test("an outdated worker drains, and the pool never passes max_workers to replace it", () => {
  const { crew, busy, adjust } = setUp({ maxWorkers: 1 });
  adjust(1);
  busy.add("1");
  crew.observe([seen(1, { outdated: true })], 0);
  expect(adjust(1)).toEqual(["1@1"]);
  busy.clear();
  expect(adjust(1)).toEqual([]);
  expect(crew.observe([{ ...died(1), stoppedOnPurpose: true }], 0)).toEqual([
    { worker: "1", reason: undefined },
  ]);
  expect(adjust(1)).toEqual(["2@1"]);
});

test("adopted workers are kept, and one that the supervisor forgets is gone without blame", () => {
  const { crew, adjust } = setUp();
  crew.adopt([seen(7), seen(8)], 0);
  expect(adjust(2)).toEqual(["7@7", "8@8"]);
  expect(crew.observe([seen(8)], 0)).toEqual([{ worker: "7", reason: undefined }]);
});
