import { expect, test } from "vitest";
import { Controller } from "./wait.ts";

test("a controller's signal has fired after an abort, whether it was asked for before or after", () => {
  const [early, late] = [new Controller(), new Controller()];
  let fired = 0;
  early.signal.addEventListener("abort", () => fired++);
  expect([early.signal.aborted, late.isAborted]).toEqual([false, false]);
  for (const controller of [early, early, late]) controller.abort();
  expect([fired, late.isAborted, late.signal.aborted]).toEqual([1, true, true]);
});
