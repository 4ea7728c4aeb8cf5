import { expect, test } from "vitest";
import { afterNote, EMPTY, review } from "./troubles.ts";

const MINUTE_MS = 60_000;
const lookUp = () => ({ message: "exited with code 1", lastLines: [] });
const running = (readyAtMs) => ({ kind: "running", readyAtMs });
const node = (path, rest) => ({
  spec: { kind: "process", path, role: "service", trialMs: MINUTE_MS },
  parent: "",
  children: [],
  phase: running(0),
  held: null,
  trial: false,
  historyFrom: 1,
  ...rest,
});
const treeOf = (...nodes) => ({
  nodes: new Map([node("", { parent: null }), ...nodes].map((each) => [each.spec.path, each])),
});

function afterFailures(count, gapMs) {
  let history = EMPTY;
  for (let run = 1; run <= count; run++)
    history = afterNote(history, { kind: "backoff", path: "a", run }, node("a"), run * gapMs, lookUp);
  return history;
}

function isOver(kind, nowMs, nodes, culprit = "a") {
  const history = { troubles: [{ kind, run: 5, culprit }], failures: [] };
  return review(history, treeOf(...nodes), "a", nowMs).recoveries.length > 0;
}

test("ten failures are a trouble only within one hour", () => {
  expect(afterFailures(9, 1).troubles).toEqual([]);
  expect(afterFailures(10, 6 * MINUTE_MS).troubles).toMatchObject([{ kind: "flapping", count: 10 }]);
  expect(afterFailures(50, 7 * MINUTE_MS).troubles).toEqual([]);
});

test("failures are forgotten after an hour", () => {
  expect(review(afterFailures(3, 1), treeOf(node("a")), "a", 61 * MINUTE_MS).history).toEqual(EMPTY);
});

test("flapping is over after a quarter of an hour up", () => {
  expect([14, 15].map((minutes) => isOver("flapping", minutes * MINUTE_MS, [node("a")]))).toEqual([
    false,
    true,
  ]);
});

test("a parked child has not recovered while on trial, nor just by being started", () => {
  expect(isOver("parked", 2 * MINUTE_MS, [node("a", { trial: true })])).toBe(false);
  expect([4999, 5000].map((nowMs) => isOver("parked", nowMs, [node("a", { historyFrom: 6 })]))).toEqual([
    false,
    true,
  ]);
});

test("a supervisor has not recovered while the child that brought it down keeps failing", () => {
  const group = node("a", { children: ["a/b"] });
  const over = (phase) => isOver("escalated", 2 * MINUTE_MS, [group, node("a/b", { phase })], "a/b");
  expect([{ kind: "backoff" }, running(1.5 * MINUTE_MS), running(0)].map(over)).toEqual([false, false, true]);
});

test("nor while another child under it is parked, unless a person has stopped that one", () => {
  const group = node("a", { children: ["a/b", "a/c"] });
  const phase = { kind: "parked", failure: { fault: { kind: "exit" } } };
  const over = (held) =>
    isOver("escalated", 2 * MINUTE_MS, [group, node("a/b"), node("a/c", { phase, held })], "a/b");
  expect([null, { by: "hand" }].map(over)).toEqual([false, true]);
});

test("a stop by hand above it ends a trouble, and a shutdown does not", () => {
  const parked = node("a", { phase: { kind: "parked" }, parent: "group" });
  const held = { by: "hand" };
  expect(isOver("parked", 0, [parked, node("group", { held })])).toBe(true);
  expect(isOver("parked", 0, [parked, node("group"), node("", { parent: null, held })])).toBe(false);
});
