import { expect, test } from "vitest";
import { OldMatch } from "./old-match.ts";

test("an old line is not over while it is cleared and drawn again, but is once it has stayed away", () => {
  const old = new OldMatch();
  const at = (nowMs, isOnScreen) => old.isOver(() => isOnScreen, nowMs);
  expect([at(0, true), at(5000, false), at(5010, true), at(9000, true)]).not.toContain(true);
  expect([at(10_000, false), at(10_500, false), at(11_000, true)]).toEqual([false, false, true]);
});
