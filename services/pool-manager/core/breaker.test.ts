import { expect, test } from "vitest";
import { Breaker, FREE_FAILURES_MS } from "./breaker.ts";

function failing(tasks, threshold = 3) {
  const breaker = new Breaker();
  for (const task of tasks) breaker.failed(task, `${task} failed`, threshold, 0);
  return breaker;
}

test("it opens once enough different tasks have failed with no success between them", () => {
  const breaker = failing("abab");
  expect(breaker.open).toBeUndefined();
  breaker.close();
  for (const task of "cd") breaker.failed(task, "no", 3, 5);
  expect(breaker.open).toBeUndefined();
  breaker.failed("e", "down", 3, 7);
  expect(breaker.open).toMatchObject({ sinceMs: 7, error: "down" });
  expect([6, 7].map((ms) => breaker.failuresAreFree(FREE_FAILURES_MS + ms))).toEqual([true, false]);
  breaker.close();
  expect([breaker.open, breaker.waitMs(7), failing("abcdef", 0).open]).toEqual([undefined, 0, undefined]);
});

test("trials go one at a time, and never 30 s apart", () => {
  const breaker = failing("abc");
  const gapsMs = [];
  for (let nowMs = 0; nowMs < 2 * FREE_FAILURES_MS; ) {
    gapsMs.push(breaker.waitMs(nowMs));
    nowMs += gapsMs.at(-1);
    breaker.trialStarted("lease");
    expect(breaker.waitMs(nowMs + FREE_FAILURES_MS)).toBe(Number.POSITIVE_INFINITY);
    breaker.trialEnded(nowMs);
  }
  expect([Math.min(...gapsMs), Math.round(Math.max(...gapsMs))]).toEqual([250, 25_000]);
});

test("trials take the newest task first and after each arrival, and reach every other", () => {
  const breaker = failing("abc");
  const positions = Array.from({ length: 200 }, () => breaker.nextPosition(100));
  expect([positions[0], positions.lastIndexOf(1)]).toEqual([1, 0]);
  expect(new Set(positions.slice(1).map((position) => Math.floor(position * 100))).size).toBe(100);
  expect([101, 102, 103].map((tasks) => breaker.nextPosition(tasks) === 1)).toEqual([true, false, true]);
});

test("in a run of failures, a task keeps its last attempt only while untried tasks wait", () => {
  const breaker = failing("ab", 10);
  expect([breaker.shouldSpare("a", 3), breaker.shouldSpare("a", 2), breaker.shouldSpare("c", 3)]).toEqual([
    true,
    false,
    false,
  ]);
  expect(failing("aa", 10).shouldSpare("a", 99)).toBe(false);
});
