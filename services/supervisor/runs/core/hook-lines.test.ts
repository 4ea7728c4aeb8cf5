import { expect, test } from "vitest";
import { labelLines, withoutHookLines } from "./hook-lines.ts";

test("whole lines are labelled, and an endless one is not held for ever", () => {
  expect(labelLines("check", "a\n\nb")).toEqual({ lines: "[check] a\n[check] \n", rest: "b" });
  expect(labelLines("check", "x".repeat(20_000)).rest).toBe("");
});

test("a hook's lines can be told from the child's", () => {
  const { lines } = labelLines("before_start", "10%\r100%\nready\n");
  expect(withoutHookLines(`one\n${lines}two [check] x\n`)).toBe("one\ntwo [check] x\n");
});
