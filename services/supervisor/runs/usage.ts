import { Notifier } from "../../../lib/async/notifier.ts";
import type { SteadyClock } from "../../../lib/clock.ts";
import type { ProcessHost, Usage } from "../../../lib/os/os.ts";
import { REUSE } from "./core/reuse.ts";
import type { RunRecord } from "./record.ts";
import type { Runner } from "./runner.ts";
import { UsageCache } from "./usage-cache.ts";

/** CPU time is counted in 10 ms ticks, so a shorter span would give a coarse figure. */
const SHORTEST_SPAN_MS = 1000;
/** A family that has run takes a fifth of a millisecond to measure, in which the supervisor does nothing else. */
const MOST_IN_A_ROUND = 200;
export const USAGE_ROUND_MS = 10_000;
const WATCHED_MS = 60_000;

export interface Reading extends Usage {
  readonly cpuPercent: number;
  /** Null for the supervisor itself. */
  readonly path: string | null;
  readonly atMs: number;
}

type CpuTime = Pick<Reading, "atMs" | "cpuMs">;

export function cpuPercentBetween(earlier: CpuTime, later: CpuTime): number {
  return Math.round((Math.max(later.cpuMs - earlier.cpuMs, 0) / (later.atMs - earlier.atMs)) * 1000) / 10;
}

/** The run id under which the supervisor's own use is kept. */
export const SUPERVISOR_RUN = 0;

/** Each family's CPU, memory and handles. */
export class UsageMeter {
  /** Notifies after each round of measurements. */
  readonly sampled = new Notifier();
  readonly #host: ProcessHost;
  readonly #runner: Runner;
  readonly #clock: SteadyClock;
  readonly #cache: UsageCache;
  #readings = new Map<number, Reading>();
  /** When the last full round began, and whether it has runs left to measure. */
  #round = { atMs: Number.NEGATIVE_INFINITY, isOver: false };
  #askedAtMs = Number.NEGATIVE_INFINITY;

  constructor(host: ProcessHost, runner: Runner, clock: SteadyClock) {
    this.#host = host;
    this.#runner = runner;
    this.#clock = clock;
    this.#cache = new UsageCache(host, (run) =>
      runner.runs.get(run)?.run.path.startsWith("system/") ? REUSE.service : REUSE.shown,
    );
  }

  /** The latest readings, by run. Each round makes a new map, so a caller may keep this one. */
  get readings(): ReadonlyMap<number, Reading> {
    return this.#readings;
  }

  /** Whether anyone has lately asked for fresh readings, as `status` and the dashboard do. */
  get isWatched(): boolean {
    return this.#clock.nowMs() - this.#askedAtMs < WATCHED_MS;
  }

  /** Whether the last round is over, and every run has a reading. */
  get isIdle(): boolean {
    return this.#round.isOver && this.#readings.size === this.#runner.runs.size + 1;
  }

  /**
   * Call it at each tick, and with `beginsRound` every USAGE_ROUND_MS. In a large tree that is busy, a round takes several calls.
   * Between rounds it measures only new runs.
   */
  tick(beginsRound: boolean): void {
    const nowMs = this.#clock.nowMs();
    if (beginsRound) this.#round = { atMs: nowMs, isOver: false };
    // The spawns come first, and the round is taken up once they are done.
    if (this.#runner.spawns.isBehind) return;
    if (this.isIdle) return;
    const sinceRoundMs = Math.min(nowMs - this.#round.atMs, USAGE_ROUND_MS);
    this.#round.isOver = this.#measure(sinceRoundMs + SHORTEST_SPAN_MS, () => true);
    // If a caller has just had everything measured, the round finds nothing to do, and is a round all the same.
    if (beginsRound) this.sampled.notify();
  }

  /**
   * Measures the wanted runs whose reading is older than `olderThanMs`, the oldest first. CPU use is the mean since a
   * run's last measurement.
   */
  sample(olderThanMs = SHORTEST_SPAN_MS, isWanted: (path: string) => boolean = () => true): void {
    this.#askedAtMs = this.#clock.nowMs();
    this.#measure(olderThanMs, isWanted);
  }

  /** Returns false if some had to be left for the next call. */
  #measure(olderThanMs: number, isWanted: (path: string) => boolean): boolean {
    const atMs = this.#clock.nowMs();
    const { runs } = this.#runner;
    const before = this.#readings;
    const lastAtMs = (run: number): number => before.get(run)?.atMs ?? -olderThanMs;
    const isDue = (run: number): boolean => atMs - lastAtMs(run) >= olderThanMs;
    const due: RunRecord[] = [];
    const changed: RunRecord[] = [];
    runs.forEach(({ run }, id) => {
      if (isDue(id) && isWanted(run.path)) (this.#cache.isCurrent(id, atMs) ? due : changed).push(run.record);
    });
    if (due.length + changed.length === 0 && !isDue(SUPERVISOR_RUN)) return true;
    const isAll = changed.length <= MOST_IN_A_ROUND;
    if (!isAll) changed.sort((a, b) => lastAtMs(a.run) - lastAtMs(b.run)).splice(MOST_IN_A_ROUND);
    due.push(...changed);

    this.#readings = new Map();
    before.forEach((reading, run) => {
      if (run === SUPERVISOR_RUN || runs.has(run)) this.#readings.set(run, reading);
    });
    const note = (run: number, path: string | null, ageMs: number, usage: Usage): void => {
      const last = before.get(run) ?? { atMs: atMs - Math.max(ageMs, SHORTEST_SPAN_MS), cpuMs: 0 };
      const { cpuMs, memoryBytes, handles } = usage;
      const cpuPercent = cpuPercentBetween(last, { atMs, cpuMs });
      this.#readings.set(run, { cpuMs, memoryBytes, handles, path, atMs, cpuPercent });
    };
    const cache = this.#cache.measure(changed, runs, atMs);
    for (const { run, recipe, startedWallMs } of due) {
      const usage = cache.get(run)?.usage;
      if (usage) note(run, recipe.path, Date.now() - startedWallMs, usage);
    }
    if (isDue(SUPERVISOR_RUN)) {
      const { user, system } = process.cpuUsage();
      note(SUPERVISOR_RUN, null, process.uptime() * 1000, {
        ...this.#host.usage("self"),
        cpuMs: (user + system) / 1000,
      });
    }
    this.sampled.notify();
    return isAll;
  }
}
