import { type Pool, PoolState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { sleep } from "../../../lib/async/wait.ts";
import type { PoolClient } from "../../../lib/tasks/client.ts";
import { poolOfTask } from "../../../lib/tasks/id.ts";

const INTERVAL_MS = 2000;

function obstacleIn({ name, state, detail }: Pool): string {
  if (state === PoolState.STOPPED) return `it is stopped; \`heartwood start pools/${name}\` starts it`;
  return state === PoolState.DRAINING ? "" : detail;
}

/** Until the signal fires, tells once of each reason why the pools of these tasks cannot run them. */
export async function explainStalls(
  client: PoolClient,
  ids: readonly string[],
  tell: (text: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const lastTold = new Map(ids.map((id) => [poolOfTask(id), ""]));
  for (await sleep(INTERVAL_MS, signal); !signal.aborted; await sleep(INTERVAL_MS, signal)) {
    // The wait itself reports a pool-manager that is away, and a child's token may not list pools.
    const answer = await client.listPools({}, { signal }).catch(() => undefined);
    for (const pool of answer?.pools.filter(({ name }) => lastTold.has(name)) ?? []) {
      const obstacle = obstacleIn(pool);
      if (obstacle && obstacle !== lastTold.get(pool.name))
        tell(`waiting for pool ${pool.name}: ${obstacle}`);
      lastTold.set(pool.name, obstacle);
    }
  }
}
