import { isCutOff, watchPeer } from "../../lib/service/peer-probes.ts";
import type { StartService } from "../../lib/service/run.ts";
import { hostIdOf } from "./host-id.ts";
import { PoolMetrics } from "./metrics.ts";
import { Monitor } from "./monitor.ts";
import { Pools } from "./pool/pools.ts";
import { pruneTasks } from "./retention.ts";
import { CHANGES } from "./rpc/audit.ts";
import { poolService } from "./rpc/service.ts";
import { Queues } from "./store/queues.ts";
import { PoolRecords } from "./store/records.ts";
import { SqliteStore } from "./store/sqlite/sqlite-store.ts";
import { followSupervisor } from "./supervisor-stream.ts";
import { reportTroubles } from "./troubles.ts";
import { Watchers } from "./watchers.ts";

export const startPoolManager: StartService = async (service) => {
  const { log } = service;
  const file = service.folder.database("pool-manager");
  const local = new SqliteStore(file, {
    onSyncFailure(error) {
      log.fatal({ err: error }, "the task store could not be synced; restarting to recover it from the disk");
      process.exit(1);
    },
  });
  local.database.watch(() => service.startAfresh());
  const host = hostIdOf(service, file);
  const records = new PoolRecords(local);
  const store = new Queues(local, records, { host, warn: (message) => log.warn(message) });
  const watchers = new Watchers(store);
  const metrics = new PoolMetrics(service.metrics);
  const pools = new Pools(
    store,
    records,
    {
      leased: (pool, leases) => metrics.leased(pool, leases),
      recorded(pool, attempt) {
        metrics.recorded(pool, attempt);
        if (attempt.disposition.kind === "dead")
          log.warn(`task ${attempt.taskId} is dead: ${attempt.disposition.failure.message}`);
      },
      progressed: (id) => watchers.progressed(id),
      startFailed: (pool, reason) =>
        log.warn(`the workers of pool ${pool} fail to start: the last one ${reason}`),
    },
    () => isCutOff(service, "supervisor"),
  );
  void watchPeer(service, "supervisor");
  const monitor = new Monitor(store, pools, records);
  metrics.watch(pools, monitor);
  await service.listen(
    service.audit.around(poolService({ store, pools, watchers, metrics, monitor }), CHANGES),
  );
  followSupervisor(service, pools);
  reportTroubles(service, monitor);
  const monitoring = monitor.run(service.signal);
  const pruning = pruneTasks(store, pools, records, service.signal);
  return async () => {
    pools.close();
    await Promise.all([pruning, monitoring]);
    await store.close();
  };
};
