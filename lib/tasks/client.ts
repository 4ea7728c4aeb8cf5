import { randomUUID } from "node:crypto";
import {
  type ChangeTasksRequest,
  type NewTask,
  type PoolService,
  type SubmitTasksResponse,
  type Task,
  TaskState,
} from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { eachPage } from "../client/paging.ts";
import { Retry } from "../client/retry.ts";
import { groupBy } from "../group-by.ts";
import type { Client } from "../rpc/client.ts";
import { isNoAnswer, RpcError, Status } from "../rpc/errors.ts";
import { toDuration } from "../rpc/time.ts";
import { type Encoded, sizeOf, toData } from "./data.ts";
import { batchLength, MAX_DATA_BYTES, MAX_TASKS_PER_CALL, tooLarge } from "./limits.ts";
import type { SubmitStream } from "./submit-stream.ts";

/** How long the pool-manager may stay away before a call fails. */
const RETRY_TIMEOUT_MS = 60_000;
const SUBMIT_DEADLINE_MS = 15_000;
const CHANGE_DEADLINE_MS = 60_000;
const TASKS_PER_SUBMIT = 1000;
/** How long `submitBriefly` waits for an outcome. */
const SHORT_TASK_MS = 1000;

export type PoolClient = Client<typeof PoolService>;

export interface Submission {
  readonly name: string;
  /** See `encode`. */
  readonly payload: Encoded;
  readonly priority?: number;
  readonly key?: string;
  readonly group?: string;
  readonly delayMs?: number;
}

export interface RetryOptions {
  readonly signal?: AbortSignal;
  /** Called each time that the pool-manager is found to be away. Throw to give up. */
  readonly onAway?: () => Promise<void>;
}

export interface WaitOptions extends RetryOptions {
  /** Called with a running task when it reports progress. */
  readonly onProgress?: (task: Task) => void;
  /** Called once for each id as its task ends, which may be long before its turn to be yielded. */
  readonly onEnd?: (task: Task) => void;
}

/** Rides out a restart of the pool-manager. */
function retryOf({ signal, onAway }: RetryOptions): Retry {
  const isRetryable = async (error: unknown): Promise<boolean> => {
    const isAway =
      error instanceof RpcError && (["CLOSING", "STARTING"].includes(error.reason) || isNoAnswer(error));
    if (isAway) await onAway?.();
    return isAway;
  };
  return new Retry({ timeoutMs: RETRY_TIMEOUT_MS, isRetryable, signal });
}

function hasEnded({ state }: Task): boolean {
  return state === TaskState.SUCCEEDED || state === TaskState.DEAD || state === TaskState.CANCELLED;
}

function checkSizes(submissions: readonly Submission[]): void {
  for (const { payload } of submissions) {
    if (sizeOf(payload) <= MAX_DATA_BYTES) continue;
    throw new RpcError(Status.INVALID_ARGUMENT, "PAYLOAD_TOO_LARGE", tooLarge("a payload", sizeOf(payload)));
  }
}

/** A batch whose answer is lost is sent again under the same request id, so no task is queued twice. */
function submitBatch(
  submit: SubmitStream["submit"],
  pool: string,
  batch: readonly Submission[],
  options: RetryOptions,
  waitMs?: number,
): Promise<SubmitTasksResponse> {
  const tasks = batch.map(
    ({ name, payload, priority = 0, key = "", group = "", delayMs }): NewTask => ({
      $typeName: "heartwood.pool.v1.NewTask",
      name,
      payload: toData(payload),
      priority,
      key,
      group,
      delay: toDuration(delayMs),
    }),
  );
  const request = { pool, tasks, requestId: randomUUID(), wait: toDuration(waitMs) };
  return retryOf(options).run(() =>
    submit(request, { signal: options.signal, deadlineMs: SUBMIT_DEADLINE_MS }),
  );
}

/** Submits any number of tasks, and yields the ids of each batch once it is stored. */
export async function* submitInBatches(
  client: PoolClient,
  pool: string,
  submissions: readonly Submission[],
  options: RetryOptions = {},
): AsyncGenerator<string[]> {
  checkSizes(submissions);
  for (let start = 0; start < submissions.length; ) {
    const batch = submissions.slice(start, start + TASKS_PER_SUBMIT);
    batch.length = batchLength(batch, ({ payload }) => sizeOf(payload), TASKS_PER_SUBMIT);
    yield (await submitBatch(client.submitTasks, pool, batch, options)).ids;
    start += batch.length;
  }
}

/** Submits one task. If it is short, the same call brings its end. */
export async function submitBriefly(
  stream: SubmitStream,
  pool: string,
  submission: Submission,
  options: RetryOptions,
): Promise<{ id: string; ended: Task | undefined }> {
  checkSizes([submission]);
  const { ids, ended } = await submitBatch(
    stream.submit.bind(stream),
    pool,
    [submission],
    options,
    SHORT_TASK_MS,
  );
  return { id: ids[0] as string, ended: ended[0] };
}

/** The ids of the tasks, in order, once all are stored. */
export async function submitTasks(
  client: PoolClient,
  pool: string,
  submissions: readonly Submission[],
  options?: RetryOptions,
): Promise<string[]> {
  const ids: string[] = [];
  for await (const batch of submitInBatches(client, pool, submissions, options)) ids.push(...batch);
  return ids;
}

/** Changes all of a pool's tasks that the request selects, and yields how many each page held. */
export async function* changeInPages(
  client: PoolClient,
  request: Pick<ChangeTasksRequest, "pool" | "action"> &
    Partial<Pick<ChangeTasksRequest, "name" | "group" | "toPool">>,
  signal?: AbortSignal,
): AsyncGenerator<number> {
  const options = { deadlineMs: CHANGE_DEADLINE_MS, signal };
  for await (const page of eachPage((pageToken) => client.changeTasks({ ...request, pageToken }, options)))
    yield page.count;
}

async function* waitForSome(client: PoolClient, ids: string[], options: WaitOptions): AsyncGenerator<Task[]> {
  // Tasks that share an idempotency key share an id, so an id can have several places.
  const placesOf = groupBy(ids.keys(), (place) => ids[place] as string);
  const early = new Map<number, Task>();
  const retry = retryOf(options);
  const call = { signal: options.signal, onOpen: () => retry.reset() };
  let next = 0;
  while (placesOf.size > 0) {
    try {
      const request = { ids: [...placesOf.keys()], progress: options.onProgress !== undefined };
      for await (const { tasks } of client.waitTasks(request, call)) {
        for (const task of tasks) {
          if (!hasEnded(task)) {
            options.onProgress?.(task);
            continue;
          }
          for (const place of placesOf.get(task.id) ?? []) {
            early.set(place, task);
            options.onEnd?.(task);
          }
          placesOf.delete(task.id);
        }
        const inOrder: Task[] = [];
        for (let task = early.get(next); task; task = early.get(next)) {
          early.delete(next++);
          inOrder.push(task);
        }
        if (inOrder.length > 0) yield inOrder;
      }
    } catch (error) {
      await retry.after(error);
    }
  }
}

/** Yields batches of tasks once they have ended, in the order of the ids, across restarts of the pool-manager. */
export async function* waitForTasks(
  client: PoolClient,
  ids: readonly string[],
  options: WaitOptions = {},
): AsyncGenerator<Task[]> {
  for (let start = 0; start < ids.length; start += MAX_TASKS_PER_CALL) {
    yield* waitForSome(client, ids.slice(start, start + MAX_TASKS_PER_CALL), options);
  }
}
