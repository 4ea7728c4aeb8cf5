import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type PoolSchema, PoolState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { PoolType } from "../../../gen/heartwood/supervisor/v1/workers_pb.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { Health } from "../monitor.ts";
import type { Pool } from "../pool/pool.ts";
import type { Counts } from "../store/store.ts";

/** Why queued tasks do not start although nothing is wrong, if there is such a reason. */
function heldBackBy(pool: Pool, counts: Counts | undefined): string | undefined {
  const { awaitsSupervisor, throttled, rateReached } = pool.status();
  const { rate, maxPerGroup } = pool.settings;
  if (awaitsSupervisor)
    return "its workers have not been started, because pools start after the children before them";
  if (!counts || counts.queued + counts.delayed === 0) return undefined;
  if (throttled) return "it has slowed down, because what its tasks call has answered with a rate limit";
  if (rate && rateReached) return `its rate lets only ${rate.max} start in ${formatDuration(rate.perMs)}`;
  if (counts.blocked > 0 && counts.blocked === counts.queued)
    return `its queued tasks wait for others of their groups, since max_per_group is ${maxPerGroup}`;
  return undefined;
}

function condition(
  pool: Pool,
  note: string | undefined,
  restReason: string | undefined,
): { state: PoolState; detail?: string } {
  const { paused, running, streams } = pool.status();
  if (paused && restReason && running === 0) return { state: PoolState.RESTING, detail: restReason };
  if (paused) return { state: running > 0 ? PoolState.DRAINING : PoolState.STOPPED, detail: note };
  if (pool.workers.isReplacing)
    return { state: PoolState.DRAINING, detail: "a worker is finishing its tasks before it is replaced" };
  const hasNoWorker = !pool.settings.spawns && streams === 0;
  return { state: PoolState.RUNNING, detail: note ?? (hasNoWorker ? "no outside worker is connected" : "") };
}

/** `pool` is undefined for one that is no longer in the config. */
export function describePool(
  name: string,
  pool: Pool | undefined,
  { counts, failure, stranded, lastDeath, loss, overdue }: Health,
  note: string | undefined,
  restReason?: string,
): MessageInitShape<typeof PoolSchema> {
  const { isolated: _, ...tasks }: Partial<Counts> = counts ?? {};
  const common = { name, ...tasks, stranded, lastDeath, loss, overdue };
  const failing = failure === undefined ? undefined : { state: PoolState.FAILING, detail: failure };
  if (!pool)
    return {
      ...common,
      ...(failing ?? { state: PoolState.REMOVED, detail: "it is no longer in the config" }),
    };
  const { workers, wantedWorkers, capacity, openBreaker, throttled, rateReached, awaitsSupervisor } =
    pool.status();
  const { type, minWorkers, maxWorkers, maxPerGroup, rate, breakerFailures } = pool.settings;
  return {
    ...common,
    type: PoolType[capitals(type)],
    workers,
    wantedWorkers,
    capacity,
    minWorkers,
    maxWorkers,
    maxPerGroup,
    throttled,
    awaitsSupervisor,
    rate: rate && { max: rate.max, per: toDuration(rate.perMs), reached: rateReached },
    breaker:
      breakerFailures === 0
        ? undefined
        : {
            failures: breakerFailures,
            open: openBreaker !== undefined,
            openTime: openBreaker && timestampFromMs(openBreaker.openedAtMs),
            error: openBreaker?.error,
          },
    ...(failing ?? condition(pool, heldBackBy(pool, counts) ?? note, restReason)),
  };
}
