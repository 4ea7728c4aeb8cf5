import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { LogFile } from "./log-file.ts";
import { readPage } from "./pages.ts";

const END = { wallMs: Number.MAX_SAFE_INTEGER };
const { signal } = new AbortController();

/** Pages from a position to one end, and returns the pages in the order of their lines. */
async function walk(files, start, forward, size, select = (text) => text) {
  const pages = [];
  for (let from = start; from; from = forward ? pages.at(-1).later : pages.at(-1).earlier)
    pages.push(await readPage(files, { from, forward, size, select }, signal));
  return forward ? pages : pages.reverse();
}

const linesOf = (pages) => pages.flatMap((page) => page.lines);

test("pages from any moment, in either direction, give each line of several rotated logs once and in order", async () => {
  const write = fc.record({
    path: fc.constantFrom("a", "b", "c"),
    // Many lines share a millisecond, and some span several blocks.
    laterMs: fc.constantFrom(0, 0, 0, 1, 5),
    length: fc.constantFrom(0, 0, 10, 3000, 40_000),
  });
  const writes = fc.array(write, { maxLength: 60, size: "max" });
  const property = fc.asyncProperty(
    writes,
    fc.nat(80),
    fc.integer({ min: 1, max: 20 }),
    async (all, atMs, size) => {
      const folder = scratchFolder();
      const files = new Map(["a", "b", "c"].map((path) => [path, join(folder, `${path}.log`)]));
      const logs = new Map(
        [...files].map(([path, file]) => [path, new LogFile({ file, maxSizeBytes: 100_000, maxFiles: 99 })]),
      );
      let wallMs = 1;
      const written = all.map(({ path, laterMs, length }, index) => {
        wallMs += laterMs;
        const text = length === 0 && index % 2 ? "" : `${index}${"x".repeat(length)}`;
        logs.get(path).append(`${text}\n`, wallMs);
        return { path, wallMs, text };
      });
      for (const log of logs.values()) log.close();
      const ordered = written.toSorted((a, b) => a.wallMs - b.wallMs || a.path.localeCompare(b.path));

      expect(linesOf(await walk(files, END, false, size))).toEqual(ordered);
      const before = await walk(files, { wallMs: atMs }, false, size);
      expect(linesOf(before)).toEqual(ordered.filter((line) => line.wallMs <= atMs));
      // Turning round at the oldest page gives all that follows it.
      const after = await walk(files, before[0].later, true, size);
      expect([...before[0].lines, ...linesOf(after)]).toEqual(ordered);
      const found = await walk(files, END, false, size, (text) => (text.startsWith("1") ? text : undefined));
      expect(linesOf(found)).toEqual(ordered.filter(({ text }) => text.startsWith("1")));
    },
  );
  await fc.assert(property, { numRuns: 40, seed: 1 });
});

test("a position outlasts a rotation and a step of the clock, and a line with no newline is there", async () => {
  const file = join(scratchFolder(), "a.log");
  const log = new LogFile({ file, maxSizeBytes: 100, maxFiles: 9 });
  const files = new Map([["a", file]]);
  for (const [text, wallMs] of [
    ["one", 10],
    ["two", 30],
    ["three", 20],
  ])
    log.append(`${text}\n`, wallMs);
  const page = await readPage(files, { from: END, forward: false, size: 1, select: (text) => text }, signal);
  log.append("four\nfive\nsix\nopen", 40);
  log.close();
  const textsOf = async (forward) =>
    linesOf(await walk(files, page.earlier, forward, 2)).map(({ text }) => text);
  expect(await textsOf(false)).toEqual(["one", "two"]);
  expect(await textsOf(true)).toEqual(["three", "four", "five", "six", "open"]);
});
