import type { Logger } from "pino";
import { messageOf } from "../../../lib/errors.ts";
import { type Figures, MAX_SERIES, type PointStore } from "./points.ts";

const MAX_COUNTED_PATHS = 10 * MAX_SERIES;
const NOTHING: Figures = { cpuPercent: 0, memoryBytes: 0, handles: 0, beats: 0 };

export interface Sample extends Omit<Figures, "beats"> {
  readonly path: string;
}

/** "a/b" counts toward "" (everything), "a" and "a/b". */
function scopesOf(path: string): string[] {
  const names = path.split("/");
  return ["", ...names.map((_, index) => names.slice(0, index + 1).join("/"))];
}

/** Joins the supervisor's samples to the heartbeats that came between them, and stores both. */
export class History {
  readonly points: PointStore;
  readonly #log: Pick<Logger, "info" | "warn">;
  readonly #beats = new Map<string, number>();
  #countingSinceMs: number;
  #problem: string | undefined;

  constructor(points: PointStore, log: Pick<Logger, "info" | "warn">, nowMs: number) {
    this.points = points;
    this.#log = log;
    this.#countingSinceMs = nowMs;
  }

  countBeat(path: string): void {
    const count = this.#beats.get(path) ?? 0;
    if (count > 0 || this.#beats.size < MAX_COUNTED_PATHS) this.#beats.set(path, count + 1);
  }

  /** Never throws: a round that cannot be stored, as on a full disk, is dropped. */
  record(samples: readonly Sample[], nowMs: number): void {
    const round = new Map<string, Figures>();
    for (const { path, cpuPercent, memoryBytes, handles } of samples) {
      for (const scope of scopesOf(path)) {
        const sum = round.get(scope) ?? NOTHING;
        round.set(scope, {
          cpuPercent: sum.cpuPercent + cpuPercent,
          memoryBytes: sum.memoryBytes + memoryBytes,
          handles: sum.handles + handles,
          beats: sum.beats + (this.#beats.get(path) ?? 0),
        });
      }
    }
    const spanMs = Math.max(nowMs - this.#countingSinceMs, 0);
    this.#beats.clear();
    this.#countingSinceMs = nowMs;
    try {
      const leftOut = this.points.add(round, nowMs, spanMs);
      this.#report(leftOut > 0 ? `some children have no history: it holds ${MAX_SERIES} paths` : undefined);
    } catch (error) {
      this.#report(`history is not being stored: ${messageOf(error)}`);
    }
  }

  /** Logs only a change, since the log may be on the same full disk. */
  #report(problem: string | undefined): void {
    if (problem === this.#problem) return;
    this.#problem = problem;
    if (problem) this.#log.warn(problem);
    else this.#log.info("all history is being stored again");
  }
}
