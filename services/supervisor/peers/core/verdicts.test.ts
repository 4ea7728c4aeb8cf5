import { expect, test } from "vitest";
import { Rig } from "../../../../test/simulation/rig.ts";
import { viewTree } from "../../tree/view.ts";
import { jobVerdict, processVerdict } from "./verdicts.ts";

const SILENCE = { type: "faulted", fault: { kind: "silent", timeoutMs: 30_000 } };

/** The real tree, with a supervisor `app` over `a` and `b`. */
function supervising(a = {}) {
  const rig = new Rig({ effect() {} });
  const children = { a: { command: "a", ...a }, b: { command: "b" } };
  rig.configure({ children: { app: { restart: { delay: "10s" }, children } } });
  const summaryOf = (path, probeProblem) => {
    const view = viewTree(rig.tree, rig.nowMs).find(({ node }) => node.spec.path === path);
    const { processClass, status, level } = processVerdict(rig.tree, view, probeProblem);
    return [processClass, status, level].filter(Boolean).join(" ");
  };
  return {
    rig,
    summaryOf,
    exit: (code) => rig.tell("app/a", { type: "ended", exit: { kind: "code", code } }),
  };
}

test.each(["park", "escalate"])(
  "the third silence is FATAL with on_exhausted: %s, and blames no sibling",
  (how) => {
    const { rig, summaryOf } = supervising({ restart: { delay: "1s", on_exhausted: how } });
    const levels = [1, 2, 3].map(() => {
      rig.wait(1000);
      rig.tell("app/a", SILENCE);
      return summaryOf("app/a");
    });
    expect(levels).toEqual(["ongoing failing critical", "ongoing failing critical", "ongoing failing fatal"]);
    expect(summaryOf("app/b")).toBe(how === "park" ? "ongoing ok" : "ongoing idle");
  },
);

test.each([
  [{ restart: "transient" }, 0, "ongoing idle"],
  [{ restart: "temporary" }, 1, "ongoing failing"],
  [{ restart: { delay: "1s" } }, 0, "ongoing failing"],
  [{ ready: "exit" }, 0, "triggered ok"],
  [{ ready: "exit", restart: "temporary" }, 1, "triggered failing"],
])("a child with %j that exits with %i is %s", (keys, code, verdict) => {
  const { summaryOf, exit } = supervising(keys);
  exit(code);
  expect(summaryOf("app/a")).toBe(verdict);
});

test("a child that is starting again after a failure is a warning", () => {
  const { rig, summaryOf, exit } = supervising();
  rig.slow.add("app/a");
  exit(1);
  expect(summaryOf("app/a")).toBe("ongoing warning");
});

test("a failed probe is a warning, and a stop by hand is no alarm even as it goes", () => {
  const { rig, summaryOf } = supervising();
  expect(summaryOf("app/a", "its probe failed")).toBe("ongoing warning");
  rig.stubborn.add("app/a");
  rig.send({ type: "stop", path: "app/a", what: "it was asked for" });
  expect(summaryOf("app/a")).toBe("ongoing idle");
});

test.each([
  ["succeeded", "ok"],
  ["missed", "warning"],
  ["stopped", "idle"],
  ["unknown", "idle"],
])("a job whose last run is recorded as %s is %s", (outcome, status) => {
  const facts = { isScheduled: true, isPaused: false, state: { open: [], troubles: [] }, last: { outcome } };
  expect(jobVerdict(facts)).toMatchObject({ processClass: "scheduled", status });
});

test.each([
  [["job_unknown"], "warning"],
  [["job_missed", "job_unknown"], "failing"],
])("a job with the troubles %j is %s", (kinds, status) => {
  const state = { open: [], troubles: kinds.map((kind) => ({ kind, cause: kind })) };
  expect(jobVerdict({ isScheduled: true, state })).toMatchObject({ status, reason: `it ${kinds[0]}` });
});

test("a resting job is idle unless it is in trouble, and only a stopped one is retired", () => {
  const verdictOf = (facts, ...troubles) =>
    jobVerdict({ isPaused: true, ...facts, state: { open: [], troubles } });
  expect(verdictOf({})).toMatchObject({ status: "idle", reason: "resting" });
  const failed = { kind: "job_failed", cause: "exited with code 1" };
  expect(verdictOf({ isHeld: false }, failed)).toMatchObject({ status: "failing", retired: false });
  expect(verdictOf({ isHeld: true }, failed)).toMatchObject({ status: "idle", retired: true });
});

test("a run that keeps its job from running is a warning, unless a grace is still waiting for it", () => {
  const statusOf = (skips, grace = null) =>
    jobVerdict({ isScheduled: true, isPaused: false, state: { open: [{}], troubles: [], grace }, skips })
      .status;
  expect([statusOf(2), statusOf(3), statusOf(3, { dueWallMs: 0, untilMs: 1 })]).toEqual([
    "ok",
    "warning",
    "ok",
  ]);
});
