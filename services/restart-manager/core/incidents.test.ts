import { expect, test } from "vitest";
import { maskOf } from "../../../lib/mask.ts";
import { isWithin } from "../../../lib/tree-path.ts";
import { isRecipient, retryDelayMs } from "./delivery.ts";
import { changesOf, expired, KEPT_RESOLVED, KEPT_RESOLVED_MS, keyOf } from "./incidents.ts";

const parked = (path, count = 1) => ({ path, kind: "parked", count, owner: "", cause: "why", lastLines: [] });

/** Returns a function that applies report and tells what changed. */
function tracker() {
  const open = new Map();
  let ids = 0;
  return (report) =>
    changesOf(
      open,
      { source: "supervisor", troubles: [], recoveries: [], all: null, ...report },
      0,
      () => `#${++ids}`,
    ).map(({ event, incident }) => {
      if (incident.resolved) open.delete(keyOf(incident));
      else open.set(keyOf(incident), incident);
      return `${event} ${incident.id} ${keyOf(incident)} x${incident.count}`;
    });
}

test("there is one incident for each path and kind, however often it is told", () => {
  const tell = tracker();
  expect(tell({ troubles: [parked("a"), parked("a")] })).toEqual(["opened #1 parked a x1"]);
  expect(tell({ troubles: [parked("a")] })).toEqual([]);
  expect(tell({ troubles: [parked("a", 2), { ...parked("a"), kind: "flapping" }] })).toEqual([
    "updated #1 parked a x2",
    "opened #2 flapping a x1",
  ]);
});

test("a recovery resolves once, and a relapse is a new incident", () => {
  const tell = tracker();
  const recoveries = [{ ...parked("a"), why: "it runs" }];
  tell({ troubles: [parked("a")] });
  expect(tell({ recoveries, troubles: [parked("a")] })).toEqual([
    "resolved #1 parked a x1",
    "opened #2 parked a x1",
  ]);
  expect(tell({ recoveries: [...recoveries, ...recoveries] })).toEqual(["resolved #2 parked a x1"]);
  expect(tell({ recoveries })).toEqual([]);
});

test("a complete list resolves what it leaves out, but only its own source's", () => {
  const tell = tracker();
  tell({ troubles: [parked("a"), parked("b")] });
  tell({ source: "pool-manager", troubles: [{ ...parked("pools/p"), kind: "dead_task" }] });
  expect(tell({ all: new Set(["parked b"]) })).toEqual(["resolved #1 parked a x1"]);
});

test("resolved incidents are pruned by number and by age, and open ones never", () => {
  const resolved = Array.from({ length: KEPT_RESOLVED + 2 }, (_, atMs) => ({
    id: atMs,
    updatedAtMs: atMs,
    resolved: { atMs },
  }));
  const all = [{ id: "open", openedAtMs: 0, updatedAtMs: 0, resolved: null }, ...resolved];
  expect(expired(all, 5000).map(({ id }) => id)).toEqual([1, 0]);
  expect(expired(all, KEPT_RESOLVED_MS + 4).map(({ id }) => id)).toEqual([3, 2, 1, 0]);
});

test("a path selects its replicas and its subtree, and no namesake", () => {
  const paths = ["app", "app.2", "app/web", "apple", "/"];
  expect(paths.filter((path) => isWithin(path, "app/"))).toEqual(["app", "app.2", "app/web"]);
  expect(paths.filter((path) => isWithin(path, "/"))).toEqual(paths);
});

test("the dead tasks of a pool that is a sink reach no pool", () => {
  const sinks = [
    { id: "hook", kind: "webhook" },
    { id: "a", kind: "pool", pool: "a" },
    { id: "b", kind: "pool", pool: "b" },
  ].map((sink) => ({ ...sink, owners: [] }));
  const told = (path, kind = "dead_task") =>
    sinks.filter((sink) => isRecipient(sink, { path, kind, owner: "" }, sinks)).map(({ id }) => id);
  expect(told("pools/a", "limit_breached")).toEqual(["hook"]);
  expect(told("pools/a", "pool_failing")).toEqual(["hook", "a", "b"]);
  expect(told("pools/a")).toEqual(["hook"]);
  expect(told("pools/other")).toEqual(["hook", "a", "b"]);
});

test("retries back off up to a minute", () => {
  expect([1, 2, 3, 9, 5000].map((failures) => retryDelayMs(failures, 0))).toEqual([
    250, 500, 1000, 60_000, 60_000,
  ]);
  expect(retryDelayMs(9, 1)).toBe(48_000);
});

test("environment values and tokens are masked, the longest first", () => {
  const mask = maskOf({
    "s3cret$&key": "KEY",
    "db://me:s3cret$&key@host": "URL",
    info: "LEVEL",
    "first-line\nsecond-line": "PEM",
  });
  expect(mask("info db://me:s3cret$&key@host s3cret$&key second-line /ping/hw1.ab-c.d_ef")).toBe(
    "info ${URL} ${KEY} ${PEM} /ping/${HEARTWOOD_TOKEN}",
  );
});
