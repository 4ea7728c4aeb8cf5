import { expect, test } from "vitest";
import { sequenceOf } from "./keys.ts";

test.each([
  ["Enter", "\r"],
  ["escape", "\x1b"],
  ["C-c", "\x03"],
  ["c-C", "\x03"],
  ["C-]", "\x1d"],
  ["C-Space", "\0"],
  ["M-x", "\x1bx"],
  ["C-M-a", "\x1b\x01"],
  ["S-Tab", "\x1b[Z"],
  ["Up", "\x1b[A"],
  ["C-Left", "\x1b[1;5D"],
  ["F1", "\x1bOP"],
  ["S-F5", "\x1b[15;2~"],
  ["PageDown", "\x1b[6~"],
  ["-", "-"],
  ["é", "é"],
  ...["", "C-", "Ctrl-c", "C-1", "S-Enter", "F13", "constructor", "hello"].map((name) => [name, undefined]),
])("the key %j sends %j", (name, sent) => {
  expect(sequenceOf(name)).toBe(sent);
});

test("the arrows follow the program's mode", () => {
  expect([sequenceOf("Up", true), sequenceOf("S-Up", true)]).toEqual(["\x1bOA", "\x1b[1;2A"]);
});
