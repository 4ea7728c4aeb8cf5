import { expect, test } from "vitest";
import { Reachability } from "./reachability.ts";

test("a peer is settled once it has answered for as long as it was away, and within a minute", () => {
  const reachability = new Reachability();
  const settledAt = (...times) => times.map((nowMs) => reachability.isSettled(nowMs));
  expect(settledAt(0)).toEqual([false]);
  reachability.answered(0);
  expect(settledAt(0)).toEqual([true]);

  reachability.failed("no answer", 1000);
  reachability.failed("still none", 5000);
  expect(settledAt(6000)).toEqual([false]);
  reachability.answered(11_000);
  // A stream that breaks late does not shorten the wait.
  reachability.failed("reset", 12_000);
  reachability.answered(12_100);
  expect(settledAt(20_999, 21_000)).toEqual([false, true]);

  reachability.failed("no answer", 30_000);
  reachability.answered(1_000_000);
  expect(settledAt(1_059_999, 1_060_000)).toEqual([false, true]);
});
