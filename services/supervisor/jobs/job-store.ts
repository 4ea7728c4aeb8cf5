import { Notifier } from "../../../lib/async/notifier.ts";
import { type Store, StoredMap } from "../state/store.ts";
import type { Change, JobState, PastRun, Trouble } from "./core/model.ts";

export const KEPT_RUNS = 50;

/** Each job's state and history. A write is stored by the next flush, with whatever step that holds. */
export class JobStore {
  readonly changed = new Notifier();
  /** Called when a job's troubles have changed. `over` holds those that have ended, and `why` says how. */
  onTroubles: (name: string, over: readonly Trouble[], why: string, by: "recovery" | "person") => void =
    () => {};
  readonly #storedPast: StoredMap<PastRun>;
  readonly #states: StoredMap<JobState>;
  /** In the order in which they ended. */
  readonly #past = new Map<string, PastRun[]>();

  constructor(store: Store) {
    this.#states = new StoredMap(store, "job");
    this.#storedPast = new StoredMap(store, "job-run");
    const stored = [...this.#storedPast.rows].sort(
      ([, a], [, b]) => a.endWallMs - b.endWallMs || a.number - b.number,
    );
    for (const [key, run] of stored) {
      const name = key.slice(0, key.indexOf(" "));
      this.#past.set(name, [...this.pastOf(name), run]);
    }
  }

  get states(): ReadonlyMap<string, JobState> {
    return this.#states.rows;
  }

  /** Oldest first. */
  pastOf(name: string): readonly PastRun[] {
    return this.#past.get(name) ?? [];
  }

  apply(name: string, { state, past }: Change): void {
    const before = this.#states.rows.get(name);
    if (state === before) return;
    this.#states.set(name, state);
    for (const run of past) this.#remember(name, run);
    if (before && before.troubles !== state.troubles) {
      const hasSucceeded = past.some(({ outcome }) => outcome === "succeeded");
      const why = hasSucceeded ? "it succeeded" : "it was stopped by hand or disabled";
      const over = state.troubles.length === 0 ? before.troubles : [];
      this.onTroubles(name, over, why, hasSucceeded ? "recovery" : "person");
    }
    this.changed.notify();
  }

  remove(name: string): void {
    const troubles = this.#states.rows.get(name)?.troubles ?? [];
    for (const { number } of this.pastOf(name)) this.#storedPast.set(`${name} ${number}`, undefined);
    this.#past.delete(name);
    this.#states.set(name, undefined);
    this.onTroubles(name, troubles, "it was removed", "person");
    this.changed.notify();
  }

  /** Skips in a row are counted in one entry, or one long run would push all the others out. */
  #remember(name: string, run: PastRun): void {
    const past = [...this.pastOf(name)];
    const last = past.at(-1);
    const repeats = run.outcome === "skipped" && last?.outcome === "skipped";
    const entry = repeats ? { ...run, number: last.number, count: last.count + 1 } : run;
    if (repeats) past.pop();
    past.push(entry);
    this.#storedPast.set(`${name} ${entry.number}`, entry);
    for (const { number } of past.splice(0, Math.max(past.length - KEPT_RUNS, 0)))
      this.#storedPast.set(`${name} ${number}`, undefined);
    this.#past.set(name, past);
  }
}
