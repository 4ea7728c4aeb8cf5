import fc from "fast-check";
import { expect, test } from "vitest";
import { compact, fallsBelowAtMs, sumWithin } from "./window.ts";

const DAY_MS = 86_400_000;

test("a window's sum is never too low, and holds nothing older than 65/64 of the window", () => {
  const gap = fc.oneof(fc.nat(20), fc.nat(3000), fc.nat(600_000));
  fc.assert(
    fc.property(
      fc.array(fc.tuple(gap, fc.nat(1000)), { size: "max", maxLength: 150 }),
      fc.integer({ min: 1000, max: DAY_MS / 10 }),
      (steps, perMs) => {
        let [nowMs, buckets] = [1e12, []];
        const exact = [];
        for (const [gapMs, units] of steps) {
          nowMs += gapMs;
          exact.push([nowMs, String(units)]);
          buckets = compact([...buckets, exact.at(-1)], nowMs, DAY_MS);
        }
        const sum = sumWithin(buckets, perMs, nowMs);
        expect(sum).toBeGreaterThanOrEqual(sumWithin(exact, perMs, nowMs));
        expect(sum).toBeLessThanOrEqual(sumWithin(exact, perMs + Math.max(perMs / 64, 16), nowMs));
      },
    ),
  );
});

test("a year of reports takes bounded space, and loses nothing", () => {
  let [nowMs, buckets, count] = [0, [], 0n];
  // Ever closer together, so that every age has as many as it can hold.
  for (let ageMs = 365 * DAY_MS; ageMs > 1; ageMs *= 0.995, count++) {
    nowMs = Math.round(400 * DAY_MS - ageMs);
    buckets.push([nowMs, "1"]);
    if (count % 20n === 0n) buckets = compact(buckets, nowMs, 366 * DAY_MS);
  }
  buckets = compact(buckets, nowMs, 366 * DAY_MS);
  expect(buckets.length).toBeLessThan(2500);
  expect(sumWithin(buckets, 366 * DAY_MS, nowMs)).toBe(count);
});

test("it knows when a sum will have fallen", () => {
  const buckets = [
    [100, "5"],
    [200, "3"],
    [300, "2"],
  ];
  expect([11n, 10n, 6n, 5n, 1n].map((units) => fallsBelowAtMs(buckets, 1000, units))).toEqual([
    0, 1100, 1100, 1200, 1300,
  ]);
});
