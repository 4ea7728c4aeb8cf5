import type { Counts, State } from "../store.ts";

const none = (): Counts => ({
  queued: 0,
  alone: 0,
  delayed: 0,
  running: 0,
  succeeded: 0,
  dead: 0,
  cancelled: 0,
});

/** How many tasks each pool has in each state, kept in memory and rolled back with the database. */
export class Tally {
  readonly #counts = new Map<string, Counts>();
  readonly #before = new Map<string, Counts>();

  of(pool: string): Counts {
    return { ...(this.#counts.get(pool) ?? none()) };
  }

  pools(): string[] {
    return [...this.#counts.keys()];
  }

  add(pool: string, state: State, alone: boolean, amount: number): void {
    const counts = this.#counts.get(pool) ?? none();
    if (!this.#before.has(pool)) {
      this.#before.set(pool, { ...counts });
      this.#counts.set(pool, counts);
    }
    counts[state] += amount;
    if (alone && state === "queued") counts.alone += amount;
  }

  /** Ends a transaction, and returns the pools that it changed. */
  finish(committed: boolean): string[] {
    const changed = [...this.#before.keys()];
    for (const [pool, before] of this.#before) {
      if (!committed) this.#counts.set(pool, before);
      if (Object.values(this.of(pool)).every((count) => count === 0)) this.#counts.delete(pool);
    }
    this.#before.clear();
    return committed ? changed : [];
  }
}
