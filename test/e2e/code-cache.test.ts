import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/folders.ts";
import { ROOT } from "../support/project.ts";

/** A copy of the command with no caches yet. */
function freshCommand() {
  const folder = scratchFolder();
  for (const file of ["cli.js", "bundles/cli.js"]) cpSync(join(ROOT, "dist", file), join(folder, file));
  const options = { cwd: folder, env: { PATH: process.env.PATH, HOME: folder } };
  return {
    folder,
    run: (words, before = ":") =>
      spawnSync("sh", ["-c", `${before}; exec "$0" cli.js ${words}`, process.execPath], options).status,
    caches: () => readdirSync(folder, { recursive: true }).filter((name) => /[^/]\.cache$/.test(name)),
  };
}

const CACHE = `bundles/cli-completion.${process.platform}.cache`;

test("a damaged cache is passed over, and replaced", () => {
  const { folder, run, caches } = freshCommand();
  expect([run("completion bash"), caches()]).toEqual([0, [CACHE]]);
  const damaged = readFileSync(join(folder, CACHE)).fill(0, 4096, 65_536);
  writeFileSync(join(folder, CACHE), damaged);
  expect(run("completion bash")).toBe(0);
  expect(readFileSync(join(folder, CACHE)).equals(damaged)).toBe(false);
});

test("a cache that there is no room for leaves no file", () => {
  const { run, caches } = freshCommand();
  expect([run("completion bash", "ulimit -f 0"), caches()]).toEqual([0, []]);
});

test("a mistyped command leaves no cache of its own, and help leaves none for a command that it did not run", () => {
  const { run, caches } = freshCommand();
  expect(["stauts", "stauts --help", "bogus -V", "status -h"].map((words) => run(words))).toEqual([
    2, 0, 0, 0,
  ]);
  expect(caches()).toEqual([`bundles/cli.${process.platform}.cache`]);
});
