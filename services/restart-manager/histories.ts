import { type History, NO_HISTORY } from "./core/decide.ts";
import type { Store, Table } from "./store.ts";

/** Children come and go through the API, so past this many the one that failed longest ago is forgotten. */
const MAX_HISTORIES = 25_000;

/** Each child's history. */
export class Histories {
  readonly #store: Store;
  /** Oldest failure first. */
  readonly #table: Table<History>;

  constructor(store: Store) {
    this.#store = store;
    this.#table = store.table("histories");
  }

  get(path: string): History {
    return this.#table.rows.get(path) ?? NO_HISTORY;
  }

  /** Ordered by path. */
  list(): [string, History][] {
    return [...this.#table.rows].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  set(path: string, history: History): void {
    this.#table.set(path, history);
    for (const oldest of this.#table.rows.keys()) {
      if (this.#table.rows.size <= MAX_HISTORIES) break;
      this.#table.delete(oldest);
    }
  }

  /** A history has to outlive a killed process, not a power cut, so a decision waits for no sync. */
  save(): void {
    this.#store.save();
  }
}
