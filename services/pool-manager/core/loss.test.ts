import { expect, test } from "vitest";
import { afterMove, afterSnapshot, describeLoss } from "./loss.ts";

const BEFORE = { epoch: "a", accepted: 100, unfinished: 20, running: 2, missing: 0, inherited: 0 };
const known = (changes) => afterSnapshot({}, "here", { ...BEFORE, ...changes });

test.for([
  ["tasks that ended", {}, { unfinished: 0 }, undefined],
  ["a wipe", {}, { epoch: "", accepted: 0, unfinished: 0 }, 20],
  ["a wipe that another host's submits cover up", {}, { epoch: "b", accepted: 500 }, 20],
  ["a wipe of ended tasks only", { unfinished: 0 }, { epoch: "", accepted: 0 }, undefined],
  ["a return to a snapshot", {}, { accepted: 95 }, 5],
  ["the eviction of the epoch alone", { missing: 5 }, { epoch: "b", inherited: 20 }, undefined],
  ["the eviction of the epoch and of tasks", {}, { epoch: "b", inherited: 17, missing: 1 }, 4],
  ["an eviction", { missing: 1 }, { missing: 4 }, 3],
  ["the first submit to an older version's queue", { epoch: "" }, { accepted: 101 }, undefined],
  ["a wipe of an older version's queue", { epoch: "" }, { epoch: "", accepted: 0 }, 20],
])("the tasks lost by %s", ([, before, now, count]) => {
  const snapshot = { ...BEFORE, ...now };
  const record = afterSnapshot(known(before), "here", snapshot);
  expect(record.lost?.count).toBe(count);
  expect(afterSnapshot(record, "here", snapshot).lost?.count).toBe(count);
});

test("tasks are left in a Redis until it is named again, by any address", () => {
  const moved = afterMove(known({}), "there");
  const elsewhere = afterSnapshot(moved, "there", { ...BEFORE, epoch: "b", accepted: 1 });
  expect(describeLoss("p", elsewhere)).toContain("Redis at here, which held 18 waiting or dead tasks");
  expect(describeLoss("p", afterSnapshot(moved, "there", BEFORE))).toBe("");
  expect(describeLoss("p", afterMove(known({ unfinished: 2 }), ""))).toBe("");
});
