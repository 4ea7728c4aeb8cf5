import { mkdirSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { stampOf } from "./files.ts";
import { pruneRemovedLogs } from "./removed.ts";

const LINE = `${stampOf(0)}hello\n`;

test.each([
  ["files", { files: 2, bytes: 1e6 }],
  ["bytes", { files: 100, bytes: 2 * LINE.length }],
])("past the bound on %s, the oldest logs of removed children go, and no other file does", (_, kept) => {
  const folder = scratchFolder();
  const oldestFirst = [
    ...["web+000001.log", "web.log", "named.log", "notes.txt", "foreign.log"],
    ...["app/deep/gone.1.log", "gone+000001.log", "gone+000002.log", "gone.log"],
  ];
  for (const [index, name] of oldestFirst.entries()) {
    const file = join(folder, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, name === "foreign.log" ? "another program's\n" : LINE);
    utimesSync(file, index, index);
  }
  pruneRemovedLogs(folder, (path, file) => path === "web" || file === join(folder, "named.log"), kept);
  expect(readdirSync(folder).sort()).toEqual([
    ...["foreign.log", "gone+000002.log", "gone.log"],
    ...["named.log", "notes.txt", "web+000001.log", "web.log"],
  ]);
});
