import type { SteadyClock } from "../../../lib/clock.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { Runner } from "./runner.ts";

/** CPU time is counted in 10 ms ticks, so a shorter span would give a coarse figure. */
const SHORTEST_SPAN_MS = 1000;

export interface Sample {
  readonly cpuPercent: number;
  readonly memoryBytes: number;
}

interface Reading extends Sample {
  readonly atMs: number;
  readonly cpuMs: number;
}

/** The run id under which the supervisor's own use is kept. */
export const OWN_RUN = 0;

/** Each family's CPU and memory use. */
export class UsageMeter {
  readonly #host: ProcessHost;
  readonly #runner: Runner;
  readonly #clock: SteadyClock;
  #readings = new Map<number, Reading>();

  constructor(host: ProcessHost, runner: Runner, clock: SteadyClock) {
    this.#host = host;
    this.#runner = runner;
    this.#clock = clock;
  }

  of(run: number): Sample | undefined {
    return this.#readings.get(run);
  }

  /** Measures each run that has not been measured lately. CPU use is the mean since its last measurement. */
  sample(): void {
    const atMs = this.#clock.nowMs();
    const before = this.#readings;
    const isFresh = (run: number): boolean =>
      atMs - (before.get(run)?.atMs ?? Number.NEGATIVE_INFINITY) < SHORTEST_SPAN_MS;
    this.#readings = new Map([...before].filter(([run]) => isFresh(run)));
    const note = (run: number, ageMs: number, cpuMs: number, memoryBytes: number): void => {
      const last = before.get(run) ?? { atMs: atMs - Math.max(ageMs, SHORTEST_SPAN_MS), cpuMs: 0 };
      const cpuPercent = Math.round((Math.max(cpuMs - last.cpuMs, 0) / (atMs - last.atMs)) * 1000) / 10;
      this.#readings.set(run, { atMs, cpuMs, cpuPercent, memoryBytes });
    };
    const due = [...this.#runner.runs.values()]
      .map(({ run }) => run.record)
      .filter(({ run }) => !isFresh(run));
    const families = this.#host.families(due);
    for (const { run, startedWallMs } of due) {
      const { cpuMs, memoryBytes } = this.#host.usage(families.get(run) ?? []);
      note(run, Date.now() - startedWallMs, cpuMs, memoryBytes);
    }
    const { user, system } = process.cpuUsage();
    if (!isFresh(OWN_RUN))
      note(OWN_RUN, process.uptime() * 1000, (user + system) / 1000, process.memoryUsage.rss());
  }
}
