import { expect, test } from "vitest";
import { busyMeter } from "./busy.ts";

/** Whether any of these seconds, with the CPU time used in each, finds the process busy. */
function isEverBusy(seconds: number[]): boolean {
  const isBusy = busyMeter();
  let usedMs = 0;
  return seconds.some((cpuMs, index) => {
    usedMs += cpuMs;
    return isBusy((index + 1) * 1000, usedMs);
  });
}

test("a short start and a day of little work are not busy, and a long start or a steady load is", () => {
  expect(isEverBusy([700, ...Array(86_400).fill(20)])).toBe(false);
  expect(isEverBusy([700, 700])).toBe(true);
  expect(isEverBusy(Array(30).fill(100))).toBe(true);
});
