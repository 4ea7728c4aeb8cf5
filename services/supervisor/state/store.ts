import { createHash } from "node:crypto";
import { messageOf } from "../../../lib/errors.ts";
import type { RpcError } from "../../../lib/rpc/errors.ts";
import { exhausted } from "../../../lib/rpc/refusals.ts";
import { type SqlValue, type Statement, transaction } from "../../../lib/storage/database.ts";
import { DatabaseFile } from "../../../lib/storage/database-file.ts";
import { Reserve, readReserve } from "./reserve.ts";

/** The values are JSON. A change to one of their shapes needs a migration too. */
const MIGRATIONS = [
  `CREATE TABLE entries (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, key));
   CREATE TABLE events (
     revision INTEGER PRIMARY KEY, wall_ms INTEGER NOT NULL, path TEXT NOT NULL, run INTEGER NOT NULL, value TEXT NOT NULL
   );
   CREATE INDEX events_by_path ON events (path, revision)`,
  // Records were keyed by path. That takes two steps, since a child's name may be the number of another's run.
  `UPDATE OR REPLACE entries SET kind = 'rekeyed', key = value ->> '$.run' WHERE kind = 'run' AND json_valid(value);
   UPDATE entries SET kind = 'run' WHERE kind = 'rekeyed';
   UPDATE entries SET kind = 'troubles' WHERE kind = 'dossier'`,
];

const SCHEMA = {
  migrations: MIGRATIONS,
  holds: "added children, stops by hand, spending, job histories and events",
  flaws:
    "SELECT 1 FROM entries WHERE NOT json_valid(value) UNION SELECT 1 FROM events WHERE NOT json_valid(value)",
  // A partly salvaged tree cannot be trusted, so only the settings and the spending are kept. They depend on nothing else.
  afterSalvage: `DELETE FROM entries WHERE (kind != 'settings' AND kind NOT LIKE 'spend%') OR NOT json_valid(value);
    DELETE FROM events WHERE NOT json_valid(value)`,
};

/** A change to one value of a stored map, as JSON. Null removes it. */
type Change = readonly [kind: string, key: string, json: string | null];

/**
 * What the reserve holds. `base` is a digest of the database's entries, and the changes apply only if it still
 * matches.
 */
interface Reserved {
  readonly base: string;
  readonly changes: readonly Change[];
}

/** Rows whose writes wait for the next flush. */
export interface Pending {
  isEmpty(): boolean;
  write(): void;
  /** The transaction that held `write` has been committed. */
  committed(): void;
  /** The pending changes that go to the reserve when the database cannot be written. */
  changes?(): Change[];
  /** The database has been replaced, so all that is known from memory is pending again. */
  rewrite?(): void;
}

/** JSON values of one kind, by key. Writes are held until the store is flushed. */
export class StoredMap<T> implements Pending {
  readonly #kind: string;
  readonly #store: Store;
  readonly #rows = new Map<string, T>();
  /** The keys that were set or removed since the last commit. */
  readonly #pending = new Set<string>();

  constructor(store: Store, kind: string) {
    this.#store = store;
    this.#kind = kind;
    store.include(this);
    for (const [key, json] of store.entriesOf(kind)) this.#rows.set(key, JSON.parse(json) as T);
  }

  /** With the changes that have yet to be stored. */
  get rows(): ReadonlyMap<string, T> {
    return this.#rows;
  }

  /** Undefined removes the key. */
  set(key: string, value: T | undefined): void {
    if (value === undefined) this.#rows.delete(key);
    else this.#rows.set(key, value);
    this.#pending.add(key);
  }

  isEmpty(): boolean {
    return this.#pending.size === 0;
  }

  changes(): Change[] {
    return [...this.#pending].map((key) => [
      this.#kind,
      key,
      this.#rows.has(key) ? JSON.stringify(this.#rows.get(key)) : null,
    ]);
  }

  write(): void {
    this.#store.apply(this.changes());
  }

  committed(): void {
    this.#pending.clear();
  }

  rewrite(): void {
    for (const key of this.#rows.keys()) this.#pending.add(key);
  }
}

export function reserveOf(database: string): string {
  return database.replace(/(\.db)?$/, ".reserve");
}

/** Throws unless all is stored. `consequence` says what follows from that, and ends where "because" comes. */
export function requireSaved(
  { unsaved }: { readonly unsaved: string | undefined },
  consequence: string,
): void {
  if (unsaved !== undefined) throw cannotStore(`${consequence}, because ${unsaved}`);
}

export function cannotStore(message: string): RpcError {
  return exhausted("CANNOT_STORE", message);
}

/** One stored value, kept in memory too. */
export class StoredValue<T> {
  readonly #store: Store;
  readonly #map: StoredMap<T>;
  #value: T;

  constructor(store: Store, name: string, initial: T) {
    this.#store = store;
    this.#map = new StoredMap(store, name);
    this.#value = this.#map.rows.get("") ?? initial;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    this.#value = value;
    this.#map.set("", value);
  }

  /** Stores the value and syncs it to the disk, or else throws and changes nothing. */
  commit(value: T): void {
    const before = this.#value;
    this.set(value);
    this.#store.flush({ synced: true });
    const { unsaved } = this.#store;
    if (unsaved === undefined) return;
    this.set(before);
    this.#store.save();
    throw cannotStore(`nothing was changed, because ${unsaved}`);
  }
}

/**
 * The supervisor's database. It has to outlive a killed process, which needs no sync. When it cannot be
 * written, supervision goes on from memory and the writes wait. Those of the stored maps wait in the reserve too,
 * where the next supervisor finds them.
 */
export class Store {
  /** Why the last flush failed. */
  problem: string | undefined;
  /** Like `problem`, but set only if the reserve has failed too, so that the latest changes exist only in memory. */
  unsaved: string | undefined;
  /** Whether something was lost before this supervisor began. */
  readonly hasLost: boolean;
  readonly #file: string;
  #database: DatabaseFile;
  readonly #statements = new Map<string, Statement>();
  readonly #parts: Pending[] = [];
  readonly #reserve: Reserve | undefined;
  /** What the last supervisor left in the reserve, until the database has it. */
  #carried: readonly Change[] = [];
  /** A digest of the database's entries, while it takes no writes. */
  #base: string | undefined;
  #needsSync = false;

  /** One in memory may begin as a copy of the file `copyOf`, which it leaves as it is. */
  constructor(file: string, copyOf?: string) {
    this.#file = file;
    this.#database = new DatabaseFile(file, SCHEMA, copyOf);
    this.hasLost = this.#database.hasLost;
    this.#reserve = file === ":memory:" ? undefined : new Reserve(reserveOf(file));
    const text = (copyOf === undefined ? this.#reserve : readReserve(reserveOf(copyOf)))?.text;
    const reserved = text ? (JSON.parse(text) as Reserved) : undefined;
    if (reserved && reserved.base === this.#digest()) this.#carried = reserved.changes;
  }

  /** A stored map's values as JSON, by key, without those that are pending. */
  entriesOf(kind: string): Map<string, string> {
    const rows = this.query<{ key: string; value: string }>(
      "SELECT key, value FROM entries WHERE kind = ?",
      kind,
    );
    const entries = new Map(rows.map(({ key, value }) => [key, value]));
    for (const [, key, json] of this.#carried.filter(([own]) => own === kind)) {
      if (json === null) entries.delete(key);
      else entries.set(key, json);
    }
    return entries;
  }

  apply(changes: readonly Change[]): void {
    for (const [kind, key, json] of changes) {
      if (json === null) this.execute("DELETE FROM entries WHERE kind = ? AND key = ?", kind, key);
      else
        this.execute(
          "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
          kind,
          key,
          json,
        );
    }
  }

  include(part: Pending): void {
    this.#parts.push(part);
  }

  query<Row>(sql: string, ...values: SqlValue[]): Row[] {
    return this.#prepared(sql).all(...values) as Row[];
  }

  execute(sql: string, ...values: SqlValue[]): void {
    this.#prepared(sql).run(...values);
  }

  /** Makes the next flush sync to the disk, whoever calls it. */
  syncNextFlush(): void {
    this.#needsSync = true;
  }

  /**
   * Like `flush`, but while the database is failing it writes only to the reserve. The flush on each tick retries the
   * database.
   */
  save(options: { readonly synced?: boolean } = {}): void {
    if (this.problem === undefined) this.flush(options);
    else this.#keepInReserve(options.synced || this.#needsSync);
  }

  /** Commits all that is pending, in one transaction, and says whether it could. */
  flush(options: { readonly synced?: boolean } = {}): boolean {
    // The reserve is emptied after this commit, so the commit must be synced if the reserve holds anything.
    const synced = options.synced || this.#needsSync || Boolean(this.#reserve?.text);
    if (this.isIdle) return true;
    const parts = this.#parts.filter((part) => !part.isEmpty());
    try {
      if (synced) this.#database.exec("PRAGMA synchronous = FULL");
      const confirm = transaction(this.#database, () => {
        this.apply(this.#carried);
        for (const part of parts) part.write();
        return synced ? this.#database.count() : undefined;
      });
      confirm?.();
      for (const part of parts) part.committed();
      [this.problem, this.unsaved, this.#carried] = [undefined, undefined, []];
      this.#needsSync = false;
    } catch (error) {
      this.problem = `the supervisor's state cannot be stored: ${messageOf(error)}`;
      // A statement that failed may repeat its error when it is next reset.
      this.#statements.clear();
    } finally {
      if (synced) this.#database.exec("PRAGMA synchronous = NORMAL");
    }
    this.#base = undefined;
    if (this.problem === undefined) this.#reserve?.write("", true);
    else this.#keepInReserve(synced);
    return this.problem === undefined;
  }

  #keepInReserve(synced: boolean): void {
    this.unsaved = this.problem;
    try {
      this.#base ??= this.#digest();
    } catch {
      // A database that cannot be read either is about to be replaced.
      return;
    }
    const all = [...this.#carried, ...this.#parts.flatMap((part) => part.changes?.() ?? [])];
    const latest = new Map(all.map((change) => [`${change[0]} ${change[1]}`, change]));
    const reserved: Reserved = { base: this.#base, changes: [...latest.values()] };
    if (all.length > 0 && !this.#reserve?.write(JSON.stringify(reserved), synced)) return;
    this.unsaved = undefined;
  }

  #digest(): string {
    const rows = this.query("SELECT kind, key, value FROM entries ORDER BY kind, key");
    return createHash("sha256").update(JSON.stringify(rows)).digest("hex");
  }

  /** Whether a flush would have nothing to write. */
  get isIdle(): boolean {
    return this.#carried.length === 0 && this.#parts.every((part) => part.isEmpty());
  }

  /** True after a repair that failed half-way, which only a new supervisor can finish. */
  get isClosed(): boolean {
    return this.#database.isClosed;
  }

  /** Whether `needsRepair` would find nothing new. */
  get isUntouched(): boolean {
    return this.#database.isUntouched;
  }

  needsRepair(): boolean {
    return this.#database.needsReplacing();
  }

  /** Writes the file anew if it has been removed or damaged. Throws if that cannot be done yet. */
  repair(): void {
    this.#reserve?.ensure();
    if (!this.#database.replaceIfDamaged("past events")) return;
    this.#statements.clear();
    this.#database = new DatabaseFile(this.#file, SCHEMA);
    for (const part of this.#parts) part.rewrite?.();
    this.flush({ synced: true });
  }

  close(): void {
    this.flush();
    this.#database.close();
  }

  #prepared(sql: string): Statement {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
