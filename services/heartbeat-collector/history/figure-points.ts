import type { Database } from "../../../lib/storage/database.ts";
import { MAX_CUSTOM } from "../core/figures.ts";
import { type Layout, SeriesStore } from "./series.ts";

/** Three for each of 1,000 children and what holds them, and some custom ones. */
export const MAX_FIGURE_SERIES = 4000;

/** In the order in which they are listed. The names are stored. */
const KINDS = ["active_tasks", "completed_tasks", "errors", "custom"] as const;
const MAX_READ = KINDS.length - 1 + MAX_CUSTOM;

export type FigureKind = (typeof KINDS)[number];

export interface FigureHistory {
  readonly kind: FigureKind;
  readonly name: string;
  readonly points: readonly { readonly wallMs: number; readonly mean: number; readonly peak: number }[];
}

/** A path holds no tab, so one path's series lie together. */
export function keyOf(path: string, kind: FigureKind, name = ""): string {
  return `${path}\t${JSON.stringify([kind, name])}`;
}

const LAYOUT: Layout<number> = {
  prefix: "figure_",
  columns: ["value"],
  valuesOf: (value) => [value],
  isSame: (a, b) => a === b,
  upsert: `INSERT INTO figure_points SELECT ?1, ?2, id, 1, value, value FROM figure_latest WHERE true
    ON CONFLICT DO UPDATE SET samples = samples + 1, sum = sum + excluded.sum, peak = max(peak, excluded.peak)`,
};

/** The history of the figures in children's heartbeats. */
export class FigureStore {
  readonly #store: SeriesStore<number>;

  constructor(database: Database, maxSeries = MAX_FIGURE_SERIES) {
    this.#store = new SeriesStore(database, LAYOUT, maxSeries);
  }

  /** Stores one round of values, by `keyOf`. Returns how many found no room. */
  add(round: ReadonlyMap<string, number>, nowMs: number): number {
    return this.#store.add(round, nowMs);
  }

  /** A child that changes its metrics' names with each run gets those that it reported last. */
  read(path: string, windowMs: number, nowMs: number): FigureHistory[] {
    return this.#store
      .sql<{ id: number; key: string }>(
        "SELECT id, path AS key FROM figure_series WHERE path > ? AND path < ? ORDER BY seen_ms DESC LIMIT ?",
      )
      .all(`${path}\t`, `${path}\n`, MAX_READ)
      .map(({ id, key }): FigureHistory => {
        const [kind, name] = JSON.parse(key.slice(path.length + 1)) as [FigureKind, string];
        return { kind, name, points: this.#store.read(id, "sum / samples AS mean, peak", windowMs, nowMs) };
      })
      .filter(({ points }) => points.length > 0)
      .sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || (a.name < b.name ? -1 : 1));
  }
}
