import type { MessageInitShape } from "@bufbuild/protobuf";
import { type PoolSchema, PoolState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { PoolType } from "../../../gen/heartwood/supervisor/v1/workers_pb.ts";
import type { Pool } from "../pool/pool.ts";
import type { Counts } from "../store/store.ts";

const TYPE_CODES = { prefork: PoolType.PREFORK, thread: PoolType.THREAD, async: PoolType.ASYNC } as const;

function condition(pool: Pool, counts: Counts): { state: PoolState; detail?: string } {
  const { paused, storeProblem, streams } = pool.status();
  const { startFailure } = pool.crew;
  if (storeProblem !== undefined) return { state: PoolState.FAILING, detail: storeProblem };
  if (paused) return { state: counts.running > 0 ? PoolState.DRAINING : PoolState.STOPPED };
  if (startFailure !== undefined) {
    const detail = `workers fail to start: the last one ${startFailure}; see \`heartwood logs pools/${pool.name}\``;
    return { state: PoolState.FAILING, detail };
  }
  if (pool.crew.isReplacing)
    return { state: PoolState.DRAINING, detail: "a worker is finishing its tasks before it is replaced" };
  const unmanned = !pool.settings.spawns && streams === 0;
  return { state: PoolState.RUNNING, detail: unmanned ? "no outside worker is connected" : "" };
}

/** `pool` is undefined for one that is no longer in the config. */
export function describePool(
  name: string,
  pool: Pool | undefined,
  counts: Counts,
): MessageInitShape<typeof PoolSchema> {
  const { alone: _, ...tasks } = counts;
  if (!pool) return { name, ...tasks, state: PoolState.REMOVED, detail: "it is no longer in the config" };
  const { workers, wantedWorkers, capacity } = pool.status();
  const { type, minWorkers, maxWorkers } = pool.settings;
  return {
    name,
    type: TYPE_CODES[type],
    workers,
    wantedWorkers,
    capacity,
    minWorkers,
    maxWorkers,
    ...tasks,
    ...condition(pool, counts),
  };
}
