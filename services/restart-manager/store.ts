import { messageOf } from "../../lib/errors.ts";
import type { Logger } from "../../lib/service/log.ts";
import { type Database, transaction } from "../../lib/storage/database.ts";
import { DatabaseFile } from "../../lib/storage/database-file.ts";

/** These are in every format, so they can be checked before a migration. The later tables have a CHECK instead. */
const FIRST_TABLES = ["histories", "incidents", "outbox"] as const;
type TableName = (typeof FIRST_TABLES)[number] | "progress" | "mutes";

/** The values are JSON. A change to one of their shapes needs a migration too. */
export const MIGRATIONS = [
  `CREATE TABLE histories (seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL);
   CREATE TABLE incidents (seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL);
   CREATE TABLE outbox (seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL);
   CREATE TABLE sinks (seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL)`,
  // In format 1, each sink in the table `sinks` had been sent every open incident.
  `CREATE TABLE progress (seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL CHECK (json_valid(value)));
   CREATE TABLE mutes (seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL CHECK (json_valid(value)));
   INSERT INTO progress (key, value)
     SELECT sinks.key || ' ' || incidents.key,
       json_object(
         'causes', coalesce(json_extract(incidents.value, '$.causes.told'), 1),
         'sentAtMs', json_extract(incidents.value, '$.openedAtMs'))
     FROM sinks, incidents
     WHERE CASE WHEN json_valid(incidents.value) THEN json_extract(incidents.value, '$.resolved') IS NULL END;
   DROP TABLE sinks`,
];

const SCHEMA = {
  migrations: MIGRATIONS,
  holds: "incidents, restart histories and undelivered alerts",
  flaws: FIRST_TABLES.map((name) => `SELECT 1 FROM ${name} WHERE NOT json_valid(value)`).join(" UNION "),
  afterSalvage: FIRST_TABLES.map((name) => `DELETE FROM ${name} WHERE NOT json_valid(value)`).join("; "),
};

/** A map in memory, in the order in which its keys were last set. The store saves its changes. */
export class Table<T> {
  readonly #rows: Map<string, T>;
  readonly #stored: Set<string>;
  readonly #unsaved = new Set<string>();
  readonly #database: Database;
  readonly #name: TableName;

  constructor(database: Database, name: TableName) {
    this.#database = database;
    this.#name = name;
    const rows = database
      .prepare<{ key: string; value: string }>(`SELECT key, value FROM ${name} ORDER BY seq`)
      .all();
    this.#rows = new Map(rows.map(({ key, value }) => [key, JSON.parse(value) as T]));
    this.#stored = new Set(this.#rows.keys());
  }

  get rows(): ReadonlyMap<string, T> {
    return this.#rows;
  }

  get isSaved(): boolean {
    return this.#unsaved.size === 0;
  }

  set(key: string, value: T): void {
    this.#rows.delete(key);
    this.#rows.set(key, value);
    this.#unsaved.delete(key);
    this.#unsaved.add(key);
  }

  delete(key: string): void {
    this.#rows.delete(key);
    // A row that never reached the disk leaves nothing to do, which keeps memory bounded while it is full.
    if (this.#stored.has(key)) this.#unsaved.add(key);
    else this.#unsaved.delete(key);
  }

  /** Deletes the rows that were set longest ago, until at most this many are left. */
  keepNewest(most: number): void {
    for (const oldest of this.#rows.keys()) {
      if (this.#rows.size <= most) return;
      this.delete(oldest);
    }
  }

  write(): void {
    const put = this.#database.prepare(`INSERT OR REPLACE INTO ${this.#name} (key, value) VALUES (?, ?)`);
    const remove = this.#database.prepare(`DELETE FROM ${this.#name} WHERE key = ?`);
    for (const key of this.#unsaved) {
      if (this.#rows.has(key)) put.run(key, JSON.stringify(this.#rows.get(key)));
      else remove.run(key);
    }
  }

  committed(): void {
    for (const key of this.#unsaved) this.#stored[this.#rows.has(key) ? "add" : "delete"](key);
    this.#unsaved.clear();
  }
}

/** The restart-manager's database. On a full disk the service goes on from memory, and stores later. */
export class Store {
  /** Why the last save failed. */
  problem: string | undefined;
  readonly database: DatabaseFile;
  readonly #log: Logger;
  readonly #tables: Table<unknown>[] = [];
  #needsSync = false;

  /** One in memory may begin as a copy of the file `copyOf`, which it leaves as it is. */
  constructor(file: string, log: Logger, copyOf?: string) {
    this.database = new DatabaseFile(file, SCHEMA, copyOf);
    this.#log = log;
  }

  /** Loads a table. Each has one owner, who calls this once. */
  table<T>(name: TableName): Table<T> {
    const table = new Table<T>(this.database, name);
    this.#tables.push(table);
    return table;
  }

  /** Commits every table's changes together, or keeps them for the next call. `synced` survives a power cut. */
  save({ synced = false } = {}): void {
    const changed = this.#tables.filter((table) => !table.isSaved);
    if (changed.length === 0) return;
    this.#needsSync ||= synced;
    try {
      this.database.exec(`PRAGMA synchronous = ${this.#needsSync ? "FULL" : "NORMAL"}`);
      const confirm = transaction(this.database, () => {
        for (const table of changed) table.write();
        return this.#needsSync ? this.database.count() : undefined;
      });
      confirm?.();
      for (const table of changed) table.committed();
      this.#needsSync = false;
      this.problem = undefined;
    } catch (error) {
      const problem = `restart histories and incidents cannot be stored, and are kept in memory: ${messageOf(error)}`;
      if (!this.problem) this.#log.error(problem);
      this.problem = problem;
    }
  }

  close(): void {
    this.save();
    this.database.close();
  }
}
