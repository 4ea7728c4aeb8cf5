import { stat } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { SteadyClock } from "../../../../lib/clock.ts";
import { resolveIn } from "../../../../lib/config/paths.ts";
import type { ProgressConfig } from "../../../../lib/config/types.ts";
import { formatDuration } from "../../../../lib/config/units.ts";
import { fillIn } from "../../../../lib/config/variables.ts";
import type { Fault } from "../../tree/model.ts";
import type { Run } from "../run.ts";
import { describeLack, lookIntervalMs, quietAfter, type TaskCounts } from "./core/progress.ts";

/** The collector vouches for its link several times a second. */
const HEARD_WITHIN_MS = 1000;

/** Watches one run for progress. */
export class ProgressWatch {
  readonly config: ProgressConfig;
  /** How long it has gone without progress. */
  quietMs = 0;
  readonly #run: Run;
  readonly #clock: SteadyClock;
  #hasMoved = false;
  #counts: TaskCounts | undefined;
  #heardAtMs = Number.NEGATIVE_INFINITY;

  constructor(run: Run, config: ProgressConfig, clock: SteadyClock) {
    this.#run = run;
    this.config = config;
    this.#clock = clock;
  }

  get isIdle(): boolean {
    return this.config.tasks && !this.#counts?.active;
  }

  /** For `status`, once half of the timeout has gone by. */
  get warning(): string | undefined {
    const { timeoutMs } = this.config;
    return this.quietMs < timeoutMs / 2
      ? undefined
      : `no progress for ${formatDuration(this.quietMs)} of the ${formatDuration(timeoutMs)} allowed`;
  }

  /** For `why`. */
  get sentence(): string {
    if (this.isIdle) return "It reports no active task, so it is idle and cannot stall.";
    const [quiet, allowed] = [this.quietMs, this.config.timeoutMs].map(formatDuration);
    const so = this.quietMs < 1000 ? "It is making progress" : `It has made no progress for ${quiet}`;
    return `${so}, and is restarted after ${allowed} with none.`;
  }

  /** Heartbeats are getting through, and these are the latest counts in the run's. */
  noteTasks(counts: TaskCounts | undefined): void {
    this.#heardAtMs = this.#clock.nowMs();
    if (!counts) return;
    this.#hasMoved ||= counts.active === 0 || counts.completed !== this.#counts?.completed;
    this.#counts = counts;
  }

  /** Resolves to the fault once the run has stalled, or to undefined when the signal fires. */
  async untilStalled(signal: AbortSignal): Promise<Fault | undefined> {
    const { output, tasks, timeoutMs } = this.config;
    const { listeners, terminal } = this.#run.streams;
    const onOutput = (): void => {
      this.#hasMoved = true;
    };
    // On a terminal, drawing the same text again is no progress, so its screen is compared instead.
    if (output && !terminal) listeners.add(onOutput);
    const versionNow = async (): Promise<string> =>
      `${await this.#fileVersion()} ${output && terminal ? `${terminal.logWrites} ${terminal.text}` : ""}`;
    let version = await versionNow();
    for (let lookedAtMs = this.#clock.nowMs(); !signal.aborted && this.quietMs < timeoutMs; ) {
      await this.#clock.sleep(lookIntervalMs(timeoutMs), signal);
      // Output that is already waiting in a pipe is read first.
      await nextTurn();
      const before = version;
      version = await versionNow();
      const nowMs = this.#clock.nowMs();
      const isWell = this.#hasMoved || this.isIdle || version !== before;
      const isCutOff = tasks && nowMs - this.#heardAtMs > HEARD_WITHIN_MS;
      this.quietMs = quietAfter(this.quietMs, { elapsedMs: nowMs - lookedAtMs, isWell, isCutOff }, timeoutMs);
      this.#hasMoved = false;
      lookedAtMs = nowMs;
    }
    listeners.delete(onOutput);
    return signal.aborted ? undefined : { kind: "stalled", timeoutMs, lacking: describeLack(this.config) };
  }

  /** Differs after any write or replacement. It is undefined while the file is missing or cannot be looked at. */
  async #fileVersion(): Promise<string | undefined> {
    const { file } = this.config;
    if (file === null) return undefined;
    try {
      const filled = file.includes("${") ? fillIn(file, (await this.#run.spawnOptions()).env) : file;
      const { ino, size, mtimeNs } = await stat(resolveIn(this.#run.recipe.folder, filled), { bigint: true });
      return `${ino} ${size} ${mtimeNs}`;
    } catch {
      return undefined;
    }
  }
}
