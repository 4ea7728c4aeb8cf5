import { expect, test } from "vitest";
import { exampleSettings } from "../../../test/support/pool-settings.ts";
import { fateOf } from "./attempts.ts";

const failed = { kind: "failed", failure: { message: "no", stack: "at x" }, permanent: false };
const fate = (ending, attempt, changes) =>
  fateOf(ending, { attempt, alone: false }, exampleSettings(changes));

test("retries wait 1, 2, 4… seconds, at most an hour, and the last failure is death", () => {
  const delays = [1, 2, 3, 4, 2000].map((attempt) => fate(failed, attempt, { maxAttempts: 5000 }).delayMs);
  expect(delays).toEqual([1000, 2000, 4000, 8000, 3_600_000]);
  expect(fate(failed, 3)).toEqual({ kind: "dead", failure: failed.failure });
  expect(fate({ ...failed, permanent: true }, 1).kind).toBe("dead");
});

test("an interruption or a shared death costs nothing, even on the last attempt", () => {
  expect(fate({ kind: "interrupted" }, 3)).toEqual({ kind: "requeue", alone: false });
  expect(fate({ kind: "suspected" }, 3)).toEqual({ kind: "requeue", alone: true });
  expect(fateOf({ kind: "interrupted" }, { attempt: 1, alone: true }, exampleSettings()).alone).toBe(true);
});

test("a task that killed or hung a shared process is kept apart, and one that only failed is not", () => {
  const alone = (ending) => fate(ending, 1, { type: "async" }).alone;
  expect(alone({ kind: "crashed", reason: "died" })).toBe(true);
  expect(alone({ kind: "timed_out", timeoutMs: 1, hung: true })).toBe(true);
  expect(alone({ kind: "timed_out", timeoutMs: 1, hung: false })).toBe(false);
  expect(alone(failed)).toBe(false);
});
