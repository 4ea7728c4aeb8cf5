import { randomUUID } from "node:crypto";
import { hasMark, type OrphanList, Subprocesses } from "../../../lib/os/subprocesses.ts";
import type { Runner, Running } from "./runner.ts";

/** A sweep is followed by a pause of this many times its own length, so that sweeping takes a fixed share of the CPU. */
const PAUSE_FACTOR = 200;
const LONGEST_PAUSE_MS = 200;

/**
 * Ends a task's descendants that have lost both their parent and their environment, as under `su -` or `env -i`.
 * Nothing says which attempt started such an orphan, so it is killed once every attempt that may have is over.
 */
export class OrphanSweeper implements Pick<Runner, "start"> {
  readonly #runner: Runner;
  readonly #orphans: OrphanList;
  readonly #subprocesses = new Subprocesses();
  /** The attempts under way, by their number. A set keeps them in order. */
  readonly #running = new Set<number>();
  /** For each orphan, the last attempt that may have started it, or null if it appeared while none was running. */
  #suspects = new Map<string, number | null>();
  #attempts = 0;
  #pause: NodeJS.Timeout | undefined;
  #isDue = false;

  constructor(runner: Runner, orphans: OrphanList) {
    this.#orphans = orphans;
    this.#runner = runner;
  }

  start(...args: Parameters<Runner["start"]>): Running {
    if (this.#running.size === 0 && !this.#pause) this.#sweep(false);
    const number = ++this.#attempts;
    this.#running.add(number);
    const running = this.#runner.start(...args);
    void running.result.then(() => {
      this.#running.delete(number);
      this.#isDue = true;
      if (!this.#pause) this.#sweep(true);
    });
    return running;
  }

  #sweep(hasWorked: boolean): void {
    const startedAtMs = performance.now();
    const [oldestRunning = Number.POSITIVE_INFINITY] = this.#running;
    const suspects = new Map<string, number | null>();
    const pids: number[] = [];
    this.#isDue = false;
    for (const { pid, startTime, environment } of this.#orphans.list()) {
      const key = `${pid}@${startTime}`;
      const known = this.#suspects.get(key);
      if (known === undefined && hasWorked) {
        // One that is in the middle of an exec is looked at again.
        if (environment === undefined) this.#isDue = true;
        if (environment === undefined || hasMark(environment)) continue;
      }
      const suspect = known !== undefined ? known : hasWorked ? this.#attempts : null;
      suspects.set(key, suspect);
      if (suspect !== null && suspect < oldestRunning) pids.push(pid);
    }
    this.#suspects = suspects;
    if (pids.length > 0) void this.#subprocesses.end({ mark: randomUUID(), pids });
    const resume = (): void => {
      this.#pause = undefined;
      if (this.#isDue) this.#sweep(true);
    };
    const pauseMs = Math.min((performance.now() - startedAtMs) * PAUSE_FACTOR, LONGEST_PAUSE_MS);
    this.#pause = setTimeout(resume, pauseMs).unref();
  }
}
