import fc from "fast-check";
import { expect, test } from "vitest";
import { assignTasks } from "./dispatch.ts";

const capacity = (worker, load, free, isolating = false) => ({ worker, load, free, ahead: 0, isolating });

test("a backlog is spread evenly, and a lone task goes to the emptiest worker", () => {
  const counts = (queued) =>
    Object.fromEntries(
      assignTasks([capacity("a", 0, 10), capacity("b", 2, 8)], { queued, isolated: 0 }).map((s) => [
        s.worker,
        s.count,
      ]),
    );
  expect([1, 6, 100].map(counts)).toEqual([{ a: 1 }, { a: 3, b: 3 }, { a: 10, b: 8 }]);
});

test("a task is leased ahead only if no worker can start it now", () => {
  const capacities = [{ ...capacity("busy", 1, 0), ahead: 32 }, capacity("idle", 0, 1)];
  const counts = (queued) =>
    assignTasks(capacities, { queued, isolated: 0 }).map((s) => `${s.worker} ${s.count}`);
  expect([1, 99].map(counts)).toEqual([["idle 1"], ["idle 1", "busy 32"]]);
});

test("a worker empties for a task that must run alone, while the other carries on", () => {
  const backlog = { queued: 9, isolated: 2 };
  const others = { worker: "b", count: 5, isolated: false };
  expect(assignTasks([capacity("a", 1, 9), capacity("b", 5, 5)], backlog)).toEqual([others]);
  expect(assignTasks([capacity("a", 0, 10), capacity("b", 5, 5)], backlog)).toEqual([
    { worker: "a", count: 2, isolated: true },
    others,
  ]);
  expect(assignTasks([capacity("a", 1, 9, true), capacity("b", 5, 5)], backlog)).toEqual([others]);
});

test("a worker with a task that never ends is not waited for, and goes on with the others", () => {
  const stuck = { ...capacity("a", 1, 9), stuck: true };
  const others = { worker: "a", count: 7, isolated: false };
  expect(assignTasks([stuck], { queued: 9, isolated: 2 })).toEqual([others]);
  expect(assignTasks([stuck, capacity("b", 5, 5)], { queued: 9, isolated: 2 })).toEqual([others]);
});

test("no worker is overfilled, and no place stays free while a task waits", () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(9), fc.nat(9))), fc.nat(60), (sizes, queued) => {
      const capacities = sizes.map(([load, free], index) => capacity(String(index), load, free));
      const assignments = assignTasks(capacities, { queued, isolated: 0 });
      for (const { worker, count } of assignments) expect(count).toBeLessThanOrEqual(capacities[worker].free);
      const free = capacities.reduce((sum, each) => sum + each.free, 0);
      expect(assignments.reduce((sum, { count }) => sum + count, 0)).toBe(Math.min(free, queued));
    }),
  );
});
