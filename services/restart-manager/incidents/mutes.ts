import { hasEnded, type Mute } from "../core/mutes.ts";
import type { Store, Table } from "../store.ts";

/** The mutes, by path. Whoever changes them saves the store. */
export class Mutes {
  readonly #table: Table<Mute>;

  constructor(store: Store) {
    this.#table = store.table("mutes");
  }

  /** Those that have not ended, ordered by path. */
  active(wallMs: number): Mute[] {
    return [...this.#table.rows.values()]
      .filter((mute) => !hasEnded(mute, wallMs))
      .sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  set(mute: Mute): void {
    this.#table.set(mute.path, mute);
  }

  delete(path: string): void {
    this.#table.delete(path);
  }

  /** Forgets those that have ended, and returns them. */
  takeEnded(wallMs: number): Mute[] {
    const ended = [...this.#table.rows.values()].filter((mute) => hasEnded(mute, wallMs));
    for (const { path } of ended) this.delete(path);
    return ended;
  }
}
