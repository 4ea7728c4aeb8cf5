import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { attempt } from "../errors.ts";

export type SqlValue = null | number | bigint | string | Uint8Array;

/** The part of node:sqlite's API that we use. Rows are typed by the caller, who wrote the query. */
export interface Statement<Row = unknown> {
  run(...values: SqlValue[]): { changes: number | bigint; lastInsertRowid: number | bigint };
  get(...values: SqlValue[]): Row | undefined;
  all(...values: SqlValue[]): Row[];
}

export interface Database {
  exec(sql: string): void;
  prepare<Row = unknown>(sql: string): Statement<Row>;
  close(): void;
}

/** The write-ahead log is cut back to this size whenever it starts over. */
export const WAL_LIMIT_BYTES = 8 * 1024 ** 2;

/** SQLITE_CORRUPT, SQLITE_NOTADB and SQLITE_IOERR_SHORT_READ, which a file that was cut short gives. */
const DAMAGE = { primary: [11, 26], extended: 522 } as const;

function driver(): { DatabaseSync: new (file: string) => Database } {
  const load = createRequire(import.meta.url);
  try {
    return load("node:sqlite");
  } catch {
    try {
      return load("@photostructure/sqlite");
    } catch (cause) {
      throw new Error(
        `Node.js ${process.versions.node} has no SQLite, and the package @photostructure/sqlite is missing or does not run on this system; use Node.js 22.13 or later, which has its own`,
        { cause },
      );
    }
  }
}

/**
 * Opens a database that holds no lock between statements. Before Node.js 22 a connection outlives `close` until its
 * statements have been collected, so only such a one lets this process open the file again.
 */
export function connectBriefly(file: string): Database {
  // SQLite would make it readable by all, and gives the WAL the same mode.
  if (file !== ":memory:") closeSync(openSync(file, "a", 0o600));
  const database = new (driver().DatabaseSync)(file);
  // On macOS a plain fsync leaves the data in the drive's cache. Node.js's own syncs already flush that.
  if (process.platform === "darwin") database.exec("PRAGMA fullfsync = ON");
  return database;
}

/** Opens a database for this process alone. Nothing is read yet. */
export function connect(file: string): Database {
  const database = connectBriefly(file);
  // Exclusive locking keeps the WAL's index in memory, so the database opens on a full disk too.
  database.exec("PRAGMA busy_timeout = 5000; PRAGMA locking_mode = EXCLUSIVE");
  return database;
}

/** The value of a pragma that has one. */
export function pragma<T = number>(database: Database, name: string): T {
  return Object.values(database.prepare<object>(`PRAGMA ${name}`).get() ?? {})[0] as T;
}

export function tablesOf(database: Database): string[] {
  return database
    .prepare<{ name: string }>(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
    )
    .all()
    .map(({ name }) => name);
}

/** Step n takes the format from version n to n + 1. */
export function migrate(database: Database, migrations: readonly string[]): void {
  const version = pragma(database, "user_version");
  migrations.slice(version).forEach((sql, index) => {
    transaction(database, () => database.exec(`${sql}; PRAGMA user_version = ${version + index + 1}`));
  });
}

export function refuseNewer(version: number, migrations: readonly string[]): void {
  if (version <= migrations.length) return;
  throw new Error(
    `it was written by a newer Heartwood (format ${version}, and this one reads up to ${migrations.length}); upgrade to use it`,
  );
}

/** Makes a database ready for a service's use, in the current format. A newer one is refused. */
export function prepareForUse(database: Database, migrations: readonly string[]): void {
  refuseNewer(pragma(database, "user_version"), migrations);
  database.exec(`PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = ${WAL_LIMIT_BYTES}`);
  // A commit then survives a killed process. Each store syncs for itself what must survive a power cut.
  database.exec("PRAGMA synchronous = NORMAL");
  migrate(database, migrations);
}

/** Whether the error says that the file is damaged, and not that the disk is full or the query wrong. */
export function isDamage(error: unknown): boolean {
  const code = (error as { errcode?: number } | undefined)?.errcode ?? 0;
  return code === DAMAGE.extended || DAMAGE.primary.some((primary) => primary === (code & 0xff));
}

/** Commits all that `work` does, or none of it. */
export function transaction<T>(database: Database, work: () => T): T {
  database.exec("BEGIN");
  try {
    const result = work();
    database.exec("COMMIT");
    return result;
  } catch (error) {
    // On a full disk SQLite has already rolled back by itself.
    attempt(() => database.exec("ROLLBACK"));
    throw error;
  }
}
