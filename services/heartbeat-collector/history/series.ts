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

/**
 * Each sample is added to one point of every tier, so nothing is ever rolled up afterwards. It holds at
 * most `maxSeries` series, each of at most keptMs / stepMs points a tier, whatever the clock does.
 */
export class SeriesStore {
  readonly #database: Database;
  readonly #series: string;
  readonly #points: string;
  readonly #maxSeries: number;
  readonly #statements = new Map<string, Statement>();

  /** Its tables are named `series` and `points`, after the prefix. */
  constructor(database: Database, prefix: "" | "figure_", maxSeries: number) {
    this.#database = database;
    this.#series = `${prefix}series`;
    this.#points = `${prefix}points`;
    this.#maxSeries = maxSeries;
  }

  /** Stores one round. `upsert` takes a tier, a slot, a series and its values. Returns how many found no room. */
  add(round: ReadonlyMap<string, readonly number[]>, nowMs: number, upsert: string): number {
    return transaction(this.#database, () => {
      this.#prune(nowMs);
      const ids = this.#seriesFor(round, nowMs);
      for (const [path, id] of ids) {
        for (const [tier, { stepMs }] of TIERS.entries())
          this.sql(upsert).run(tier, Math.floor(nowMs / stepMs), id, ...(round.get(path) ?? []));
      }
      return round.size - ids.size;
    });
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

  /** When the table is full, a new path takes the place of the one that has been gone longest. */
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
