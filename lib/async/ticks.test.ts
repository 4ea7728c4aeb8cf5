import { expect, onTestFinished, test, vi } from "vitest";
import { endingOnSecondMs, endingOnTickMs, everyTick, untilTickMs } from "./ticks.ts";

test("the next tick is on a multiple of the period, and one that fires early does not come twice", () => {
  expect([7000, 7400, 7979, 7999].map((nowMs) => nowMs + untilTickMs(1000, nowMs))).toEqual([
    8000, 8000, 8000, 9000,
  ]);
});

test("a long delay is moved to end on a tick, and a short or odd one is kept", () => {
  expect([123, 4999, 6000, 6200].map((delayMs) => endingOnSecondMs(delayMs, 400))).toEqual([
    123, 4999, 5600, 6600,
  ]);
  expect([123, 7000, 5000, 60_000].map((delayMs) => endingOnTickMs(delayMs, 1400))).toEqual([
    123, 7000, 3600, 58_600,
  ]);
});

test("slower work is due once in each of its periods, also when its own tick was missed", () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  let nowMs = 300;
  vi.spyOn(process, "hrtime").mockImplementation(() => [Math.floor(nowMs / 1000), (nowMs % 1000) * 1e6]);
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const dueAtMs = [];
  const stop = everyTick(1000, (isDue) => isDue(5000) && dueAtMs.push(nowMs));
  for (nowMs of [1000, 4000, 4999, 6000, 9000, 11_500, 12_000, 15_001]) vi.advanceTimersToNextTimer();
  expect(dueAtMs).toEqual([4999, 11_500, 15_001]);
  stop();
  expect(vi.getTimerCount()).toBe(0);
});
