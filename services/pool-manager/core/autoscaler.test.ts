import { expect, test } from "vitest";
import { exampleSettings } from "../../../test/support/pool-settings.ts";
import { Autoscaler } from "./autoscaler.ts";

/** The target at the start of each of several intervals, under a steady load. */
function targets(start, running, intervals, changes) {
  const scaler = new Autoscaler(start, 0);
  return Array.from({ length: intervals }, (_, n) =>
    scaler.update({ running, queued: 0, isolated: 0 }, exampleSettings(changes), n * 5000),
  );
}

test("a backlog is met at once, from zero, up to the maximum", () => {
  const target = (queued, changes) =>
    new Autoscaler(0, 0).update({ running: 0, queued, isolated: 0 }, exampleSettings(changes), 0);
  expect([0, 1, 3, 100].map((queued) => target(queued))).toEqual([0, 1, 3, 4]);
  expect([1, 10, 11].map((queued) => target(queued, { type: "async" }))).toEqual([1, 1, 2]);
});

test("a task that must run alone needs a whole process of an async pool", () => {
  const target = (demand) => new Autoscaler(1, 0).update(demand, exampleSettings({ type: "async" }), 0);
  expect(target({ running: 1, queued: 0, isolated: 1 })).toBe(1);
  expect(target({ running: 1, queued: 5, isolated: 1 })).toBe(2);
  expect(target({ running: 0, queued: 8, isolated: 8 })).toBe(4);
});

test("an idle pool shrinks by one each interval, to its minimum", () => {
  expect(targets(4, 0, 6)).toEqual([4, 3, 2, 1, 0, 0]);
  expect(targets(4, 0, 4, { minWorkers: 2 })).toEqual([4, 3, 2, 2]);
});

test("the thresholds decide where a steady load settles", () => {
  expect(targets(2, 2, 4)).toEqual([2, 3, 3, 3]);
  expect(targets(2, 2, 4, { scaleUpThreshold: 0.6 })).toEqual([2, 3, 4, 4]);
  expect(targets(4, 1, 4)).toEqual([4, 3, 3, 3]);
  expect(targets(4, 1, 4, { scaleDownThreshold: 0.7 })).toEqual([4, 3, 2, 2]);
});

test("the last worker stays while it has any work, and a reload's limits apply at once", () => {
  const scaler = new Autoscaler(1, 0);
  const update = (running, nowMs, changes) =>
    scaler.update({ running, queued: 0, isolated: 0 }, exampleSettings(changes), nowMs);
  update(1, 100);
  update(0, 110);
  expect([update(0, 5000), update(0, 10_000)]).toEqual([1, 0]);
  expect([update(0, 10_001, { minWorkers: 3 }), update(0, 10_002, { maxWorkers: 2 })]).toEqual([3, 2]);
});
