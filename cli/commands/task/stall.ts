import { type Pool, PoolState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { ChildState } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../../lib/async/wait.ts";
import type { PoolClient } from "../../../lib/tasks/client.ts";
import { poolOfTask } from "../../../lib/tasks/id.ts";
import type { ClientOptions } from "../../options.ts";
import { withSupervisor } from "../../supervisor.ts";

const INTERVAL_MS = 2000;
/** A reason that keeps changing, such as a breaker's last error, is told no more often than this. */
const REPEAT_MS = 30_000;

/** Names the children that have not got ready, for a token that may see them. */
async function unreadyChildren(options: ClientOptions): Promise<string> {
  const listed = await withSupervisor(options, (supervisor) => supervisor.listChildren({})).catch(() => {});
  const paths = (listed?.children ?? [])
    .filter(({ state, pid }) => state === ChildState.STARTING && pid > 0)
    .map(({ path }) => path);
  return paths.length > 0 ? `; not ready yet: ${paths.join(", ")} (see \`heartwood why ${paths[0]}\`)` : "";
}

async function obstacleIn(
  { name, state, detail, awaitsSupervisor }: Pool,
  options: ClientOptions,
): Promise<string> {
  if (state === PoolState.STOPPED) return `it is stopped; \`heartwood start pools/${name}\` starts it`;
  if (state === PoolState.RESTING) return `it is resting because ${detail}`;
  if (state === PoolState.DRAINING) return "";
  return awaitsSupervisor ? detail + (await unreadyChildren(options)) : detail;
}

/** Until the signal fires, tells once of each reason why the pools of these tasks cannot run them. */
export async function explainStalls(
  client: PoolClient,
  ids: readonly string[],
  options: ClientOptions,
  tell: (text: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const lastTold = new Map(
    ids.map((id) => [poolOfTask(id), { text: "", state: PoolState.UNSPECIFIED, atMs: 0 }]),
  );
  for (await sleep(INTERVAL_MS, signal); !signal.aborted; await sleep(INTERVAL_MS, signal)) {
    // The wait itself reports a pool-manager that is away, and a child's token may not list pools.
    const answer = await client.listPools({}, { signal }).catch(() => undefined);
    for (const pool of answer?.pools.filter(({ name }) => lastTold.has(name)) ?? []) {
      const [text, last] = [await obstacleIn(pool, options), lastTold.get(pool.name)];
      const isTooSoon =
        last?.state === PoolState.FAILING &&
        pool.state === last.state &&
        performance.now() - last.atMs < REPEAT_MS;
      if (signal.aborted || text === last?.text || isTooSoon) continue;
      if (text) tell(`waiting for pool ${pool.name}: ${text}`);
      lastTold.set(pool.name, { text, state: pool.state, atMs: performance.now() });
    }
  }
}
