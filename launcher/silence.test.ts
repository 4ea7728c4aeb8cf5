import { expect, onTestFinished, test, vi } from "vitest";
import { ALIVE_MS } from "../lib/instance/launcher-protocol.ts";
import { Silence } from "./silence.ts";

function watch() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const counts = [];
  return { counts, silence: new Silence((seconds) => counts.push(seconds)) };
}

test("seconds are counted from when a message was due, and afresh after each message", () => {
  const { counts, silence } = watch();
  vi.advanceTimersByTime(ALIVE_MS + 999);
  silence.heard();
  vi.advanceTimersByTime(ALIVE_MS + 3000);
  silence.heard();
  vi.advanceTimersByTime(ALIVE_MS + 1000);
  expect(counts).toEqual([1, 2, 3, 1]);
});

test("in a hurry every second counts, and nothing counts once it is stopped", () => {
  const { counts, silence } = watch();
  silence.hurry();
  vi.advanceTimersByTime(2000);
  silence.heard();
  vi.advanceTimersByTime(1000);
  silence.stop();
  silence.heard();
  vi.advanceTimersByTime(60_000);
  expect(counts).toEqual([1, 2, 1]);
});
