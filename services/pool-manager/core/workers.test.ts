import { expect, test } from "vitest";
import { exampleSettings } from "../../../test/support/pool-settings.ts";
import { CONNECT_TIMEOUT_MS, WorkerSet } from "./workers.ts";

/** Worker N has the incarnation "N" and the run N. */
function setUp(changes) {
  let made = 0;
  const workers = new WorkerSet(() => String(++made));
  const settings = exampleSettings(changes);
  const busy = new Set();
  const adjust = (count, nowMs = 0) => {
    workers.adjust(count, settings, (id) => Number(busy.has(id)), nowMs);
    return workers.wanted().map(({ slot, incarnation }) => `${incarnation}@${slot}`);
  };
  return { workers, settings, busy, adjust };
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
  const { workers, adjust } = setUp();
  expect(adjust(2)).toEqual(["1@1", "2@2"]);
  workers.countTasks("1", 1);
  expect(workers.observe([died(1), seen(2)], 0)).toEqual([{ worker: "1", reason: "exited with code 1" }]);
  expect(adjust(2)).toEqual(["2@2", "3@1"]);
});

test("a failed start stays in view while it backs off, and a good start clears them", () => {
  const { workers, adjust } = setUp();
  adjust(1);
  workers.observe([died(1)], 0);
  expect([adjust(1, 249), adjust(1, 250)]).toEqual([["1@1"], ["2@1"]]);
  workers.observe([died(2)], 250);
  expect([adjust(1, 749), adjust(1, 750)]).toEqual([["2@1"], ["3@1"]]);
  expect(workers.startFailure).toBe("exited with code 1");
  workers.countTasks("3", 1);
  expect(workers.startFailure).toBeUndefined();
});

test("a failed start is forgotten once the pool no longer needs that worker", () => {
  const { workers, adjust } = setUp();
  adjust(2);
  workers.countTasks("1", 1);
  workers.observe([seen(1), died(2)], 0);
  expect([adjust(2), workers.startFailure]).toEqual([["1@1", "2@2"], "exited with code 1"]);
  expect([adjust(1), workers.startFailure]).toEqual([["1@1"], undefined]);
});

test("a worker that never connects is killed, however long it waited to be spawned", () => {
  const { workers, adjust } = setUp();
  adjust(1);
  workers.observe([seen(1, { run: 0 })], 0);
  adjust(1, CONNECT_TIMEOUT_MS);
  workers.observe([seen(1)], CONNECT_TIMEOUT_MS);
  adjust(1, 2 * CONNECT_TIMEOUT_MS - 1);
  expect(workers.runsToKill()).toEqual([]);
  adjust(1, 2 * CONNECT_TIMEOUT_MS);
  expect([workers.runsToKill(), workers.startFailure]).toEqual([[1], "did not connect within 60 s"]);
});

test("shrinking stops the idle first, and drains the busy", () => {
  const { workers, settings, busy, adjust } = setUp();
  adjust(2);
  workers.observe([seen(1), seen(2)], 0);
  busy.add("2");
  expect(adjust(1)).toEqual(["2@2"]);
  expect([adjust(0), workers.allowance("2", settings)]).toEqual([["2@2"], 0]);
  busy.clear();
  expect(adjust(0)).toEqual([]);
});

test("an outdated worker drains, and the pool never passes max_workers to replace it", () => {
  const { workers, busy, adjust } = setUp({ maxWorkers: 1 });
  adjust(1);
  busy.add("1");
  workers.observe([seen(1, { outdated: true })], 0);
  expect(adjust(1)).toEqual(["1@1"]);
  busy.clear();
  expect(adjust(1)).toEqual([]);
  expect(workers.observe([{ ...died(1), stoppedOnPurpose: true }], 0)).toEqual([
    { worker: "1", reason: undefined },
  ]);
  expect(adjust(1)).toEqual(["2@1"]);
});

test("a stuck worker drains beside its replacement, up to twice max_workers", () => {
  const { workers, busy, adjust } = setUp({ maxWorkers: 1 });
  const markStuck = (id) => {
    busy.add(id);
    workers.markStuck(id);
    return adjust(1);
  };
  adjust(1);
  expect([markStuck("1"), markStuck("2")]).toEqual(Array(2).fill(["1@1", "2@2"]));
});

test("adopted workers are kept, and one that the supervisor forgets is gone without blame", () => {
  const { workers, adjust } = setUp();
  workers.adopt([seen(7), seen(8)], 0);
  expect(adjust(2)).toEqual(["7@7", "8@8"]);
  expect(workers.observe([seen(8)], 0)).toEqual([{ worker: "7", reason: undefined }]);
});
