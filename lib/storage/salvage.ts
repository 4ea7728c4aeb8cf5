// Copies what can still be read of a database into a new file.

import { closeSync, copyFileSync, fsyncSync, openSync, rmSync, truncateSync } from "node:fs";
import { connect, connectBriefly, type Database, isDamage, migrate, pragma, tablesOf } from "./database.ts";
import { claimedBytes, headerOf, isDatabaseHeader, isWalHeader, PAGE_BYTES, sizeOf } from "./headers.ts";

/** A table whose first page is gone fails every read, and is given up after this many. */
const MAX_FAILED_READS = 2000;
/** A header that claims more than this beyond the file's end is damaged itself. */
const MAX_MISSING_BYTES = 2 ** 36;

export interface Schema {
  /** Step n takes the format from version n to n + 1. Once released, a step never changes. */
  readonly migrations: readonly string[];
  /** What a person loses with it, such as "tasks". */
  readonly holds: string;
  /** A query that finds rows which SQLite can read, but which are damaged all the same. */
  readonly flaws?: string;
  /** Removes the rows that make no sense without others, after some were lost. */
  readonly afterSalvage?: string;
}

export type Saved = "all" | "some" | "none";

export function removeDatabase(file: string): void {
  for (const suffix of ["", "-wal", "-journal"]) rmSync(file + suffix, { recursive: true, force: true });
}

/** SQLite would fill the rest of that page with zeros, and take them for the ends of its rows. */
export function dropPartialPage(file: string): void {
  const bytes = sizeOf(file);
  if (bytes > PAGE_BYTES && bytes % PAGE_BYTES !== 0) truncateSync(file, bytes - (bytes % PAGE_BYTES));
}

/** Undefined if the work meets damage. */
export function unlessDamaged<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (isDamage(error)) return undefined;
    throw error;
  }
}

/** Whether it is empty, or has a table that these migrations make. */
export function isOfSchema(database: Database, { migrations }: Schema): boolean {
  const tables = tablesOf(database);
  return (
    tables.length === 0 || tables.some((name) => migrations.some((sql) => sql.includes(`TABLE ${name} (`)))
  );
}

export function hasFlaws(database: Database, { flaws }: Schema): boolean {
  return flaws !== undefined && tablesOf(database).length > 0 && database.prepare(flaws).get() !== undefined;
}

/** Halves a range of rows that cannot be read, until only the damaged ones are left out. */
function copyTable(source: Database, table: string): void {
  const withoutRowid = source.prepare(
    "SELECT 1 FROM saved.sqlite_schema WHERE name = ? AND sql LIKE '%WITHOUT ROWID'",
  );
  // With no WHERE, SQLite would copy each record without reading it.
  const all = `INSERT OR IGNORE INTO saved.${table} SELECT * FROM main.${table} NOT INDEXED WHERE true`;
  const copy = (sql: string): boolean => unlessDamaged(() => source.prepare(sql).run()) !== undefined;
  if (copy(all) || withoutRowid.get(table)) return;
  const ranges: [number, number][] = [[0, Number.MAX_SAFE_INTEGER]];
  for (let failures = 0; failures < MAX_FAILED_READS; ) {
    const [low, high] = ranges.pop() ?? [];
    if (low === undefined || high === undefined) return;
    if (copy(`${all} AND rowid BETWEEN ${low} AND ${high}`)) continue;
    failures += 1;
    const middle = low + Math.floor((high - low) / 2);
    if (low < high) ranges.push([middle + 1, high], [low, middle]);
  }
}

function copyRows(source: Database | undefined, target: string, schema: Schema): Saved {
  const version = unlessDamaged(
    () => source && tablesOf(source).length > 0 && pragma(source, "user_version"),
  );
  const copy = connectBriefly(target);
  try {
    const isReadable = source && version && version <= schema.migrations.length;
    if (isReadable) {
      migrate(copy, schema.migrations.slice(0, version));
      const tables = tablesOf(copy);
      source.prepare("ATTACH ? AS saved").run(target);
      source.exec("PRAGMA saved.locking_mode = NORMAL; PRAGMA saved.synchronous = OFF");
      for (const table of tables) copyTable(source, table);
      source.exec("DETACH saved");
    }
    migrate(copy, schema.migrations);
    copy.exec(schema.afterSalvage ?? "");
    return tablesOf(copy).some((table) => copy.prepare(`SELECT 1 FROM ${table}`).get()) ? "some" : "none";
  } finally {
    copy.close();
  }
}

/** Such a copy takes the records as they are, and so any damage inside one. */
function copyWhole(source: Database, target: string, schema: Schema, isSuspect: boolean): boolean {
  if (tablesOf(source).length === 0 || hasFlaws(source, schema)) return false;
  source.prepare("VACUUM INTO ?").run(target);
  if (!isSuspect) return true;
  const copy = connectBriefly(target);
  try {
    return pragma<string>(copy, "integrity_check(1)") === "ok";
  } finally {
    copy.close();
  }
}

/** Writes `target`, and syncs it. Throws if that fails for another reason than damage, as on a full disk. */
export function salvage(
  source: Database | undefined,
  target: string,
  schema: Schema,
  isSuspect = true,
): Saved {
  removeDatabase(target);
  closeSync(openSync(target, "a", 0o600));
  const isWhole = source && unlessDamaged(() => copyWhole(source, target, schema, isSuspect));
  if (!isWhole) truncateSync(target);
  const saved = isWhole ? "all" : copyRows(source, target, schema);
  const fd = openSync(target, "r+");
  fsyncSync(fd);
  closeSync(fd);
  return saved;
}

/** The same for a file that is not open, which is left as it is and read through a copy at `scratch`. The log alone often holds every page. */
export function salvageFile(file: string, scratch: string, target: string, schema: Schema): Saved {
  removeDatabase(scratch);
  const header = headerOf(file);
  if (isDatabaseHeader(header)) {
    copyFileSync(file, scratch);
    dropPartialPage(scratch);
    // SQLite reads nothing of a file that is shorter than its header says.
    const missing = claimedBytes(header) - sizeOf(scratch);
    if (missing > 0 && missing < MAX_MISSING_BYTES) truncateSync(scratch, claimedBytes(header));
  } else {
    const blank = connectBriefly(scratch);
    blank.exec("VACUUM");
    blank.close();
  }
  if (isWalHeader(headerOf(`${file}-wal`))) copyFileSync(`${file}-wal`, `${scratch}-wal`);
  const source = connect(scratch);
  try {
    return salvage(unlessDamaged(() => isOfSchema(source, schema)) ? source : undefined, target, schema);
  } finally {
    source.close();
  }
}
