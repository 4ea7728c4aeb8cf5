import fc from "fast-check";
import { expect, test } from "vitest";
import { LastLines } from "./last-lines.ts";

function linesOf(text, readBytes = 65_536) {
  const bytes = Buffer.from(text).toString("latin1");
  const last = new LastLines();
  for (let at = 0; at < bytes.length; at += readBytes) last.add(bytes.slice(at, at + readBytes));
  return last.lines;
}

test("they are the last 20, however the output was split into reads", () => {
  const lines = fc.array(fc.stringMatching(/^[aé ]{0,9}$/), { maxLength: 60, size: "max" });
  const property = fc.property(lines, fc.integer({ min: 1, max: 400 }), (written, readBytes) => {
    const text = written.map((line) => `${line}\r\n`).join("");
    expect(linesOf(text, readBytes)).toEqual(written.slice(-20));
    expect(linesOf(`${text}more> `, readBytes)).toEqual([...written, "more> "].slice(-20));
  });
  fc.assert(property, { seed: 1 });
});

test.for([
  ["x", "\n", 65_536],
  ["x", "", 777],
  ["语", "\nbye\n", 1000],
  ["🌲", "\n", 65_536],
])("a long line of %s keeps both its ends", ([filler, after, readBytes]) => {
  const [first, long] = linesOf(`first\nError:${filler.repeat(100_000)}end${after}`, readBytes);
  expect(first).toBe("first");
  expect(long).toBe(`Error:${filler.repeat(1294)} … ${filler.repeat(1297)}end`);
});

test("a cut splits no word, and many long lines take bounded room", () => {
  const lines = linesOf(`${"a-secret-value ".repeat(1000)}\n`.repeat(30));
  expect(lines).toHaveLength(2);
  expect(new Set(lines[1].trim().split(" "))).toEqual(new Set(["a-secret-value", "…"]));
});
