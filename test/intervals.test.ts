import { expect, onTestFinished, test, vi } from "vitest";
import { clearInterval, setInterval } from "../scripts/aliases/intervals.ts";

test("in the services, an interval of whole slow ticks falls on them, and any other keeps its own time", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  vi.advanceTimersByTime(1300);
  const calls: string[] = [];
  const note = (name) => calls.push(`${name} ${performance.now()}`);
  const handles = [setInterval(note, 10_000, "slow").unref(), setInterval(note, 7000, "odd")];
  vi.advanceTimersByTime(20_000);
  expect(calls).toEqual(["odd 8300", "slow 10000", "odd 15300", "slow 20000"]);
  for (const handle of handles) clearInterval(handle);
  expect(vi.getTimerCount()).toBe(0);
});
