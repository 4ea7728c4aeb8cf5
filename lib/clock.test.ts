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

test("an announced gap counts in full, and a pause that outlasts it is left out", () => {
  let sourceMs = 0;
  const clock = new SteadyClock(0, () => sourceMs);
  clock.expectGap(5000);
  sourceMs += 5000;
  expect(clock.nowMs()).toBe(5000);
  sourceMs += 5000;
  expect(clock.nowMs()).toBe(6500);
  clock.expectGap(5000);
  sourceMs += 3_600_000;
  expect(clock.nowMs()).toBe(8000);
});

test("it is awaited until each sleep has ended and each callback is made or cancelled", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const clock = new SteadyClock(0, () => Date.now());
  const cancelMade = clock.at(100, () => {});
  vi.advanceTimersByTime(100);
  expect(clock.isAwaited).toBe(false);
  const cancel = clock.at(9000, () => {});
  cancelMade();
  expect(clock.isAwaited).toBe(true);
  cancel();
  expect(clock.isAwaited).toBe(false);
  const stop = new AbortController();
  const slept = clock.sleep(9000, stop.signal);
  expect(clock.isAwaited).toBe(true);
  stop.abort();
  await slept;
  expect(clock.isAwaited).toBe(false);
});
