import { readdirSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { scratchFolder } from "../../test/support/folders.ts";
import { entryFileOf, pruneRegistry, readRegistry, register } from "./registry.ts";

afterEach(() => vi.unstubAllEnvs());

function inScratchHome() {
  const home = scratchFolder();
  vi.stubEnv("XDG_STATE_HOME", home);
  const enter = (id, keys = {}) =>
    register({ id, stateDir: join(home, id), realStateDir: home, configFile: "/a.yaml", pid: 0, ...keys });
  return { home, enter, folder: dirname(entryFileOf(home)) };
}

test("the registry forgets a stopped instance whose folder is gone, and skips what is damaged", () => {
  const { home, enter } = inScratchHome();
  enter("kept");
  enter("gone", { realStateDir: join(home, "gone") });
  enter("killed", { realStateDir: join(home, "gone"), pid: 1 });
  for (const [index, text] of ["", "null", '{"configFile": "x"}'].entries())
    writeFileSync(entryFileOf(`/${index}`), text);
  pruneRegistry();
  expect(
    readRegistry()
      .map(({ id }) => id)
      .sort(),
  ).toEqual(["kept", "killed"]);
});

test("the registry keeps the newest 200 entries of this machine, and as many of all others", () => {
  const { home, enter, folder } = inScratchHome();
  for (let index = 0; index < 205; index++) {
    enter(`${index}`, { pid: index % 2 });
    utimesSync(entryFileOf(join(home, `${index}`)), index + 1, index + 1);
    writeFileSync(join(folder, `container${index}-entry.json`), "{}");
  }
  pruneRegistry();
  expect(readRegistry().map(({ id }) => Number(id))).toEqual(
    Array.from({ length: 200 }, (_, index) => 204 - index),
  );
  expect(readdirSync(folder)).toHaveLength(400);
});

test.runIf(process.platform === "linux")("a home in which no folder can be made is done without", () => {
  const { enter } = inScratchHome();
  vi.stubEnv("XDG_STATE_HOME", "/proc/no/home");
  expect(enter("homeless")).toBe(false);
  expect(readRegistry()).toEqual([]);
});
