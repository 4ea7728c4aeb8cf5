import { expect, test, vi } from "vitest";
import { Pacer } from "./pacer.ts";

test("work is done at once until the slice is used up, and the rest in order in later turns", async () => {
  let nowMs = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  const pacer = new Pacer();
  const done = [];
  for (const number of [1, 2, 3, 4, 5])
    pacer.do(() => {
      done.push(number);
      nowMs += 15;
    });
  const seen = [[...done]];
  for (let turn = 0; turn < 2; turn++)
    seen.push(await new Promise((resolve) => setImmediate(() => resolve([...done]))));
  clock.mockRestore();
  expect(seen).toEqual([
    [1, 2],
    [1, 2, 3, 4],
    [1, 2, 3, 4, 5],
  ]);
});

test("slices grow with the time that the rest of a turn takes, up to a limit", async () => {
  let nowMs = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  const pacer = new Pacer();
  let done = 0;
  for (let count = 0; count < 33; count++)
    pacer.do(() => {
      done += 1;
      nowMs += 10;
    });
  const seen = [done];
  for (const restMs of [30, 5000, 0]) {
    nowMs += restMs;
    seen.push(await new Promise((resolve) => setImmediate(() => resolve(done))));
  }
  clock.mockRestore();
  expect(seen).toEqual([2, 11, 31, 33]);
});
