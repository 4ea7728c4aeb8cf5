// What the two kinds of history have in common: their tiers, and a bounded table of series.
import { type Database, type Statement, transaction } from "../../../lib/storage/database.ts";

const HOUR_MS = 3_600_000;

/** Finest first. A tier's place in this list is stored, so a change here needs a migration. */
export const TIERS = [
  { stepMs: 10_000, keptMs: HOUR_MS },
  { stepMs: 300_000, keptMs: 24 * HOUR_MS },
  { stepMs: HOUR_MS, keptMs: 14 * 24 * HOUR_MS },
] as const;

export const LONGEST_WINDOW_MS = TIERS[2].keptMs;
export const MAX_SERIES = 2000;
/** Forgetting a series takes a thousand look-ups, and verdicts wait meanwhile. */
const EVICTIONS_PER_ROUND = 20;

/** Every slot number from ?1 to ?2, so that one series is found by key and not by a scan. */
const SLOTS = "WITH RECURSIVE slots(n) AS (SELECT ?1 UNION ALL SELECT n + 1 FROM slots WHERE n < ?2)";
const OF_SERIES = "tier = ?3 AND slot IN slots AND series = ?4";

/** The first and last slot of a window that ends now. */
function slotsOf(stepMs: number, windowMs: number, nowMs: number): [number, number] {
  const last = Math.floor(nowMs / stepMs);
  return [last - Math.ceil(windowMs / stepMs) + 1, last];
}

/** The finest tier that covers the window. */
export function tierOf(windowMs: number): { tier: number; stepMs: number } {
  const found = TIERS.find(({ keptMs }) => windowMs <= keptMs) ?? TIERS[2];
  return { tier: TIERS.indexOf(found), stepMs: found.stepMs };
}

/** How one kind of history is stored. */
export interface Layout<Sample> {
  /** Its tables are named `series`, `points` and `latest`, after this. */
  readonly prefix: "" | "figure_";
  /** Those of `latest`, besides the series' `id`. */
  readonly columns: readonly string[];
  readonly valuesOf: (sample: Sample) => number[];
  readonly isSame: (a: Sample, b: Sample) => boolean;
  /** Adds all of `latest` to the points of one tier and slot. Those are its first two parameters. */
  readonly upsert: string;
}

/**
 * Each sample is added to one point of every tier, so nothing is ever rolled up afterwards. It holds at
 * most `maxSeries` series, each of at most keptMs / stepMs points a tier, whatever the clock does.
 *
 * The last round stays in `latest`, a table in memory. Only the samples that differ from it are handed to SQLite, which
 * then stores the whole round in one statement for each tier.
 */
export class SeriesStore<Sample> {
  readonly #database: Database;
  readonly #series: string;
  readonly #points: string;
  readonly #maxSeries: number;
  readonly #statements = new Map<string, Statement>();
  readonly #layout: Layout<Sample>;
  readonly #latest: string;
  readonly #setLatest: string;
  /** What `latest` holds. Undefined if that is in doubt, or if some paths found no room. */
  #last:
    | { readonly round: ReadonlyMap<string, Sample>; readonly ids: ReadonlyMap<string, number> }
    | undefined;
  #prunedAtMs = Number.NEGATIVE_INFINITY;

  constructor(database: Database, layout: Layout<Sample>, maxSeries: number) {
    const { prefix, columns } = layout;
    this.#database = database;
    this.#layout = layout;
    this.#series = `${prefix}series`;
    this.#points = `${prefix}points`;
    this.#latest = `${prefix}latest`;
    this.#setLatest = `INSERT OR REPLACE INTO ${this.#latest} VALUES (?${", ?".repeat(columns.length)})`;
    this.#maxSeries = maxSeries;
    database.exec("PRAGMA temp_store = MEMORY");
    database.exec(
      `CREATE TEMP TABLE IF NOT EXISTS ${this.#latest} (id INTEGER PRIMARY KEY, ${columns.join(", ")})`,
    );
  }

  /** Stores one round, which must not be changed afterwards. `more` goes to the upsert. Returns how many found no room. */
  add(round: ReadonlyMap<string, Sample>, nowMs: number, ...more: number[]): number {
    // With nothing to store there is only pruning to do, which is not urgent.
    if (round.size === 0 && Math.abs(nowMs - this.#prunedAtMs) < TIERS[1].stepMs) return 0;
    const { valuesOf, isSame, upsert } = this.#layout;
    const hasSamePaths =
      this.#last?.round.size === round.size && [...round.keys()].every((path) => this.#last?.round.has(path));
    const last = hasSamePaths ? this.#last : undefined;
    this.#last = undefined;
    const ids = transaction(this.#database, () => {
      this.#prune(nowMs);
      if (!last) this.sql(`DELETE FROM ${this.#latest}`).run();
      const ids = last?.ids ?? this.#seriesFor(round, nowMs);
      round.forEach((sample, path) => {
        const [id, before] = [ids.get(path), last?.round.get(path)];
        if (id !== undefined && (before === undefined || !isSame(before, sample)))
          this.sql(this.#setLatest).run(id, ...valuesOf(sample));
      });
      for (const [tier, { stepMs }] of TIERS.entries())
        this.sql(upsert).run(tier, Math.floor(nowMs / stepMs), ...more);
      return ids;
    });
    this.#prunedAtMs = nowMs;
    if (ids.size === round.size) this.#last = { round, ids };
    return round.size - ids.size;
  }

  /** One series' points in a window that ends now, oldest first. Each has `wallMs` and the columns that are asked for. */
  read<Point>(id: number, columns: string, windowMs: number, nowMs: number): Point[] {
    const { tier, stepMs } = tierOf(windowMs);
    return this.sql<Point>(
      `${SLOTS} SELECT slot * ?5 AS wallMs, ${columns} FROM ${this.#points} WHERE ${OF_SERIES} ORDER BY slot`,
    ).all(...slotsOf(stepMs, windowMs, nowMs), tier, id, stepMs);
  }

  /** Points from the future go too, or a clock that is set back would leave them for ever. */
  #prune(nowMs: number): void {
    for (const [tier, { stepMs, keptMs }] of TIERS.entries()) {
      const [first, last] = slotsOf(stepMs, keptMs, nowMs);
      this.sql(`DELETE FROM ${this.#points} WHERE tier = ? AND slot < ?`).run(tier, first);
      this.sql(`DELETE FROM ${this.#points} WHERE tier = ? AND slot > ?`).run(tier, last);
    }
  }

  /**
   * When the table is full, a new path takes the place of the one that has been gone longest. This is called only when
   * the paths change, which is often enough for `seen_ms` to put those that are gone in order.
   */
  #seriesFor(round: ReadonlyMap<string, unknown>, nowMs: number): Map<string, number> {
    const known = this.sql<{ id: number; path: string }>(
      `SELECT id, path FROM ${this.#series} ORDER BY seen_ms`,
    ).all();
    const ids = new Map(known.filter(({ path }) => round.has(path)).map(({ id, path }) => [path, id]));
    for (const id of ids.values())
      this.sql(`UPDATE ${this.#series} SET seen_ms = ? WHERE id = ?`).run(nowMs, id);
    const gone = known.filter(({ path }) => !round.has(path)).slice(0, EVICTIONS_PER_ROUND);
    let count = known.length;
    for (const path of round.keys()) {
      if (ids.has(path)) continue;
      if (count < this.#maxSeries) count++;
      else {
        const oldest = gone.shift();
        if (!oldest) break;
        this.#forget(oldest.id, nowMs);
      }
      const added = this.sql(`INSERT INTO ${this.#series} (path, seen_ms) VALUES (?, ?)`).run(path, nowMs);
      ids.set(path, Number(added.lastInsertRowid));
    }
    return ids;
  }

  #forget(id: number, nowMs: number): void {
    for (const [tier, { stepMs, keptMs }] of TIERS.entries())
      this.sql(`${SLOTS} DELETE FROM ${this.#points} WHERE ${OF_SERIES}`).run(
        ...slotsOf(stepMs, keptMs, nowMs),
        tier,
        id,
      );
    this.sql(`DELETE FROM ${this.#series} WHERE id = ?`).run(id);
  }

  sql<Row>(text: string): Statement<Row> {
    const statement = this.#statements.get(text) ?? this.#database.prepare(text);
    this.#statements.set(text, statement);
    return statement as Statement<Row>;
  }
}
