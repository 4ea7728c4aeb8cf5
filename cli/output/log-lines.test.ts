import { expect, test } from "vitest";
import { Prefixer, RawLines } from "./log-lines.ts";

const part = (path, text, partial = false) => ({ path, data: Buffer.from(text), partial });
const PARTS = [
  part("a", "load", true),
  part("a", "ing", true),
  part("b", "one"),
  part("a", " done", true),
  part("a", ""),
  part("a", "two"),
];

test("a line that comes in parts is joined, and never mixed with another child's", () => {
  const prefixer = new Prefixer();
  const shown = PARTS.map((line) => prefixer.lines([line])).join("");
  expect(shown.match(/[ab] \|.*\n/g)).toEqual(["a | loading\n", "b | one\n", "a |  done\n", "a | two\n"]);
  expect(new RawLines().lines(PARTS).toString()).toBe("loading\none\n done\ntwo\n");
});
