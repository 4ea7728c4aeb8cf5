import { COUNTED, type Counts, STATES, type State } from "../store.ts";

const NONE = Object.fromEntries(COUNTED.map((state) => [state, 0])) as Readonly<Counts>;

/** How many tasks each pool has in each state, kept in memory and rolled back with the database. */
export class TaskCounts {
  readonly #counts = new Map<string, Counts>();
  readonly #before = new Map<string, Counts>();
  readonly #joined = { queued: new Set<string>(), delayed: new Set<string>() };

  of(pool: string): Counts {
    return { ...(this.#counts.get(pool) ?? NONE) };
  }

  pools(): string[] {
    return [...this.#counts]
      .filter(([, counts]) => STATES.some((state) => counts[state] > 0))
      .map(([pool]) => pool);
  }

  add(pool: string, state: State | "blocked", isolated: boolean, amount: number): void {
    const counts = this.#counts.get(pool) ?? { ...NONE };
    if (!this.#before.has(pool)) {
      this.#before.set(pool, { ...counts });
      this.#counts.set(pool, counts);
    }
    counts[state] += amount;
    if (amount > 0 && (state === "queued" || state === "delayed")) this.#joined[state].add(pool);
    // Fewer blocked tasks are more that can start.
    if (amount < 0 && state === "blocked") this.#joined.queued.add(pool);
    if (isolated && state === "queued") counts.isolated += amount;
  }

  /** The pools in which a task has entered this state since the last call. */
  takeJoined(state: "queued" | "delayed"): string[] {
    const pools = [...this.#joined[state]];
    this.#joined[state].clear();
    return pools;
  }

  /** Ends a transaction. */
  finish(committed: boolean): void {
    for (const [pool, before] of this.#before) {
      if (!committed) this.#counts.set(pool, before);
    }
    this.#before.clear();
  }
}
