import { expect, test } from "vitest";
import { shortenLine } from "../../lib/log-line.ts";
import { drawLine, withMatches } from "./terminal.ts";

const textOf = (line) =>
  drawLine(line)
    .spans.map(({ text }) => text)
    .join("");

test.each([
  ["10%\r50%\r100%", "100%"],
  ["a long line\rshort", "shortg line"],
  ["a long line\r\x1b[Kshort", "short"],
  ["spinning\x1b[2K\x1b[1Gdone", "done"],
  ["abc\x1b[2D\x1b[1K", "  c"],
  ["ab\b\bc\x1b[3Cd\r", "cb  d"],
  ["\x1b]0;title\x07\x1b[?25l\x1b(B\x1b[2Atext\x1b[3", "text"],
  ["\x1b]8;;https://example.org\x1b\\link\x1b]8;;\x1b\\", "link"],
  ["\x1b[8m🌳\x07\u202e", "🌳\\x07\\u202e"],
  ["\x1b[999999999Cx", `${" ".repeat(1000)}x`],
])("%j is left as %j", (line, shown) => {
  expect(textOf(line)).toBe(shown);
});

test("colours are kept with their text, and go on into the next line", () => {
  const { spans, style } = drawLine("\x1b[1;91ma\x1b[22;38;5;196;44mb\x1b[mc\x1b[38:2::1:2:3md");
  expect(spans).toMatchObject([
    { text: "a", style: { bold: true, colour: 1 } },
    { text: "b", style: { bold: false, colour: "rgb(255 0 0)", ground: 4 } },
    { text: "c" },
    { text: "d", style: { colour: "rgb(1 2 3)" } },
  ]);
  expect(spans[2].style).toEqual({});
  expect(drawLine("e", style).spans).toEqual([{ text: "e", style: { colour: "rgb(1 2 3)" } }]);
});

test("a search's text is marked across colours, and is no pattern", () => {
  const pieces = withMatches(drawLine("a.\x1b[31mB axb a.b").spans, "A.b");
  expect(pieces.map(({ text, isMatch }) => (isMatch ? `[${text}]` : text)).join("")).toBe(
    "[a.][B] axb [a.b]",
  );
});

test("a progress bar that has been shortened still ends as it would have", () => {
  const bar = Array.from({ length: 5000 }, (_, step) => `\r${step} of 4999`).join("");
  expect(textOf(shortenLine(bar))).toBe("4999 of 4999");
  expect(shortenLine(`${"x".repeat(9000)}\r`)).toBe(`${"x".repeat(8000)}…`);
});
