import type { Database } from "../../../lib/storage/database.ts";
import { MAX_SERIES, SeriesStore, tierOf } from "./series.ts";

export interface Usage {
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

/** The history of what families use. */
export class PointStore {
  readonly #store: SeriesStore;

  constructor(database: Database, maxSeries = MAX_SERIES) {
    this.#store = new SeriesStore(database, "", maxSeries);
  }

  /** Stores one round, whose beats were counted over `spanMs`. Returns how many paths found no room. */
  add(round: ReadonlyMap<string, Usage>, nowMs: number, spanMs: number): number {
    const valuesOf = ({ cpuPercent, memoryBytes, handles, beats }: Usage): number[] =>
      [spanMs, cpuPercent * 10, memoryBytes / 1024, handles, beats].map(Math.round);
    return this.#store.add(
      new Map([...round].map(([path, usage]) => [path, valuesOf(usage)])),
      nowMs,
      `INSERT INTO points VALUES (?1, ?2, ?3, 1, ?4, ?5, ?5, ?6, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
         samples = samples + 1, span_ms = span_ms + ?4,
         cpu_permille_sum = cpu_permille_sum + ?5, cpu_permille_peak = max(cpu_permille_peak, ?5),
         memory_kb_sum = memory_kb_sum + ?6, memory_kb_peak = max(memory_kb_peak, ?6),
         handles_peak = max(handles_peak, ?7), beats = beats + ?8`,
    );
  }

  /** `windowMs` is above zero and at most LONGEST_WINDOW_MS. */
  read(path: string, windowMs: number, nowMs: number): { stepMs: number; points: Point[] } {
    const series = this.#store.sql<{ id: number }>("SELECT id FROM series WHERE path = ?").get(path);
    const columns = `round(cpu_permille_sum / 10.0 / samples, 2) AS cpuPercent, cpu_permille_peak / 10.0 AS peakCpuPercent,
      memory_kb_sum * 1024 / samples AS memoryBytes, memory_kb_peak * 1024 AS peakMemoryBytes,
      handles_peak AS handles, round(beats * 60000.0 / max(span_ms, 1), 2) AS heartbeatsPerMinute`;
    const points = series ? this.#store.read<Point>(series.id, columns, windowMs, nowMs) : [];
    return { stepMs: tierOf(windowMs).stepMs, points };
  }
}
