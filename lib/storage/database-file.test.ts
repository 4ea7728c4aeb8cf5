import {
  closeSync,
  copyFileSync,
  cpSync,
  openSync,
  readdirSync,
  statSync,
  truncateSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { DAMAGES } from "../../test/support/damage.ts";
import { scratchFolder } from "../../test/support/folders.ts";
import { transaction } from "./database.ts";
import { DatabaseFile } from "./database-file.ts";
import { PAGE_BYTES, sizeOf } from "./headers.ts";
import { readLosses } from "./losses.ts";

const SCHEMA = { migrations: ["CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT)"], holds: "notes" };
const ROWS = 400;

function add(database, rows) {
  for (let row = 0; row < rows; row++) {
    transaction(database, () => {
      database.prepare("INSERT INTO notes VALUES (NULL, ?)").run("x".repeat(500));
      return database.count();
    })();
  }
}

/** A copy of the files as they are now. Before Node.js 22, a process cannot open a database a second time. */
function copyOf({ folder }) {
  const copy = join(scratchFolder(), "state");
  cpSync(folder, copy, { recursive: true });
  return { folder: copy, file: join(copy, "notes.db") };
}

/** It is open, with half its rows in the main file and half in the log. */
function filled() {
  const folder = scratchFolder();
  const first = new DatabaseFile(join(folder, "notes.db"), SCHEMA);
  add(first, ROWS / 2);
  first.close();
  const place = copyOf({ folder });
  const database = new DatabaseFile(place.file, SCHEMA);
  add(database, ROWS / 2);
  onTestFinished(() => database.close());
  return { ...place, database };
}

function killed() {
  return copyOf(filled());
}

function closed(place = filled()) {
  place.database.close();
  return copyOf(place);
}

/** Opens it, adds a row and closes it. The place then names a copy of the result. */
function reopen(place) {
  Object.assign(place, copyOf(place));
  const database = new DatabaseFile(place.file, SCHEMA);
  const { rows } = database.prepare("SELECT count(*) AS rows FROM notes").get();
  add(database, 1);
  Object.assign(place, closed({ ...place, database }));
  return { rows, losses: readLosses(place.folder) };
}

describe.each(["", "-wal"])("notes.db%s", (suffix) => {
  test.each(Object.keys(DAMAGES))(
    "is %s after a kill: the loss is told once, and the rest works",
    (damage) => {
      const place = killed();
      DAMAGES[damage](place.file + suffix);
      const { rows, losses } = reopen(place);
      expect(losses).toEqual([expect.stringContaining("notes.db ")]);
      expect(rows).toBeGreaterThanOrEqual(ROWS / 2);
      expect(reopen(place)).toEqual({ rows: rows + 1, losses });
    },
  );

  test.each(Object.keys(DAMAGES))("is %s while it is open: a new file is written", (damage) => {
    const place = filled();
    DAMAGES[damage](place.file + suffix);
    expect(place.database.replaceIfDamaged()).toBe(true);
    const { rows, losses } = reopen(place);
    if (damage === "removed") expect({ rows, losses }).toEqual({ rows: ROWS, losses: [] });
    else expect([rows >= ROWS / 2, losses.length]).toEqual([true, 1]);
  });
});

test("a log that is cut is noticed, though the next write makes it long again", () => {
  const { file, database } = filled();
  DAMAGES["cut in half"](`${file}-wal`);
  add(database, 1);
  expect(database.replaceIfDamaged()).toBe(true);
});

test("use and a kill alone lose nothing", () => {
  expect(filled().database.replaceIfDamaged()).toBe(false);
  expect(reopen(killed())).toEqual({ rows: ROWS, losses: [] });
});

test("one damaged page costs only its own rows, and the file is kept", () => {
  const place = closed();
  const fd = openSync(place.file, "r+");
  writeSync(fd, Buffer.alloc(PAGE_BYTES, 0xff), 0, PAGE_BYTES, 20 * PAGE_BYTES);
  closeSync(fd);
  const { rows, losses } = reopen(place);
  expect([rows < ROWS, rows > ROWS - 20]).toEqual([true, true]);
  expect(losses[0]).toMatch(/was damaged\. .*some notes may be lost/);
  expect(readdirSync(join(place.folder, "damaged")).filter((name) => name.endsWith("notes.db"))).toHaveLength(
    1,
  );
});

test("wherever a file is cut, what is saved can be read", () => {
  const whole = closed();
  const bytes = statSync(whole.file).size;
  for (const lost of [100, 700, 2048, PAGE_BYTES + 2048, bytes - 2 * PAGE_BYTES - 2048]) {
    const place = copyOf(whole);
    truncateSync(place.file, bytes - lost);
    const database = new DatabaseFile(place.file, SCHEMA);
    expect(database.prepare("PRAGMA integrity_check").all()).toEqual([{ integrity_check: "ok" }]);
    expect(
      database.prepare("SELECT id FROM notes WHERE text GLOB '*[^x]*' OR length(text) != 500").all(),
    ).toEqual([]);
    expect(readLosses(place.folder)).toHaveLength(1);
    database.close();
  }
});

test("another service's database is set aside, and a newer one of our own is refused", () => {
  const place = closed();
  const other = join(place.folder, "other.db");
  new DatabaseFile(other, { migrations: ["CREATE TABLE a (b)", "CREATE TABLE c (d)"], holds: "" }).close();
  copyFileSync(other, place.file);
  expect(reopen(place)).toEqual({ rows: 0, losses: [expect.stringContaining("was another database")] });

  new DatabaseFile(place.file, {
    ...SCHEMA,
    migrations: [...SCHEMA.migrations, "CREATE TABLE e (f)"],
  }).close();
  expect(() => reopen(place)).toThrow("newer Heartwood");
});

test("closing leaves one file, no larger than its content needs", () => {
  const place = filled();
  add(place.database, 2000);
  place.database.exec("DELETE FROM notes WHERE id > 1");
  place.database.close();
  expect(sizeOf(`${place.file}-wal`)).toBe(0);
  expect(statSync(place.file).size).toBeLessThanOrEqual(4 * PAGE_BYTES);
  expect(reopen(place)).toEqual({ rows: 1, losses: [] });
});

test("only the last ten losses are kept", () => {
  const place = closed();
  for (let round = 0; round < 12; round++) {
    DAMAGES.overwritten(place.file);
    reopen(place);
  }
  const names = readdirSync(join(place.folder, "damaged"));
  expect([".txt", ".db"].map((end) => names.filter((name) => name.endsWith(end)).length)).toEqual([10, 10]);
});
