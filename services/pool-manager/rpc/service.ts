import { PoolService, type SubmitTasksRequest, TaskState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { childController, MAX_TIMER_MS } from "../../../lib/async/wait.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Context, Implementation } from "../../../lib/rpc/handlers.ts";
import { MAX_PAGE_SIZE, pageOf } from "../../../lib/rpc/paging.ts";
import { invalid, refusal } from "../../../lib/rpc/refusals.ts";
import { type Encoded, sizeOf } from "../../../lib/tasks/data.ts";
import { poolOfTask } from "../../../lib/tasks/id.ts";
import { BATCH_BYTES, MAX_TASKS_PER_CALL } from "../../../lib/tasks/limits.ts";
import { isEnd, type Refusal, STATES, type StoredTask, StoreError } from "../store/store.ts";
import { noSuchTask, type Watchers } from "../watchers.ts";
import { ACCESS } from "./access.ts";
import { checkScope, mayUse, noSuchPool, openPool, supervisorView } from "./admission.ts";
import { cancelTask, changeTasks, type Parts, poolForRetry } from "./change-tasks.ts";
import { describePool } from "./describe-pool.ts";
import {
  checkLabel,
  isSelected,
  readNewTask,
  readWaitMs,
  requestDigestOf,
  STATE_CODES,
  taskMessage,
} from "./messages.ts";
import { work } from "./work.ts";

const REFUSAL_CODES: Readonly<Record<Refusal, Status>> = {
  QUEUE_FULL: Status.RESOURCE_EXHAUSTED,
  QUEUE_VOLATILE: Status.FAILED_PRECONDITION,
  KEY_REUSED: Status.ALREADY_EXISTS,
  DISK_FULL: Status.RESOURCE_EXHAUSTED,
  REQUEST_ID_REUSED: Status.INVALID_ARGUMENT,
  BAD_PAGE_TOKEN: Status.INVALID_ARGUMENT,
  QUEUE_UNREACHABLE: Status.UNAVAILABLE,
  STORE_FAILED: Status.UNAVAILABLE,
};

function refuse(error: unknown): never {
  throw error instanceof StoreError
    ? new RpcError(REFUSAL_CODES[error.reason], error.reason, error.message)
    : error;
}

function checkCount(field: string, { length }: readonly unknown[]): void {
  if (length >= 1 && length <= MAX_TASKS_PER_CALL) return;
  throw invalid("BAD_COUNT", `${field} must hold from 1 to ${MAX_TASKS_PER_CALL} items, not ${length}`);
}

export function poolService(
  parts: Parts & { readonly watchers: Watchers },
): Implementation<typeof PoolService> {
  const { store, pools, watchers, monitor } = parts;
  const show = (task: StoredTask, payload?: Encoded, checkpoint?: Encoded) =>
    taskMessage(task, pools.mask, pools.get(task.pool)?.progressOf(task.id), payload, checkpoint);
  const read = async (id: string): Promise<StoredTask> => {
    const [task] = await store.read([id]).catch(refuse);
    if (!task) throw noSuchTask(id);
    return task;
  };
  /** A removed pool is known for as long as it has tasks. */
  const checkKnown = async (pool: string, signal: AbortSignal): Promise<void> => {
    const view = await supervisorView(pools, signal);
    if (!(await monitor.names()).includes(pool)) throw noSuchPool(pool, view);
  };
  /** Those that end in time, as far as they fit one message. */
  const waitFor = async (ids: string[], waitMs: number, signal: AbortSignal): Promise<StoredTask[]> => {
    const ended: StoredTask[] = [];
    if (waitMs === 0) return ended;
    // A short task has ended by the time that its submit is synced.
    const [only] = ids.length === 1 ? await store.read(ids).catch(() => []) : [];
    if (only && isEnd(only.state)) return [only];
    const waiting = childController(signal);
    const timer = setTimeout(() => waiting.abort(), Math.min(waitMs, MAX_TIMER_MS));
    let bytes = 0;
    try {
      for await (const batch of watchers.watch(ids, false, waiting.signal)) {
        ended.push(...batch);
        for (const { result, failure } of batch) bytes += sizeOf(result ?? JSON.stringify(failure ?? ""));
        if (bytes >= BATCH_BYTES / 2) break;
      }
    } finally {
      clearTimeout(timer);
      waiting.abort();
    }
    return ended;
  };

  const submit = async (request: SubmitTasksRequest, { caller, signal }: Context) => {
    checkScope(caller, request.pool);
    checkCount("tasks", request.tasks);
    checkLabel("request_id", request.requestId);
    const tasks = request.tasks.map(readNewTask);
    const waitMs = readWaitMs(request.wait);
    const pool = await openPool(pools, request.pool, signal);
    pool.recallBelow(
      Math.max(...tasks.filter(({ delayMs }) => delayMs === 0).map(({ priority }) => priority)),
    );
    const terms = {
      maxQueued: pool.settings.maxQueued,
      requestId: request.requestId || undefined,
      requestDigest: request.requestId ? requestDigestOf(request.tasks, tasks) : undefined,
      allowVolatile: pool.settings.allowVolatileQueue,
      callerWaits: waitMs > 0,
    };
    const ids = await store.add(pool.name, tasks, terms).catch(refuse);
    // The tasks are stored, so the call must not fail now.
    const ended = await waitFor(ids, waitMs, signal).catch(() => []);
    return { ids, ended: ended.map((task) => show(task)) };
  };

  return {
    service: PoolService,
    access: ACCESS,
    handlers: {
      submitTasks: submit,

      async *submitInTurn(requests, context) {
        for await (const request of requests) {
          if (context.signal.aborted) return;
          if (!request.submit) throw invalid("NO_SUBMIT", "each request must have `submit`");
          yield { submitted: await submit(request.submit, context) };
        }
      },

      async getTask({ id, wait }, { caller, signal }) {
        checkScope(caller, poolOfTask(id));
        await waitFor([id], readWaitMs(wait), signal);
        const task = await read(id);
        return {
          task: show(task, ...(await Promise.all([store.payload(id), store.checkpoint(id)]).catch(refuse))),
        };
      },

      async *waitTasks({ ids, progress }, { caller, signal }) {
        checkCount("ids", ids);
        for (const id of ids) checkScope(caller, poolOfTask(id));
        for await (const batch of watchers.watch(ids, progress, signal)) {
          const tasks = batch
            .map((task) => show(task))
            .filter((task) => task.state !== TaskState.RUNNING || task.progress);
          if (tasks.length > 0) yield { tasks };
        }
      },

      async listTasks(request, { caller, signal }) {
        checkScope(caller, request.pool);
        await checkKnown(request.pool, signal);
        const state = STATES.find((each) => STATE_CODES[each] === request.state);
        if (!state && request.state !== TaskState.UNSPECIFIED)
          throw invalid("BAD_STATE", `${request.state} is not a TaskState`);
        const size = Math.min(request.pageSize || MAX_PAGE_SIZE, MAX_PAGE_SIZE);
        const page = await store.list(request.pool, { state, size, token: request.pageToken }).catch(refuse);
        const brief = (task: StoredTask) =>
          show({ ...task, failure: task.failure && { ...task.failure, stack: "" } });
        const selected = page.tasks.filter((task) => isSelected(task, request));
        return { tasks: selected.map(brief), nextPageToken: page.token };
      },

      async cancelTask({ id }) {
        const before = await cancelTask(parts, id).catch(refuse);
        if (!before) throw noSuchTask(id);
        if (isEnd(before) && before !== "cancelled") {
          throw refusal(
            "ALREADY_ENDED",
            `task ${id} has already ended: its state is ${before}${before === "dead" ? "; `heartwood task discard` forgets a dead task" : ""}`,
          );
        }
        return { task: show(await read(id)) };
      },

      async retryTask({ id }, { signal }) {
        await supervisorView(pools, signal);
        const { pool, state } = await read(id);
        const { settings } = await poolForRetry(pools, pool, signal);
        if (state === "dead") await monitor.follow(pool, [id]);
        const before = await store.retry(id, settings.maxQueued).catch(refuse);
        if (!before) throw noSuchTask(id);
        if (before !== "dead" && before !== "cancelled") {
          const message = `only a dead or cancelled task can be retried, and the state of ${id} is ${before}`;
          throw refusal("NOT_RETRIABLE", message);
        }
        return { task: show(await read(id)) };
      },

      async discardTask({ id }, { signal }) {
        await supervisorView(pools, signal);
        const { pool, state } = await read(id);
        if (state === "dead") await monitor.follow(pool, [id]);
        const before = await store.discard(id).catch(refuse);
        if (!before) throw noSuchTask(id);
        if (before === "dead") return {};
        const message = `only a dead task can be discarded, and the state of ${id} is ${before}`;
        throw refusal("NOT_DEAD", message);
      },

      async changeTasks(request, { signal }) {
        // A removed pool can be forgotten between two pages, once its last task has gone.
        if (request.pageToken === "") await checkKnown(request.pool, signal);
        else await supervisorView(pools, signal);
        return changeTasks(parts, request, signal).catch(refuse);
      },

      async discardLostTasks({ pool }, { signal }) {
        await checkKnown(pool, signal);
        return { loss: await monitor.discardLost(pool) };
      },

      async listPools(request, { caller, signal }) {
        const view = await supervisorView(pools, signal);
        const { items, nextPageToken } = pageOf(
          (await monitor.names()).filter((name) => mayUse(caller, name)).sort(),
          request,
        );
        const describe = async (name: string) =>
          describePool(
            name,
            view.pools.has(name) ? pools.get(name) : undefined,
            await monitor.check(name),
            store.noteOn(name),
            view.pools.get(name)?.restReason,
          );
        return { pools: await Promise.all(items.map(describe)), nextPageToken };
      },

      work: (requests, context) => work(pools, requests, context),
    },
  };
}
