import type { Settings } from "../../services/pool-manager/core/settings.ts";

/** Settings for the tests of the pool-manager's cores. */
export function exampleSettings(changes: Partial<Settings> = {}): Settings {
  return {
    type: "prefork",
    spawns: true,
    minWorkers: 0,
    maxWorkers: 4,
    maxConcurrency: 10,
    maxTasksPerChild: 0,
    maxAttempts: 3,
    retry: { delayMs: 1000, maxDelayMs: 3_600_000 },
    rate: undefined,
    maxPerGroup: 0,
    breakerFailures: 10,
    taskTimeoutMs: 10_000,
    maxQueued: 1000,
    allowVolatileQueue: false,
    retentionMs: 60_000,
    scaleUpThreshold: 0.8,
    scaleDownThreshold: 0.3,
    scaleIntervalMs: 5000,
    ...changes,
  };
}
