import { type Settings, tasksPerWorker } from "./settings.ts";

export interface Demand {
  readonly running: number;
  readonly queued: number;
  /** Those of both that are isolated, and so may each need a whole worker. */
  readonly isolated: number;
}

/**
 * Chooses a pool's number of workers. A backlog is met at once. Otherwise the mean utilisation of each
 * interval moves the number by one.
 */
export class Autoscaler {
  #target: number;
  #windowStartMs: number;
  #sampledAtMs: number;
  #running = 0;
  #busyMs = 0;

  constructor(workers: number, nowMs: number) {
    this.#target = workers;
    this.#windowStartMs = nowMs;
    this.#sampledAtMs = nowMs;
  }

  /** Call it whenever the demand changes, and at least once an interval. */
  update({ running, queued, isolated }: Demand, settings: Settings, nowMs: number): number {
    this.#busyMs += this.#running * (nowMs - this.#sampledAtMs);
    this.#sampledAtMs = nowMs;
    this.#running = running;

    const needed = isolated + Math.ceil((running + queued - isolated) / tasksPerWorker(settings));
    const due = nowMs - this.#windowStartMs >= settings.scaleIntervalMs;
    const judged = due ? this.#target + this.#step(settings, nowMs) : this.#target;
    const target = Math.min(Math.max(judged, needed, settings.minWorkers), settings.maxWorkers);
    if (due || target !== this.#target) {
      this.#windowStartMs = nowMs;
      this.#busyMs = 0;
    }
    this.#target = target;
    return target;
  }

  #step(settings: Settings, nowMs: number): number {
    const busyWorkers = this.#busyMs / Math.max(nowMs - this.#windowStartMs, 1) / tasksPerWorker(settings);
    if (busyWorkers > this.#target * settings.scaleUpThreshold) return 1;
    // Shrinking must not make the pool grow again, so the last worker goes only after an idle interval.
    const wouldGrowAgain = busyWorkers > (this.#target - 1) * settings.scaleUpThreshold;
    return busyWorkers < this.#target * settings.scaleDownThreshold && !wouldGrowAgain ? -1 : 0;
  }
}
