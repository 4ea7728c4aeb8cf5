import {
  appendFileSync,
  chmodSync,
  mkdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { InotifyWatch } from "./folder-watch.ts";
import { Libc } from "./libc.ts";

/** A state folder that is reached through a link, as in a deploy with releases. */
function watched() {
  const top = scratchFolder();
  const at = (path) => join(top, path);
  mkdirSync(at("releases/1/state"), { recursive: true });
  writeFileSync(at("releases/1/state/db"), "");
  symlinkSync("releases/1", at("current"));
  const watch = new InotifyWatch(new Libc());
  onTestFinished(() => watch.close());
  const begin = () => watch.watch([at("current/state"), at("releases/1/state")]);
  begin();
  /** The kernel queues an event before the call that causes it returns, and the event loop passes it on in two turns. */
  const isStillWatching = async () => {
    for (let turns = 0; turns < 3; turns++) await nextTurn();
    return watch.isWatching;
  };
  return { at, begin, isStillWatching };
}

describe.runIf(process.platform === "linux")("a watch on a folder", () => {
  test.for([
    ["a folder above it is moved", (at) => renameSync(at("releases"), at("old"))],
    ["it is removed", (at) => rmSync(at("releases/1/state"), { recursive: true })],
    ["its mode changes", (at) => chmodSync(at("releases/1/state"), 0o777)],
    ["an entry is removed", (at) => rmSync(at("releases/1/state/db"))],
    [
      "a link that leads to it is replaced",
      (at) => {
        symlinkSync("releases/2", at("next"));
        renameSync(at("next"), at("current"));
      },
    ],
  ])("ends when %s", async ([, change]) => {
    const { at, isStillWatching } = watched();
    expect(await isStillWatching()).toBe(true);
    change(at);
    expect(await isStillWatching()).toBe(false);
  });

  test("lasts while its files are written, and while files come and go in the folders above", async () => {
    const { at, isStillWatching } = watched();
    appendFileSync(at("releases/1/state/db"), "more");
    for (const file of ["other", "releases/1/output"]) writeFileSync(at(file), "text");
    rmSync(at("other"));
    expect(await isStillWatching()).toBe(true);
  });

  test("cannot begin while the folder is missing, and then follows the folder that takes its place", async () => {
    const { at, begin, isStillWatching } = watched();
    renameSync(at("releases/1"), at("old"));
    begin();
    expect(await isStillWatching()).toBe(false);
    mkdirSync(at("releases/1/state"), { recursive: true });
    begin();
    rmSync(at("old"), { recursive: true });
    expect(await isStillWatching()).toBe(true);
    renameSync(at("releases/1/state"), at("old"));
    expect(await isStillWatching()).toBe(false);
  });
});
