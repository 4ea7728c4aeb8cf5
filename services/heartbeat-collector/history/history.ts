import { messageOf } from "../../../lib/errors.ts";
import type { Logger } from "../../../lib/service/log.ts";
import { afterReport, type Figures, type Reported } from "../core/figures.ts";
import { type FigureKind, type FigureStore, keyOf, MAX_FIGURE_SERIES } from "./figure-points.ts";
import type { PointStore, Usage } from "./points.ts";
import { MAX_SERIES } from "./series.ts";

const MAX_COUNTED_PATHS = 10 * MAX_SERIES;
const SHORTEST_SPAN_MS = 5000;

export interface Sample extends Omit<Usage, "beats"> {
  readonly path: string;
}

/** "a/b.1" counts toward "" (everything), "a", "a/b" and "a/b.1". Workers and runs are numbered, and no replicas. */
function scopesOf(path: string): string[] {
  if (!path.includes("/") && !path.includes(".")) return ["", path];
  const breaks = /^(pools|jobs)\//.test(path) ? /\//g : /\/|\.(?=\d+$)/g;
  return ["", ...[...path.matchAll(breaks)].map(({ index }) => path.slice(0, index)), path];
}

/** Joins the supervisor's samples to the heartbeats that came between them, and stores both. */
export class History {
  readonly points: PointStore;
  readonly figurePoints: FigureStore;
  /** What each running child has reported, by its path. */
  readonly figures = new Map<string, Figures>();
  readonly #log: Pick<Logger, "info" | "warn">;
  readonly #beats = new Map<string, number>();
  #countingSinceMs: number;
  #last: { readonly round: ReadonlyMap<string, Usage>; readonly atMs: number } | undefined;
  #problem: string | undefined;

  constructor(
    points: PointStore,
    figurePoints: FigureStore,
    log: Pick<Logger, "info" | "warn">,
    nowMs: number,
  ) {
    this.points = points;
    this.figurePoints = figurePoints;
    this.#log = log;
    this.#countingSinceMs = nowMs;
  }

  countBeat(path: string): void {
    const count = this.#beats.get(path) ?? 0;
    if (count > 0 || this.#beats.size < MAX_COUNTED_PATHS) this.#beats.set(path, count + 1);
  }

  noteFigures(path: string, run: number, reported: Reported): void {
    const before = this.figures.get(path);
    if (before || this.figures.size < MAX_COUNTED_PATHS)
      this.figures.set(path, afterReport(before, run, reported));
  }

  /** Never throws: a round that cannot be stored, as on a full disk, is dropped. */
  record(samples: readonly Sample[], nowMs: number): void {
    const round = new Map<string, Record<keyof Usage, number>>();
    for (const { path, cpuPercent, memoryBytes, handles } of samples) {
      const beats = this.#beats.get(path) ?? 0;
      for (const scope of scopesOf(path)) {
        const sum = round.get(scope);
        if (sum) {
          sum.cpuPercent += cpuPercent;
          sum.memoryBytes += memoryBytes;
          sum.handles += handles;
          sum.beats += beats;
        } else round.set(scope, { cpuPercent, memoryBytes, handles, beats });
      }
    }
    const spanMs = Math.max(nowMs - this.#countingSinceMs, 0);
    const figures = this.#sampleFigures(round, spanMs);
    this.#beats.clear();
    this.#countingSinceMs = nowMs;
    this.#last = { round, atMs: nowMs };
    try {
      const problems = [
        this.points.add(round, nowMs, spanMs) > 0 &&
          `some children have no history: it holds ${MAX_SERIES} paths`,
        this.figurePoints.add(figures, nowMs) > 0 &&
          `some reported figures have no history: it holds ${MAX_FIGURE_SERIES}`,
      ];
      this.#report(problems.filter(Boolean).join("; ") || undefined);
    } catch (error) {
      this.#report(`history is not being stored: ${messageOf(error)}`);
    }
  }

  /**
   * Stores the last round again at each of these later times, oldest first. They span no time, because the heartbeats
   * that came meanwhile count toward the next round. It never throws.
   */
  repeat(timesMs: readonly number[]): void {
    const last = this.#last;
    if (!last || timesMs.length === 0) return;
    const round = new Map(
      [...last.round].map(([path, usage]) => [path, usage.beats ? { ...usage, beats: 0 } : usage]),
    );
    try {
      for (const atMs of timesMs) if (atMs > last.atMs) this.points.add(round, atMs, 0);
    } catch (error) {
      this.#report(`history is not being stored: ${messageOf(error)}`);
    }
  }

  /** Takes one sample of each figure, and forgets the children that neither run nor have been heard since the last. */
  #sampleFigures(running: ReadonlyMap<string, unknown>, spanMs: number): Map<string, number> {
    const round = new Map<string, number>();
    // Two rounds may come close together, as after a reconnect, which must not pass for a burst of work.
    const minutes = Math.max(spanMs, SHORTEST_SPAN_MS) / 60_000;
    for (const [path, figures] of this.figures) {
      const isRunning = running.has(path);
      if (!isRunning && !this.#beats.has(path)) {
        this.figures.delete(path);
        continue;
      }
      const hasNew = figures.newTasks + figures.newErrors > 0;
      if (hasNew) this.figures.set(path, { ...figures, newTasks: 0, newErrors: 0 });
      const counts: [FigureKind, number][] = [
        ["active_tasks", isRunning ? figures.activeTasks : 0],
        ["completed_tasks", figures.newTasks / minutes],
        ["errors", figures.newErrors / minutes],
      ];
      for (const scope of figures.countsTasks || hasNew ? scopesOf(path) : [])
        for (const [kind, value] of counts)
          round.set(keyOf(scope, kind), (round.get(keyOf(scope, kind)) ?? 0) + value);
      for (const [name, value] of figures.custom) round.set(keyOf(path, "custom", name), value);
    }
    return round;
  }

  /** Logs only a change, since the log may be on the same full disk. */
  #report(problem: string | undefined): void {
    if (problem === this.#problem) return;
    this.#problem = problem;
    if (problem) this.#log.warn(problem);
    else this.#log.info("all history is being stored again");
  }
}
