import { expect, test } from "vitest";
import { RECOVERY_MS, REFUSED_FOR_MS, Throttle } from "./throttle.ts";

const limit = (changes) => ({ afterMs: 0, isRepeat: false, stillRunning: 0, error: "429", ...changes });

test("a rate limit pauses the pool as asked, which then speeds up from what the API had accepted", () => {
  const throttle = new Throttle();
  expect(throttle.room(500, 0)).toBe(Number.POSITIVE_INFINITY);
  for (const stillRunning of [9, 5]) throttle.limited(limit({ afterMs: 3000, stillRunning }), 0);
  expect([2999, 3000, 5000, 7000].map((nowMs) => throttle.room(2, nowMs))).toEqual([0, 3, 8, 18]);
  expect([2999, 3000].map((ms) => throttle.isActive(RECOVERY_MS + ms))).toEqual([true, false]);
});

test("one task's long wait does not stop the pool for as long", () => {
  const pauseMs = (changes) => {
    const throttle = new Throttle();
    throttle.limited(limit(changes), 0);
    return throttle.pauseLeftMs(0);
  };
  expect([{}, { afterMs: 1e9 }, { afterMs: 1e9, isRepeat: true }].map(pauseMs)).toEqual([1000, 60_000, 5000]);
});

test("refusals that last are a problem, until a task succeeds", () => {
  const throttle = new Throttle();
  const at = (nowMs) => {
    throttle.limited(limit(), nowMs);
    return throttle.lastingRefusal;
  };
  expect([0, REFUSED_FOR_MS - 1, REFUSED_FOR_MS].map(at)).toEqual([undefined, undefined, "429"]);
  throttle.succeeded();
  expect(at(REFUSED_FOR_MS + 1)).toBeUndefined();
});
