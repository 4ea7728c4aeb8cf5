import { expect, test } from "vitest";
import { SteadyClock } from "./clock.ts";

test("it follows its source from where it was left, and leaves out a pause", () => {
  let sourceMs = 500;
  const clock = new SteadyClock(10_000, () => sourceMs);
  sourceMs += 900;
  expect(clock.nowMs()).toBe(10_900);
  sourceMs += 3_600_000;
  expect(clock.nowMs()).toBe(12_400);
});
