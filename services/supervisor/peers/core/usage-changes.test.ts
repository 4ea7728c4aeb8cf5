import { expect, test } from "vitest";
import { addFigures, changesBetween } from "./usage-changes.ts";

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
