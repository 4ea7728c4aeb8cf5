import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type PoolSettingsSchema,
  PoolType,
  WorkerSource,
} from "../../../gen/heartwood/supervisor/v1/workers_pb.ts";
import type { PoolConfig } from "../../../lib/config/types.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { QueueAddress } from "./queues.ts";

/** Names each field, so that a pool's command and environment can never travel with it. */
export function poolSettingsOf(
  pool: PoolConfig,
  stopped: boolean,
  queue: QueueAddress | undefined,
): MessageInitShape<typeof PoolSettingsSchema> {
  return {
    name: pool.name,
    type: PoolType[capitals(pool.type)],
    source: WorkerSource[capitals(pool.source.kind)],
    minWorkers: pool.minWorkers,
    maxWorkers: pool.maxWorkers,
    maxConcurrency: pool.maxConcurrency,
    maxTasksPerChild: pool.maxTasksPerChild,
    maxAttempts: pool.maxAttempts,
    retryDelay: toDuration(pool.retry.delayMs),
    retryMaxDelay: toDuration(pool.retry.maxDelayMs),
    rateMax: pool.rate?.max,
    ratePer: toDuration(pool.rate?.perMs),
    maxPerGroup: pool.maxPerGroup ?? 0,
    breakerFailures: pool.breakerFailures ?? 0,
    taskTimeout: toDuration(pool.taskTimeoutMs),
    maxQueued: pool.maxQueued,
    retention: toDuration(pool.retentionMs),
    scaleUpThreshold: pool.scaleUpThreshold,
    scaleDownThreshold: pool.scaleDownThreshold,
    scaleInterval: toDuration(pool.scaleIntervalMs),
    stopped,
    ...queue,
    allowVolatileQueue: pool.allowVolatileQueue,
  };
}
