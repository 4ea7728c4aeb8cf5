import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import {
  type ManageWorkersResponse,
  type PoolSettings,
  PoolType,
  WorkerSource,
} from "../../gen/heartwood/supervisor/v1/workers_pb.ts";
import { turnOnCompilers } from "../../lib/instance/compilers.ts";
import { maskOf } from "../../lib/mask.ts";
import { toMs } from "../../lib/rpc/time.ts";
import type { Service } from "../../lib/service/service.ts";
import type { Settings } from "./core/settings.ts";
import type { DesiredWorkers, Pools, SupervisorView } from "./pool/pools.ts";

function settingsOf(pool: PoolSettings): Settings {
  return {
    type: pool.type === PoolType.THREAD ? "thread" : pool.type === PoolType.ASYNC ? "async" : "prefork",
    spawns: pool.source !== WorkerSource.EXTERNAL,
    minWorkers: pool.minWorkers,
    maxWorkers: pool.maxWorkers,
    maxConcurrency: pool.maxConcurrency,
    maxTasksPerChild: pool.maxTasksPerChild,
    maxAttempts: pool.maxAttempts,
    retry: { delayMs: toMs(pool.retryDelay) ?? 1000, maxDelayMs: toMs(pool.retryMaxDelay) ?? 3_600_000 },
    rate: pool.rateMax > 0 ? { max: pool.rateMax, perMs: toMs(pool.ratePer) ?? 0 } : undefined,
    maxPerGroup: pool.maxPerGroup,
    breakerFailures: pool.breakerFailures,
    taskTimeoutMs: toMs(pool.taskTimeout) ?? Number.POSITIVE_INFINITY,
    maxQueued: pool.maxQueued,
    allowVolatileQueue: pool.allowVolatileQueue,
    retentionMs: toMs(pool.retention) ?? Number.MAX_SAFE_INTEGER,
    scaleUpThreshold: pool.scaleUpThreshold,
    scaleDownThreshold: pool.scaleDownThreshold,
    scaleIntervalMs: toMs(pool.scaleInterval) ?? Number.POSITIVE_INFINITY,
  };
}

function viewOf(
  { pools, removedQueues, workers, shuttingDown }: ManageWorkersResponse,
  mask: SupervisorView["mask"],
): SupervisorView {
  return {
    pools: new Map(
      pools.map((pool) => [
        pool.name,
        {
          settings: settingsOf(pool),
          stopped: pool.stopped,
          restReason: pool.restReason,
          queue: { url: pool.queueUrl, problem: pool.queueProblem },
        },
      ]),
    ),
    removedQueues: new Map(
      removedQueues.map(({ pool, queueUrl, queueProblem }) => [
        pool,
        { url: queueUrl, problem: queueProblem },
      ]),
    ),
    mask,
    workers,
    shuttingDown,
  };
}

/** Keeps the pools told of the supervisor's view, and the supervisor of the workers that they want. */
export function followSupervisor(service: Service, pools: Pools): void {
  const supervisor = service.peer("supervisor").client(SupervisorService);
  let hidden: Record<string, string> = {};
  let mask = maskOf(hidden);
  service.keepOpen("workers", async (signal) => {
    let heard = false;
    let sent: string | undefined;
    // A request sent before the supervisor's first response would stop the workers that are running.
    const nextRequest = (): DesiredWorkers | undefined => {
      if (!heard) return undefined;
      const desired = pools.desired();
      const text = JSON.stringify(desired);
      if (text === sent) return undefined;
      sent = text;
      return desired;
    };
    for await (const response of supervisor.manageWorkers(pools.changes.stream(nextRequest, signal), {
      signal,
    })) {
      if (response.hidden) {
        // A worker that is draining still has the values from before the change.
        mask = maskOf({ ...hidden, ...response.hidden.names });
        hidden = response.hidden.names;
      }
      if (response.pools.length + response.removedQueues.length > 0) {
        turnOnCompilers();
        void service.metrics.prepare();
      }
      pools.update(viewOf(response, mask));
      service.setServing(!response.shuttingDown);
      heard = true;
      pools.changes.notify();
    }
  });
}
