import type { PoolConfig } from "../../../lib/config/types.ts";
import { workerPath } from "../../../lib/tree-path.ts";

/** Every path that a worker of these pools can have. */
export function workerPathsOf(pools: readonly PoolConfig[]): string[] {
  const spawning = pools.filter(({ source }) => source.kind !== "external");
  // A worker whose task ignores an abort drains beside its replacement.
  return spawning.flatMap(({ name, maxWorkers }) =>
    Array.from({ length: 2 * maxWorkers }, (_, index) => workerPath(name, index + 1)),
  );
}
