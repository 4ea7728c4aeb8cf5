import { expect, test } from "vitest";
import { exampleSettings } from "../../../test/support/pool-settings.ts";
import { dispositionOf, OVERDUE_MS, sharedDeath, unseenDeath } from "./attempts.ts";

const failure = { message: "no", stack: "at x" };
const failed = { kind: "failed", failure, permanent: false };
const postponed = (afterMs) => ({ kind: "postponed", failure, afterMs, rateLimited: false });
const FRESH = { attempt: 1, suspected: false, isolation: 0 };
const disposition = (ending, attempt, changes, circumstances) =>
  dispositionOf(ending, { ...FRESH, ...attempt }, exampleSettings(changes), {
    wallMs: 0,
    random: 0,
    ...circumstances,
  });

test("retries wait 1, 2, 4… seconds and up to a quarter more, at most an hour, and the last failure is death", () => {
  const delays = (random) =>
    [1, 2, 3, 2000].map(
      (attempt) => disposition(failed, { attempt }, { maxAttempts: 5000 }, { random }).delayMs,
    );
  expect([delays(0), delays(1)]).toEqual([
    [1000, 2000, 4000, 2_880_000],
    [1250, 2500, 5000, 3_600_000],
  ]);
  expect(disposition(failed, { attempt: 2 }, { retry: { delayMs: 50, maxDelayMs: 999 } }).delayMs).toBe(100);
  expect(disposition(failed, { attempt: 3 })).toEqual({ kind: "dead", failure });
  expect(disposition({ ...failed, permanent: true }).kind).toBe("dead");
});

test("an interruption, a shared death or an open breaker costs nothing, even on the last attempt", () => {
  const last = { attempt: 3, suspected: true, isolation: 4 };
  expect(disposition({ kind: "interrupted" }, last)).toEqual({
    kind: "requeue",
    suspected: true,
    isolation: 4,
  });
  expect(disposition({ kind: "suspected", isolation: 2 }, last)).toEqual({
    kind: "requeue",
    suspected: true,
    isolation: 2,
  });
  expect(disposition(failed, last, {}, { failuresAreFree: true })).toMatchObject({
    kind: "retry",
    free: true,
    failure,
  });
  expect(disposition({ ...failed, permanent: true }, {}, {}, { failuresAreFree: true }).kind).toBe("dead");
});

test("a task that killed or hung a shared process is kept apart, and one that only failed is not", () => {
  const isolation = (ending) => disposition(ending, { isolation: 8 }, { type: "async" }).isolation;
  expect(isolation({ kind: "crashed", reason: "died" })).toBe(1);
  expect(isolation({ kind: "timed_out", timeoutMs: 1, hung: true })).toBe(1);
  expect(isolation({ kind: "timed_out", timeoutMs: 1, hung: false })).toBe(0);
  expect(isolation(failed)).toBe(0);
});

test("a task that is told to wait does so for at least that long, at no cost until a day has passed", () => {
  const after = (wallMs, afterMs, attempt = 3) =>
    disposition(postponed(afterMs), { attempt, postponedAtMs: wallMs ? 0 : undefined }, {}, { wallMs });
  expect(after(0, 7000)).toMatchObject({ kind: "retry", free: true, delayMs: 7000, postponedAtMs: 0 });
  expect(after(0, 9 * OVERDUE_MS).delayMs).toBe(OVERDUE_MS);
  expect([0, 20_000, OVERDUE_MS - 1].map((wallMs) => after(wallMs, 0).delayMs)).toEqual([
    1000, 10_000, 60_000,
  ]);
  expect(after(OVERDUE_MS - 1, 5).free).toBe(true);
  expect(after(OVERDUE_MS, 5, 1)).toMatchObject({ kind: "retry", free: false, postponedAtMs: 0 });
  expect(after(OVERDUE_MS, 5)).toMatchObject({
    kind: "dead",
    failure: { message: "it has been put off for over a day: no" },
  });
});

test("deaths that repeat halve the suspects, until the culprit is alone", () => {
  const isolations = [];
  for (let tasks = Array(99).fill(FRESH); tasks.length > 1; ) {
    const { isolation } = sharedDeath(tasks)(tasks[0]);
    isolations.push(isolation);
    tasks = Array(isolation || tasks.length).fill({ ...FRESH, suspected: true, isolation });
  }
  expect(isolations).toEqual([0, 50, 25, 13, 7, 4, 2, 1]);
  const repeater = { ...FRESH, suspected: true };
  expect(
    [repeater, FRESH].map(sharedDeath([repeater, FRESH, FRESH])).map(({ isolation }) => isolation),
  ).toEqual([1, 0]);
  expect(sharedDeath([FRESH, FRESH], true)(FRESH).isolation).toBe(1);
});

test.for([0, 1, 50])(
  "a task that brings down a host with %i fresh others on it each time ends as dead",
  (others) => {
    let [task, deaths] = [FRESH, 0];
    for (let next = {}; next.kind !== "dead" && deaths < 20; deaths++) {
      next = disposition(unseenDeath([task, ...Array(others).fill(FRESH)], "went")(task), task, {
        type: "async",
      });
      task = { ...next, attempt: task.attempt + Number(next.kind === "retry") };
    }
    expect(deaths).toBe(others === 0 ? 4 : 5);
  },
);
