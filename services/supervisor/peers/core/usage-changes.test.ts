import { expect, test } from "vitest";
import { addFigures, canWait, changesBetween } from "./usage-changes.ts";

const QUIET = { cpuPercent: 0, memoryBytes: 100, handles: 3 };
const roundOf = (figures) => new Map<string, typeof QUIET>(Object.entries(figures));

test("only the paths whose figures have changed are sent", () => {
  const changed = {
    b: { ...QUIET, cpuPercent: 1 },
    c: { ...QUIET, memoryBytes: 1 },
    d: { ...QUIET, handles: 1 },
  };
  const earlier = roundOf({ a: QUIET, b: QUIET, c: QUIET, d: QUIET });
  expect(changesBetween(earlier, roundOf({ a: { ...QUIET }, ...changed }))).toEqual(roundOf(changed));
});

test("all is sent when a path has come or gone", () => {
  for (const later of [{ a: QUIET }, { a: QUIET, c: QUIET }, { a: QUIET, b: QUIET, c: QUIET }])
    expect(changesBetween(roundOf({ a: QUIET, b: QUIET }), roundOf(later))).toBeUndefined();
});

test("the two runs of a path are added up", () => {
  const round = new Map();
  for (const cpuPercent of [1, 2]) addFigures(round, "web", { ...QUIET, cpuPercent });
  expect(round).toEqual(roundOf({ web: { cpuPercent: 3, memoryBytes: 200, handles: 6 } }));
});

test("a round waits, up to five times, only while no child changes and our own services are quiet", () => {
  const earlier = roundOf({
    web: QUIET,
    "system/gateway": QUIET,
    "system/supervisor": { ...QUIET, cpuPercent: 9 },
  });
  const waits = (changes, held = 0) => canWait(earlier, roundOf(changes), held);
  expect([waits({}), waits({}, 4), waits({}, 5)]).toEqual([true, true, false]);
  expect(waits({ "system/gateway": { cpuPercent: 0.1, memoryBytes: 200, handles: 4 } })).toBe(true);
  expect(waits({ "system/gateway": { ...QUIET, cpuPercent: 1 } })).toBe(false);
  expect(waits({ "system/supervisor": QUIET })).toBe(false);
  expect(waits({ web: { ...QUIET, handles: 4 } })).toBe(false);
});
