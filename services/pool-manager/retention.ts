import { sleep } from "../../lib/async/wait.ts";
import type { Pools } from "./pool/pools.ts";
import type { PoolRecords } from "./store/records.ts";
import { ignoreRefusal, type TaskStore } from "./store/store.ts";

const INTERVAL_MS = 1000;
/** For a removed pool whose `retention` was never recorded. */
const REMOVED_RETENTION_MS = 24 * 3_600_000;

/** Forgets tasks that succeeded or were cancelled as their retention passes, until the signal fires. */
export async function pruneTasks(
  store: TaskStore,
  pools: Pools,
  records: PoolRecords,
  signal: AbortSignal,
): Promise<void> {
  await pools.changes.until(() => pools.view !== undefined, signal);
  while (!signal.aborted) {
    let more = false;
    const names = await store.pools();
    if (names.length === 0) await pools.changes.until(() => pools.view?.pools.size !== 0, signal);
    for (const name of names) {
      if (signal.aborted) return;
      // A full disk or an absent Redis is reported by the calls that it refuses, and the next round tries again.
      const retentionMs =
        pools.get(name)?.settings.retentionMs ?? records.get(name).retentionMs ?? REMOVED_RETENTION_MS;
      if (await store.prune(name, retentionMs).catch(ignoreRefusal)) more = true;
    }
    if (!more) await sleep(INTERVAL_MS, signal);
  }
}
