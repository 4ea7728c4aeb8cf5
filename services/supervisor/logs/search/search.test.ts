import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { maskOf } from "../../../../lib/mask.ts";
import { scratchFolder } from "../../../../test/support/folders.ts";
import { rotatedName, stampOf } from "../files.ts";
import { Logs } from "../logs.ts";
import { LONGEST_LINE_BYTES } from "./blocks.ts";
import { filterOf } from "./filter.ts";
import { bytesWithoutMatch, matchingLines } from "./match.ts";

const START_MS = Date.UTC(2026, 2, 1);

const SCRATCH = Buffer.alloc(LONGEST_LINE_BYTES);
const MATCHER = {
  matchingLines: async (request) => matchingLines(request),
  bytesWithoutMatch: async (request) => bytesWithoutMatch(request, SCRATCH),
};

const filterFor = (source, { ignoreCase = false, mask = undefined } = {}) =>
  filterOf({ source, ignoreCase }, MATCHER, mask);

async function read(files, request) {
  const found = [];
  const whole = { lines: null, sinceWallMs: null, ...request };
  let text = "";
  for await (const batch of new Logs().read(files, whole, null, new AbortController().signal)) {
    for (const line of batch.lines) {
      text += line.text;
      if (line.partial) continue;
      found.push({ path: line.path, wallMs: line.wallMs, text: Buffer.from(text, "latin1").toString() });
      text = "";
    }
  }
  return found;
}

async function search(texts, source, options) {
  const file = join(scratchFolder(), "a.log");
  writeFileSync(file, texts.map((text) => `${stampOf(START_MS)}${text}\n`).join(""));
  return (await read(new Map([["a", file]]), { filter: filterFor(source, options) })).map(({ text }) => text);
}

test("any pattern, period and count gives what a plain look at every line would, across rotated files", async () => {
  const text = fc.oneof(
    { weight: 12, arbitrary: fc.stringMatching(/^[abZé ]{0,6}$/) },
    fc.constantFrom(`a${"x".repeat(150_000)}`, `${"x".repeat(300_000)}b`),
  );
  const entry = fc.record({ path: fc.constantFrom("one", "two"), text, rotates: fc.nat(5) });
  const property = fc.asyncProperty(
    fc.array(entry, { maxLength: 40 }),
    fc.constantFrom(undefined, "a", "ab|é", "^a", "b$", "^$", "^.$", "2026|Z ", ".*b", "\\bb\\w", "a(?!.)"),
    ...Array.from({ length: 3 }, () => fc.option(fc.nat(40), { freq: 2 })),
    async (entries, source, count, since, until) => {
      const folder = scratchFolder();
      const all = entries.map((each, index) => ({ ...each, wallMs: START_MS + index }));
      const files = new Map(["one", "two"].map((path) => [path, join(folder, `${path}.log`)]));
      const [sinceWallMs, untilWallMs] = [since, until].map((ms) => (ms === null ? null : START_MS + ms));
      const expected = [];
      for (const [path, file] of files) {
        const own = all.filter((each) => each.path === path);
        let [content, sequence] = ["", 0];
        for (const each of own) {
          content += `${stampOf(each.wallMs)}${each.text}\n`;
          if (each.rotates > 0) continue;
          writeFileSync(rotatedName(file, ++sequence), content);
          content = "";
        }
        writeFileSync(file, content);
        const pattern = new RegExp(source === ".*b" ? "b" : (source ?? ""));
        const wanted = own
          .filter(({ wallMs }) => wallMs >= (sinceWallMs ?? 0) && wallMs <= (untilWallMs ?? wallMs))
          .filter((each) => pattern.test(each.text));
        expected.push(...wanted.slice(count === null ? 0 : Math.max(wanted.length - count, 0)));
      }
      const filter = source && filterFor(source);
      const brief = (lines) =>
        lines.map(({ path, wallMs, text }) => [path, wallMs, text.length, text.slice(0, 9)]);
      expect(brief(await read(files, { lines: count, sinceWallMs, untilWallMs, filter }))).toEqual(
        brief(expected.sort((a, b) => a.wallMs - b.wallMs)),
      );
    },
  );
  await fc.assert(property, { numRuns: 100 });
});

test("a pattern sees a line without its colours and its carriage return, in either case if asked", async () => {
  const lines = ["\x1b[31mERROR\x1b[0m: disk", "error: net\r", "fine"];
  expect(await search(lines, "ERROR: ")).toEqual([lines[0]]);
  expect(await search(lines, "^error.*(disk|net)$", { ignoreCase: true })).toEqual(lines.slice(0, 2));
});

test("the end of a line of several megabytes is searched too", async () => {
  const [found, ...rest] = await search([`${"x".repeat(2.5 * 1024 ** 2)}needle`, "hay"], "needle");
  expect([found.slice(-7), rest]).toEqual(["xneedle", []]);
});

test("under a mask, no pattern tells one secret from another", async () => {
  const mask = maskOf({ "sk-abcdefgh": "KEY", "2026-03-01": "DAY" });
  const count = async (source) => (await search(["key sk-abcdefgh"], source, { mask })).length;
  expect(await Promise.all(["sk-a", "sk-z", "sk-a|KEY", "sk-z|KEY", "^key"].map(count))).toEqual([
    0, 0, 1, 1, 1,
  ]);
});

test("a pattern that is not valid, or too long, is refused", () => {
  for (const source of ["(", "a".repeat(1001)])
    expect(() => filterFor(source)).toThrow(expect.objectContaining({ reason: "BAD_PATTERN" }));
});

test("a follower judges a line whole, also one that was half written when it began", async () => {
  const target = { file: join(scratchFolder(), "a.log"), maxSizeBytes: 1e6, maxFiles: 2 };
  const logs = new Logs();
  const over = new AbortController();
  onTestFinished(() => {
    over.abort();
    logs.tidy(() => false);
  });
  logs.append("a", target, "an error\nfine\nhalf an er");
  const request = { lines: null, sinceWallMs: null, filter: filterFor("error") };
  const follower = logs.read(new Map([["a", target.file]]), request, () => true, over.signal);
  const next = async () => (await follower.next()).value.lines.map(({ text }) => text);
  expect(await next()).toEqual(["an error"]);
  logs.append("a", target, "ror\nfine\nerr");
  logs.append("a", target, "or again\n");
  expect(await next()).toEqual(["half an error", "error again"]);
});

test("a follower still gets new output when the clock is set back to before its start", async () => {
  const target = { file: join(scratchFolder(), "a.log"), maxSizeBytes: 1e6, maxFiles: 2 };
  const logs = new Logs();
  const over = new AbortController();
  const now = vi.spyOn(Date, "now").mockReturnValue(START_MS);
  onTestFinished(() => {
    now.mockRestore();
    over.abort();
    logs.tidy(() => false);
  });
  const next = logs.read(new Map(), { lines: null, sinceWallMs: START_MS }, () => true, over.signal).next();
  now.mockReturnValue(START_MS - 3_600_000);
  logs.append("a", target, "later\n");
  expect((await next).value.lines).toMatchObject([{ text: "later" }]);
});
