import { type Database, openDatabase, transaction } from "../../lib/storage/database.ts";
import { type History, NO_HISTORY } from "./core/decide.ts";

const MIGRATIONS = [
  "CREATE TABLE histories (path TEXT PRIMARY KEY, run INTEGER NOT NULL, history TEXT NOT NULL)",
];
/** Children come and go through the API, so past this many the one that failed longest ago is forgotten. */
const MAX_HISTORIES = 25_000;

/** Each child's history, in memory and on disk. On a full disk it goes on in memory, and stores later. */
export class Histories {
  readonly #database: Database;
  /** Oldest failure first. */
  readonly #all: Map<string, History>;
  readonly #unsaved = new Set<string>();

  constructor(file: string) {
    this.#database = openDatabase(file, { migrations: MIGRATIONS, synced: false });
    const rows = this.#database
      .prepare<{ path: string; history: string }>("SELECT path, history FROM histories ORDER BY run")
      .all();
    this.#all = new Map(rows.map(({ path, history }) => [path, JSON.parse(history) as History]));
  }

  get(path: string): History {
    return this.#all.get(path) ?? NO_HISTORY;
  }

  /** Ordered by path. */
  list(): [string, History][] {
    return [...this.#all].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  set(path: string, history: History): void {
    this.#all.delete(path);
    this.#all.set(path, history);
    this.#unsaved.add(path);
    for (const oldest of this.#all.keys()) {
      if (this.#all.size <= MAX_HISTORIES) break;
      this.#all.delete(oldest);
      this.#unsaved.add(oldest);
    }
  }

  /** Throws if it cannot, and then keeps the changes for the next call. */
  save(): void {
    if (this.#unsaved.size === 0) return;
    transaction(this.#database, () => {
      const put = this.#database.prepare("INSERT OR REPLACE INTO histories VALUES (?, ?, ?)");
      for (const path of this.#unsaved) {
        const history = this.#all.get(path);
        if (history) put.run(path, history.last?.run ?? 0, JSON.stringify(history));
        else this.#database.prepare("DELETE FROM histories WHERE path = ?").run(path);
      }
    });
    this.#unsaved.clear();
  }

  close(): void {
    this.#database.close();
  }
}
