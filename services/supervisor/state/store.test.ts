import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { editDatabase } from "../../../test/support/database.ts";
import { scratchFolder } from "../../../test/support/folders.ts";
import { Store } from "./store.ts";

test("format 1 opens whole, with its records keyed by run", () => {
  const file = join(scratchFolder(), "supervisor.db");
  for (const sql of [
    "CREATE TABLE entries (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, key))",
    "CREATE TABLE events (revision INTEGER PRIMARY KEY, wall_ms INTEGER, path TEXT, run INTEGER, value TEXT)",
    // A child may have a number as its name, and that may be another child's run.
    `INSERT INTO entries VALUES ('run', 'web', '{"run":7}'), ('run', '7', '{"run":8}'), ('dossier', 'web', '{}')`,
    "PRAGMA user_version = 1",
  ])
    editDatabase(file, sql);
  const store = new Store(file);
  onTestFinished(() => store.close());
  expect(Object.fromEntries(store.entriesOf("run"))).toEqual({ 7: '{"run":7}', 8: '{"run":8}' });
  expect(Object.fromEntries(store.entriesOf("troubles"))).toEqual({ web: "{}" });
});
