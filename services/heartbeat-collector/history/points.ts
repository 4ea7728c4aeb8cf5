import type { Database } from "../../../lib/storage/database.ts";
import { type Layout, MAX_SERIES, SeriesStore, tierOf } from "./series.ts";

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

const LAYOUT: Layout<Usage> = {
  prefix: "",
  columns: ["cpu", "memory", "handles", "beats"],
  valuesOf: ({ cpuPercent, memoryBytes, handles, beats }) =>
    [cpuPercent * 10, memoryBytes / 1024, handles, beats].map(Math.round),
  isSame: (a, b) =>
    a.cpuPercent === b.cpuPercent &&
    a.memoryBytes === b.memoryBytes &&
    a.handles === b.handles &&
    a.beats === b.beats,
  upsert: `INSERT INTO points SELECT ?1, ?2, id, 1, ?3, cpu, cpu, memory, memory, handles, beats FROM latest WHERE true
    ON CONFLICT DO UPDATE SET samples = samples + 1, span_ms = span_ms + excluded.span_ms,
      cpu_permille_sum = cpu_permille_sum + excluded.cpu_permille_sum,
      cpu_permille_peak = max(cpu_permille_peak, excluded.cpu_permille_peak),
      memory_kb_sum = memory_kb_sum + excluded.memory_kb_sum, memory_kb_peak = max(memory_kb_peak, excluded.memory_kb_peak),
      handles_peak = max(handles_peak, excluded.handles_peak), beats = beats + excluded.beats`,
};

/** The history of what families use. */
export class PointStore {
  readonly #store: SeriesStore<Usage>;

  constructor(database: Database, maxSeries = MAX_SERIES) {
    this.#store = new SeriesStore(database, LAYOUT, maxSeries);
  }

  /** Stores one round, whose beats were counted over `spanMs`. Returns how many paths found no room. */
  add(round: ReadonlyMap<string, Usage>, nowMs: number, spanMs: number): number {
    return this.#store.add(round, nowMs, Math.round(spanMs));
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
