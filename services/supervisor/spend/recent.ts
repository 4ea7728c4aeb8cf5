import { type Store, StoredMap } from "../state/store.ts";

/** Stored values, of which only those that were used last are kept. */
export class Recent<T> {
  readonly #stored: StoredMap<readonly [order: number, value: T]>;
  /** The least recently used first. */
  readonly #keys: Set<string>;
  readonly #most: number;
  #order: number;

  constructor(store: Store, kind: string, most: number) {
    this.#stored = new StoredMap(store, kind);
    const rows = [...this.#stored.rows].sort(([, [a]], [, [b]]) => a - b);
    this.#keys = new Set(rows.map(([key]) => key));
    this.#most = most;
    this.#order = rows.at(-1)?.[1][0] ?? 0;
  }

  get(key: string): T | undefined {
    if (this.#keys.delete(key)) this.#keys.add(key);
    return this.#stored.rows.get(key)?.[1];
  }

  set(key: string, value: T): void {
    this.#stored.set(key, [++this.#order, value]);
    this.#keys.delete(key);
    this.#keys.add(key);
    for (const oldest of this.#keys) {
      if (this.#keys.size <= this.#most) return;
      this.#keys.delete(oldest);
      this.#stored.set(oldest, undefined);
    }
  }
}
