import { expect, onTestFinished, test, vi } from "vitest";
import { SteadyClock } from "./clock.ts";

test("it follows its source from where it was left, and leaves out a pause", () => {
  let sourceMs = 500;
  const clock = new SteadyClock(10_000, () => sourceMs);
  sourceMs += 900;
  expect(clock.nowMs()).toBe(10_900);
  sourceMs += 3_600_000;
  expect(clock.nowMs()).toBe(12_400);
});

test("a callback is due by the clock's own time, unless it is cancelled", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let sourceMs = 0;
  const clock = new SteadyClock(0, () => sourceMs);
  const calls: string[] = [];
  clock.at(2000, () => calls.push("kept"));
  const cancel = clock.at(2000, () => calls.push("cancelled"));
  sourceMs += 3_600_000;
  vi.advanceTimersByTime(2000);
  expect(calls).toEqual([]);
  cancel();
  sourceMs += 500;
  vi.advanceTimersByTime(500);
  expect(calls).toEqual(["kept"]);
});
