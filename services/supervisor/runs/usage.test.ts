import { expect, test } from "vitest";
import { UsageMeter } from "./usage.ts";

function meterOf(count, hostParts = {}) {
  const clock = { atMs: 0, nowMs: () => clock.atMs };
  const ids = Array.from({ length: count }, (_, index) => index + 1);
  const runOf = (id, path) => ({
    id,
    path,
    record: { run: id, main: { pid: id }, recipe: { path }, startedWallMs: Date.now() },
  });
  const runs = new Map(ids.map((id) => [id, { run: runOf(id, `child.${id}`) }]));
  const looked = [];
  const host = {
    families: (heads) => {
      looked.push(heads.map(({ run }) => run));
      return new Map(heads.map(({ run, main }) => [run, [main]]));
    },
    usage: () => ({ cpuMs: 0, memoryBytes: 1, handles: 1 }),
    ...hostParts,
  };
  return {
    meter: new UsageMeter(host, { runs, spawns: { isBehind: false } }, clock),
    clock,
    runs,
    ids,
    looked,
  };
}

test("a round measures a bounded number of families, and the oldest readings go first", () => {
  const { meter, clock, ids, looked } = meterOf(450);
  for (; clock.atMs < 4000; clock.atMs += 1000) meter.sample();
  expect(looked.map(({ length }) => length)).toEqual([200, 200, 200, 200]);
  expect(looked.flat()).toEqual([...ids, ...ids.slice(0, 350)]);
  expect(ids.filter((id) => !meter.readings.get(id))).toEqual([]);
});

test("only what is wanted and due is measured, and a run that has ended is forgotten", () => {
  const { meter, clock, runs, looked } = meterOf(450);
  const isLast = (path) => path === "child.450";
  meter.sample(undefined, isLast);
  clock.atMs = 5000;
  meter.sample(10_000, isLast);
  expect(looked).toEqual([[450]]);
  runs.delete(450);
  meter.sample();
  expect(meter.readings.get(450)).toBeUndefined();
});

test("a round goes on until every run is measured, and between rounds only a new run is", () => {
  const { meter, clock, runs, looked } = meterOf(450);
  const tickUntil = (endMs) => {
    for (; clock.atMs < endMs; clock.atMs += 1000) meter.tick(clock.atMs % 10_000 === 0);
    return looked.splice(0).map(({ length }) => length);
  };
  expect(tickUntil(5000)).toEqual([200, 200, 50]);
  runs.set(451, {
    run: { id: 451, path: "new", record: { run: 451, recipe: { path: "new" }, startedWallMs: 0 } },
  });
  expect(tickUntil(10_000)).toEqual([1]);
  expect(tickUntil(20_000)).toEqual([200, 200, 51]);
});

test("one call takes in all the quiet families, and measures only those that have run", () => {
  const cpuNs = new Map();
  const { meter, clock, ids, looked } = meterOf(450, { activity: ([{ pid }]) => cpuNs.get(pid) ?? 0 });
  for (; clock.atMs < 10_000; clock.atMs += 1000) meter.tick(clock.atMs === 0);
  expect(looked.splice(0).flat()).toEqual(ids);
  cpuNs.set(440, 1);
  meter.tick(true);
  expect(looked).toEqual([[440]]);
  expect(ids.filter((id) => meter.readings.get(id).atMs !== 10_000)).toEqual([]);
});

test("a family that ran while it was being measured is measured again, since it may have forked", () => {
  let cpuNs = 0;
  const usage = () => {
    cpuNs = 1;
    return { cpuMs: 0, memoryBytes: 1, handles: 1 };
  };
  const { meter, clock, looked } = meterOf(1, { activity: () => cpuNs, usage });
  for (; clock.atMs < 3000; clock.atMs += 1000) meter.sample();
  expect(looked).toEqual([[1], [1], []]);
});
