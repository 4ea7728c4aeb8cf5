import { expect, test } from "vitest";
import { excerptOf } from "./excerpt.ts";

const FRAMES = ["    at a", "    at onError", "    at c", "    at d", "Node.js v20"];

test("an error that its stack trace has pushed out is kept", () => {
  expect(excerptOf(["starting", "Error: no key", ...FRAMES], 4)).toEqual([
    "Error: no key",
    "…",
    "    at d",
    "Node.js v20",
  ]);
});

test("otherwise it is the last lines", () => {
  expect(excerptOf(FRAMES, 3)).toEqual(FRAMES.slice(-3));
  expect(excerptOf([...FRAMES, "KeyError: 'a'"], 3)).toEqual(["    at d", "Node.js v20", "KeyError: 'a'"]);
});
