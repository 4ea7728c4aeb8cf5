import type { Caller } from "../../../lib/access/tokens.ts";
import { childController } from "../../../lib/async/wait.ts";
import type { RpcError } from "../../../lib/rpc/errors.ts";
import { denied, notFound, unavailable } from "../../../lib/rpc/refusals.ts";
import type { Pool } from "../pool/pool.ts";
import type { Pools, SupervisorView } from "../pool/pools.ts";

/** How long a call waits for news from the supervisor. It is below a client's default deadline. */
const SUPERVISOR_WAIT_MS = 3000;

export function mayUse(caller: Caller, pool: string): boolean {
  return caller.scope !== "pool" || caller.pool === pool;
}

export function checkScope(caller: Caller, pool: string): void {
  if (caller.scope !== "pool" || mayUse(caller, pool)) return;
  throw denied("WRONG_POOL", `this token is good only for pool ${caller.pool}`);
}

/** Waits briefly for what the supervisor has yet to tell. Undefined if it does not come. */
export async function awaitSupervisor<T>(
  pools: Pools,
  signal: AbortSignal,
  find: () => T | undefined,
): Promise<T | undefined> {
  if (find() === undefined) {
    const waiting = childController(signal);
    const timer = setTimeout(() => waiting.abort(), SUPERVISOR_WAIT_MS);
    await pools.changes.until(() => find() !== undefined, waiting.signal);
    clearTimeout(timer);
    waiting.abort();
  }
  return find();
}

export async function supervisorView(pools: Pools, signal: AbortSignal): Promise<SupervisorView> {
  const view = await awaitSupervisor(pools, signal, () => pools.view);
  if (view) return view;
  throw unavailable("STARTING", "the pool-manager has not heard from the supervisor yet");
}

export function noSuchPool(name: string, view: SupervisorView): RpcError {
  const known =
    view.pools.size > 0
      ? `the pools are ${[...view.pools.keys()].join(", ")}`
      : "the config has no worker_pools";
  return notFound("NO_SUCH_POOL", `there is no pool ${JSON.stringify(name.slice(0, 200))}; ${known}`);
}

/** The pool, if it may be given new tasks. */
export async function openPool(pools: Pools, name: string, signal: AbortSignal): Promise<Pool> {
  const view = await supervisorView(pools, signal);
  if (view.shuttingDown) {
    throw unavailable("SHUTTING_DOWN", "Heartwood is shutting down, and takes no new tasks");
  }
  const pool = view.pools.has(name) ? pools.get(name) : undefined;
  if (!pool) throw noSuchPool(name, view);
  return pool;
}
