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

export interface Figures {
  readonly cpuPercent: number;
  readonly memoryBytes: number;
  readonly handles: number;
  readonly beats: number;
}

export interface Point {
  readonly wallMs: number;
  readonly cpuPercent: number;
  readonly peakCpuPercent: number;
  readonly memoryBytes: number;
  readonly peakMemoryBytes: number;
  readonly handles: number;
  readonly heartbeatsPerMinute: number;
}

/** Every slot number from ?1 to ?2, so that one series is found by key and not by a scan. */
const SLOTS = "WITH RECURSIVE slots(n) AS (SELECT ?1 UNION ALL SELECT n + 1 FROM slots WHERE n < ?2)";
const OF_SERIES = "tier = ?3 AND slot IN slots AND series = ?4";

/** The first and last slot of a window that ends now. */
function slotsOf(stepMs: number, windowMs: number, nowMs: number): [number, number] {
  const last = Math.floor(nowMs / stepMs);
  return [last - Math.ceil(windowMs / stepMs) + 1, last];
}

/**
 * Each sample is added to one point of every tier, so nothing is ever rolled up afterwards. It holds at
 * most `maxSeries` series, each of at most keptMs / stepMs points a tier, whatever the clock does.
 */
export class PointStore {
  readonly #database: Database;
  readonly #maxSeries: number;
  readonly #statements = new Map<string, Statement>();

  constructor(database: Database, maxSeries = MAX_SERIES) {
    this.#database = database;
    this.#maxSeries = maxSeries;
  }

  /** Stores one round, whose beats were counted over `spanMs`. Returns how many paths found no room. */
  add(round: ReadonlyMap<string, Figures>, nowMs: number, spanMs: number): number {
    return transaction(this.#database, () => {
      this.#prune(nowMs);
      const ids = this.#seriesFor(round, nowMs);
      const upsert = this.#sql(
        `INSERT INTO points VALUES (?1, ?2, ?3, 1, ?4, ?5, ?5, ?6, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
           samples = samples + 1, span_ms = span_ms + ?4,
           cpu_permille_sum = cpu_permille_sum + ?5, cpu_permille_peak = max(cpu_permille_peak, ?5),
           memory_kb_sum = memory_kb_sum + ?6, memory_kb_peak = max(memory_kb_peak, ?6),
           handles_peak = max(handles_peak, ?7), beats = beats + ?8`,
      );
      for (const [path, { cpuPercent, memoryBytes, handles, beats }] of round) {
        const id = ids.get(path);
        if (id === undefined) continue;
        const values = [spanMs, cpuPercent * 10, memoryBytes / 1024, handles, beats].map(Math.round);
        for (const [tier, { stepMs }] of TIERS.entries())
          upsert.run(tier, Math.floor(nowMs / stepMs), id, ...values);
      }
      return round.size - ids.size;
    });
  }

  /** `windowMs` is above zero and at most LONGEST_WINDOW_MS. */
  read(path: string, windowMs: number, nowMs: number): { stepMs: number; points: Point[] } {
    const found = TIERS.find(({ keptMs }) => windowMs <= keptMs) ?? TIERS[2];
    const { stepMs } = found;
    const series = this.#sql<{ id: number }>("SELECT id FROM series WHERE path = ?").get(path);
    if (!series) return { stepMs, points: [] };
    const points = this.#sql<Point>(
      `${SLOTS} SELECT slot * ?5 AS wallMs,
         round(cpu_permille_sum / 10.0 / samples, 2) AS cpuPercent, cpu_permille_peak / 10.0 AS peakCpuPercent,
         memory_kb_sum * 1024 / samples AS memoryBytes, memory_kb_peak * 1024 AS peakMemoryBytes,
         handles_peak AS handles, round(beats * 60000.0 / max(span_ms, 1), 2) AS heartbeatsPerMinute
       FROM points WHERE ${OF_SERIES} ORDER BY slot`,
    ).all(...slotsOf(stepMs, windowMs, nowMs), TIERS.indexOf(found), series.id, stepMs);
    return { stepMs, points };
  }

  /** Points from the future go too, or a clock that is set back would leave them for ever. */
  #prune(nowMs: number): void {
    for (const [tier, { stepMs, keptMs }] of TIERS.entries()) {
      const [first, last] = slotsOf(stepMs, keptMs, nowMs);
      this.#sql("DELETE FROM points WHERE tier = ? AND slot < ?").run(tier, first);
      this.#sql("DELETE FROM points WHERE tier = ? AND slot > ?").run(tier, last);
    }
  }

  /** When the table is full, a new path takes the place of the one that has been gone longest. */
  #seriesFor(round: ReadonlyMap<string, unknown>, nowMs: number): Map<string, number> {
    const known = this.#sql<{ id: number; path: string }>(
      "SELECT id, path FROM series ORDER BY seen_ms",
    ).all();
    const ids = new Map(known.filter(({ path }) => round.has(path)).map(({ id, path }) => [path, id]));
    for (const id of ids.values()) this.#sql("UPDATE series SET seen_ms = ? WHERE id = ?").run(nowMs, id);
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
      const added = this.#sql("INSERT INTO series (path, seen_ms) VALUES (?, ?)").run(path, nowMs);
      ids.set(path, Number(added.lastInsertRowid));
    }
    return ids;
  }

  #forget(id: number, nowMs: number): void {
    for (const [tier, { stepMs, keptMs }] of TIERS.entries())
      this.#sql(`${SLOTS} DELETE FROM points WHERE ${OF_SERIES}`).run(
        ...slotsOf(stepMs, keptMs, nowMs),
        tier,
        id,
      );
    this.#sql("DELETE FROM series WHERE id = ?").run(id);
  }

  #sql<Row>(text: string): Statement<Row> {
    const statement = this.#statements.get(text) ?? this.#database.prepare(text);
    this.#statements.set(text, statement);
    return statement as Statement<Row>;
  }
}
