import { expect, test } from "vitest";
import { afterBeat } from "./components.ts";
import { reviewTroubles } from "./troubles.ts";
import { UndeclaredSenders } from "./undeclared-senders.ts";
import { verdictsOn } from "./verdicts.ts";

const MEMBER = {
  path: "a",
  run: 1,
  live: true,
  status: "ok",
  level: "none",
  owner: "",
  declaresHeartbeats: true,
};
const PATIENCE = { unhealthyMs: 30_000, healthyMs: 10_000 };

/** A child with one component. Each step returns the component's verdict and what became of its trouble. */
function hosting() {
  let inside: unknown;
  let troubles = new Map();
  const sweep = (change = {}) => {
    const member = { ...MEMBER, run: inside?.run, ...change };
    const [members, componentsByPath] = [new Map([["a", member]]), new Map(inside ? [["a", inside]] : [])];
    const review = reviewTroubles(troubles, { members, componentsByPath, undeclared: [], unownedPaths: [] });
    troubles = review.troubles;
    const status = verdictsOn(member, undefined, inside)[1]?.status ?? "unknown";
    return [status, troubles.size > 0 ? "open" : (review.recoveries[0]?.why ?? "none")].join(", ");
  };
  return {
    sweep,
    forget() {
      inside = undefined;
    },
    beat(seconds, healthy, run = 1) {
      const said = healthy === null ? [] : [{ name: "c", type: "", description: "", lastError: "", healthy }];
      inside = afterBeat(inside, run, said, PATIENCE, seconds * 1000);
      return sweep();
    },
  };
}

test("a component is a trouble only once it has been unhealthy for the whole timeout", () => {
  const { beat } = hosting();
  expect([
    beat(0, false),
    beat(20, true),
    beat(30, false),
    beat(50, false),
    beat(55, null),
    beat(60, false),
  ]).toEqual([
    "warning, none",
    "ok, none",
    "warning, none",
    "warning, none",
    "warning, none",
    "failing, open",
  ]);
  expect([beat(70, true), beat(80, true)]).toEqual(["ok, open", "ok, it is healthy again"]);
});

test("neither its parent's restart nor ours resolves it, but a stop on purpose does", () => {
  const { beat, sweep, forget } = hosting();
  beat(0, false);
  beat(30, false);
  expect(sweep({ live: false, status: "failing" })).toBe("failing, open");
  expect(sweep({ run: 2 })).toBe("idle, open");
  expect([beat(31, true, 2), beat(32, true, 1), beat(41, false, 2)]).toEqual([
    "ok, open",
    "ok, open",
    "warning, open",
  ]);
  forget();
  expect(sweep({ run: 2 })).toBe("unknown, open");
  expect(sweep({ live: false, retired: true })).toBe("unknown, it was stopped, or has ended");
});

test("a heartbeat that is early, or was on its way, makes no stray", () => {
  const undeclared = new UndeclaredSenders();
  const members = new Map([["a", { ...MEMBER, run: 2 }]]);
  const senders = [
    ["a", 1],
    ["a", 2],
    ["b", 3],
    ["jobs/j/run.1", 0],
    ["pools/p/worker.1", 0],
  ];
  for (const nowMs of [0, 1]) {
    for (const [path, run] of senders) undeclared.heard(path, run, nowMs);
    expect(undeclared.sweep(members, 3, 5000, nowMs)).toEqual([]);
  }
  for (const [path, run] of senders) undeclared.heard(path, run, 2);
  expect(undeclared.sweep(members, 3, 5000, 2)).toMatchObject([{ run: 1, ended: true }]);
});

test("a stray has stopped after twelve sweeps, or three of its own pauses once those are known", () => {
  const undeclared = new UndeclaredSenders();
  const members = new Map([["a", { ...MEMBER, declaresHeartbeats: false }]]);
  const foundAt = (seconds) => undeclared.sweep(members, 2, 5000, seconds * 1000).length;
  undeclared.heard("a", 1, 0);
  expect([foundAt(60), foundAt(61)]).toEqual([1, 0]);
  undeclared.heard("a", 1, 600_000);
  expect([foundAt(2400), foundAt(2401)]).toEqual([1, 0]);
});
