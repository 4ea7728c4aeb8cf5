import { mkdtempSync, readdirSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { attempt } from "../../../lib/errors.ts";
import { removeFolder } from "../../../test/support/folders.ts";
import { Logs } from "./logs.ts";

function folderOf() {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-logs-"));
  onTestFinished(() => removeFolder(folder));
  return folder;
}

async function readAll(logs, file, lines) {
  let text = "";
  for await (const batch of logs.read(
    new Map([["a", file]]),
    { lines, sinceWallMs: null },
    null,
    new AbortController().signal,
  )) {
    for (const line of batch.lines) text += line.partial ? line.text : `${line.text}\n`;
  }
  return text;
}

test("however output is cut up and rotated, and by whichever supervisor, it reads back as it was written", async () => {
  const line = fc.oneof(
    { weight: 20, arbitrary: fc.stringMatching(/^[a-z Z\r\xff]{0,40}$/) },
    fc.constant("long".repeat(20_000)),
  );
  const property = fc.asyncProperty(
    fc.array(line, { maxLength: 30 }),
    fc.infiniteStream(fc.integer({ min: 1, max: 70 })),
    fc.integer({ min: 1, max: 400 }),
    fc.nat(35),
    async (lines, cuts, maxSizeBytes, tail) => {
      const folder = folderOf();
      const target = { file: join(folder, "a.log"), maxSizeBytes, maxFiles: 1000 };
      const text = lines.map((one) => `${one}\n`).join("");
      let logs = new Logs();
      for (let start = 0; start < text.length; ) {
        const cut = cuts.next().value;
        const size = text.startsWith("ong", start + 100) || cut > 60 ? cut * 500 : cut;
        logs.append("a", target, text.slice(start, start + size));
        start += size;
        if (cut % 7 > 0) continue;
        logs.tidy(() => false);
        logs = new Logs();
      }
      logs.tidy(() => false);
      const stored = readdirSync(folder)
        .sort()
        .map((name) => readFileSync(join(folder, name), "latin1"));
      expect(stored.every((content) => content.endsWith("\n"))).toBe(true);
      expect(
        stored
          .join("")
          .split("\n")
          .slice(0, -1)
          .map((one) => one.slice(25)),
      ).toEqual(lines);
      expect(await readAll(logs, target.file, null)).toBe(text);
      expect(await readAll(logs, target.file, tail)).toBe(
        lines
          .slice(Math.max(lines.length - tail, 0))
          .map((one) => `${one}\n`)
          .join(""),
      );
    },
  );
  await fc.assert(property, { numRuns: 60, seed: 1 });
});

test("only as many files stay open as there is room for, and the others are still written", (context) => {
  context.skip(process.platform !== "linux", "it needs /proc");
  const folder = realpathSync(folderOf());
  const logs = new Logs((files) => files <= 2);
  const write = (name) =>
    logs.append(name, { file: join(folder, name), maxSizeBytes: 1000, maxFiles: 1 }, "x");
  const open = () =>
    readdirSync("/proc/self/fd")
      .map((fd) => attempt(() => readlinkSync(`/proc/self/fd/${fd}`)))
      .filter((file) => file?.startsWith(folder))
      .map((file) => basename(file));
  for (const name of "abcabc") write(name);
  expect(open().sort()).toEqual(["a", "b"]);
  logs.tidy(() => true);
  write("c");
  expect(open()).toEqual(["c"]);
  logs.tidy(() => false);
  expect(readFileSync(join(folder, "c"), "utf8")).toMatch(/^\S+ xxx$/);
});

test("a follower that stops reading costs bounded memory, and is told how much it missed", async (context) => {
  context.skip(process.platform === "win32", "it needs /dev/null");
  const logs = new Logs();
  const target = { file: "/dev/null", maxSizeBytes: 1, maxFiles: 1 };
  const over = new AbortController();
  const follower = logs.read(new Map(), { lines: 0, sinceWallMs: null }, () => true, over.signal);
  const first = follower.next();
  const line = `${"x".repeat(9999)}\n`;
  for (let index = 0; index < 2000; index++) logs.append("a", target, line);
  let [shown, batch] = [0, (await first).value];
  for (; batch.skippedBytes === 0; batch = (await follower.next()).value)
    shown += batch.lines.length * line.length;
  expect(shown).toBeLessThan(5 * 1024 ** 2);
  expect(shown + batch.skippedBytes).toBe(2000 * line.length);
  logs.append("a", target, "again\n");
  expect((await follower.next()).value.lines).toMatchObject([{ text: "again" }]);
  over.abort();
  logs.tidy(() => false);
});

test("a follower is shown a line that has no newline yet, in whole characters, and then its rest", async () => {
  const logs = new Logs();
  const target = { file: join(folderOf(), "a.log"), maxSizeBytes: 1000, maxFiles: 1 };
  const over = new AbortController();
  logs.append("a", target, "Name? ");
  const follower = logs.read(
    new Map([["a", target.file]]),
    { lines: 5, sinceWallMs: null },
    () => true,
    over.signal,
  );
  const next = async () => (await follower.next()).value.lines;
  const [{ wallMs, ...prompt }] = await next();
  expect(prompt).toEqual({ path: "a", text: "Name? ", partial: true });
  logs.append("a", target, "Zo\xc3");
  expect(await next()).toEqual([{ path: "a", wallMs, text: "Zo", partial: true }]);
  logs.append("a", target, "\xab\n");
  expect(await next()).toEqual([{ path: "a", wallMs, text: "\xc3\xab", partial: false }]);
  over.abort();
  logs.tidy(() => false);
});
