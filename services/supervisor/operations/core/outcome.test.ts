import { expect, test } from "vitest";
import { describeHalt } from "./outcome.ts";

const halt = { path: "web", text: "the roll halted" };
const mask = (text: string): string => text.replace("hunter2", "***");

test("a halted roll quotes its own replica, and names what else the command broke", () => {
  const failures = [
    { path: "webhook", text: "exited with code 3", lastLines: ["no such port"] },
    { path: "web.1", text: "exited with code 7", lastLines: ["bad key hunter2"] },
  ];
  expect(describeHalt(halt, failures, mask)).toBe(
    "web: the roll halted\n  | bad key ***\nwebhook exited with code 3",
  );
});

test("a halted roll names only the first few of many other failures", () => {
  const failures = Array.from({ length: 50 }, (_, index) => ({ path: `c${index}`, text: "failed" }));
  const lines = describeHalt(halt, failures, mask).split("\n");
  expect(lines.slice(5)).toEqual(["c4 failed", "`heartwood check` lists what else failed."]);
});
