import { type ChangeTasksRequest, TaskAction } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { invalid, notFound, refusal } from "../../../lib/rpc/refusals.ts";
import { sizeOf } from "../../../lib/tasks/data.ts";
import { poolOfTask } from "../../../lib/tasks/id.ts";
import { BATCH_BYTES } from "../../../lib/tasks/limits.ts";
import type { PoolMetrics } from "../metrics.ts";
import type { Monitor } from "../monitor.ts";
import type { Pool } from "../pool/pool.ts";
import type { Pools } from "../pool/pools.ts";
import type { Queues } from "../store/queues.ts";
import { isEnd, type NewTask, type State, type StoredTask } from "../store/store.ts";
import { openPool, supervisorView } from "./admission.ts";
import { checkLabel, isSelected } from "./messages.ts";

const TASKS_PER_PAGE = 500;
const WAITING: readonly State[] = ["queued", "delayed"];
const STATES_BY_ACTION: Partial<Record<TaskAction, readonly State[]>> = {
  [TaskAction.CANCEL]: WAITING,
  [TaskAction.MOVE]: WAITING,
  [TaskAction.RETRY]: ["dead"],
  [TaskAction.DISCARD]: ["dead"],
};

export interface Parts {
  readonly store: Queues;
  readonly pools: Pools;
  readonly monitor: Monitor;
  readonly metrics: PoolMetrics;
}

/** Cancels a task unless it has ended, and returns the state that it was in. */
export async function cancelTask({ store, pools, metrics }: Parts, id: string): Promise<State | undefined> {
  const before = await store.cancel(id);
  if (before && !isEnd(before)) {
    pools.get(poolOfTask(id))?.revoke(id);
    metrics.cancelled(poolOfTask(id));
  }
  return before;
}

/** The pool in which a task can be tried again. */
export async function poolForRetry(pools: Pools, name: string, signal: AbortSignal): Promise<Pool> {
  if ((await supervisorView(pools, signal)).pools.has(name)) return openPool(pools, name, signal);
  const message = `pool ${name} was removed; put it back, or run \`heartwood task retry --pool ${name} --all --to POOL\``;
  throw notFound("NO_SUCH_POOL", message);
}

/** Counts the changes that took effect. A failure is thrown only once every change has ended. */
async function countChanged(changes: readonly Promise<boolean>[]): Promise<number> {
  await Promise.allSettled(changes);
  return (await Promise.all(changes)).filter(Boolean).length;
}

/** Each task is stored in its new pool before it leaves the old one, so a crash between the two loses nothing. */
async function move(parts: Parts, tasks: readonly StoredTask[], target: Pool): Promise<number> {
  const { store } = parts;
  const { maxQueued, allowVolatileQueue: allowVolatile } = target.settings;
  const moveOne = async ({ id, state }: StoredTask, copy: NewTask) => {
    // No caller's request id holds a control character.
    await store.add(target.name, [copy], { maxQueued, allowVolatile, requestId: `move\t${id}` });
    await (state === "dead" ? store.discard(id) : cancelTask(parts, id));
    return true;
  };
  let count = 0;
  for (const rest = [...tasks]; rest.length > 0; ) {
    const batch: [StoredTask, NewTask][] = [];
    for (let bytes = 0; bytes < BATCH_BYTES; ) {
      const task = rest.shift();
      if (!task) break;
      const { id, name, priority, key, group, dueAtMs = 0 } = task;
      const [payload, checkpoint] = await Promise.all([store.payload(id), store.checkpoint(id)]);
      const delayMs = Math.max(dueAtMs - Date.now(), 0);
      if (payload !== undefined)
        batch.push([task, { name, payload, priority, key, group, checkpoint, delayMs }]);
      bytes += sizeOf(payload ?? "") + sizeOf(checkpoint ?? "");
    }
    count += await countChanged(batch.map(([task, copy]) => moveOne(task, copy)));
  }
  return count;
}

function checkRequest(
  { pool, action, name, group, toPool }: ChangeTasksRequest,
  source: Pool | undefined,
): void {
  checkLabel("name", name);
  checkLabel("group", group);
  if (toPool === pool) throw invalid("BAD_POOL", `the tasks are in pool ${pool} already`);
  if (action === TaskAction.MOVE && toPool === "") throw invalid("BAD_POOL", "a move needs to_pool");
  if (toPool !== "" && action !== TaskAction.MOVE && action !== TaskAction.RETRY)
    throw invalid("BAD_POOL", "to_pool goes only with a move or a retry");
  if (action === TaskAction.MOVE && source?.hasWorkers) {
    const message = `pool ${pool} could start a task while it is being moved; run \`heartwood stop pools/${pool}\` first`;
    throw refusal("POOL_RUNNING", message);
  }
}

/** Changes one page. Pages go by age, so a task that is retried and dies again is not met twice. */
export async function changeTasks(
  parts: Parts,
  request: ChangeTasksRequest,
  signal: AbortSignal,
): Promise<{ count: number; nextPageToken: string }> {
  const { store, pools, monitor } = parts;
  const { pool, action, toPool, pageToken: token } = request;
  const states = STATES_BY_ACTION[action];
  if (!states) throw invalid("BAD_ACTION", "action must be to cancel, retry, discard or move");
  checkRequest(request, pools.get(pool));
  const target = toPool === "" ? undefined : await openPool(pools, toPool, signal);
  const home = action === TaskAction.RETRY && !target ? await poolForRetry(pools, pool, signal) : undefined;
  const counts = await store.counts(pool);
  if (states.every((state) => counts[state] === 0)) return { count: 0, nextPageToken: "" };

  const page = await store.list(pool, { state: undefined, size: TASKS_PER_PAGE, token });
  const tasks = page.tasks.filter((task) => states.includes(task.state) && isSelected(task, request));
  const ids = tasks.map(({ id }) => id);
  if (states !== WAITING && ids.length > 0) await monitor.follow(pool, ids);
  const change = async (id: string): Promise<boolean> => {
    if (home) return (await store.retry(id, home.settings.maxQueued)) === "dead";
    if (action === TaskAction.DISCARD) return (await store.discard(id)) === "dead";
    return !isEnd((await cancelTask(parts, id)) ?? "cancelled");
  };
  const count = await (target ? move(parts, tasks, target) : countChanged(ids.map(change)));
  return { count, nextPageToken: page.token };
}
