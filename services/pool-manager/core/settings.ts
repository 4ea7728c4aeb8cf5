export interface Rate {
  readonly max: number;
  readonly perMs: number;
}

/** A pool's settings, which the supervisor has validated. */
export interface Settings {
  readonly type: "prefork" | "thread" | "async";
  /** False when workers connect from outside, and nothing is spawned. */
  readonly spawns: boolean;
  readonly minWorkers: number;
  readonly maxWorkers: number;
  readonly maxConcurrency: number;
  /** 0 means no limit. */
  readonly maxTasksPerChild: number;
  readonly maxAttempts: number;
  readonly retry: { readonly delayMs: number; readonly maxDelayMs: number };
  readonly rate: Rate | undefined;
  /** 0 means no limit. */
  readonly maxPerGroup: number;
  /** 0 means that the pool has no breaker. */
  readonly breakerFailures: number;
  readonly taskTimeoutMs: number;
  readonly maxQueued: number;
  readonly allowVolatileQueue: boolean;
  readonly retentionMs: number;
  readonly scaleUpThreshold: number;
  readonly scaleDownThreshold: number;
  readonly scaleIntervalMs: number;
}

/** Tasks at once in each of the workers that `min_workers` and `max_workers` count. */
export function tasksPerWorker(settings: Settings): number {
  return settings.type === "async" ? settings.maxConcurrency : 1;
}

/** Tasks at once on one Work stream, when the pool has this many workers. */
export function tasksPerStream(settings: Settings, workers: number): number {
  return settings.type === "thread" ? workers : tasksPerWorker(settings);
}

/** How many more tasks a worker may have in its life. A thread pool's process counts for each thread itself. */
export function tasksLeft({ maxTasksPerChild, type }: Settings, had: number): number {
  return maxTasksPerChild === 0 || type === "thread"
    ? Number.POSITIVE_INFINITY
    : Math.max(maxTasksPerChild - had, 0);
}

/** The processes that hold this many workers. */
export function processesFor(settings: Settings, workers: number): number {
  if (!settings.spawns) return 0;
  return settings.type === "thread" ? Math.min(workers, 1) : workers;
}

/**
 * How long a start counts against a rate. Tasks begin a little after their leases, some later than others, so the
 * span has a margin that keeps the starts themselves under the rate.
 */
export function spanMs({ perMs }: Rate): number {
  return Math.ceil(perMs + Math.min(perMs / 20, 250));
}
