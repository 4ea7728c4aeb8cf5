import { randomUUID } from "node:crypto";
import {
  type PoolService,
  type SubmitTasksResponse,
  type Task,
  TaskState,
} from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { sleep } from "../async/wait.ts";
import type { Client } from "../rpc/client.ts";
import { isNoAnswer, RpcError, Status } from "../rpc/errors.ts";
import { toDuration } from "../rpc/time.ts";
import { type Encoded, sizeOf, toData } from "./data.ts";
import type { Lane } from "./lane.ts";
import { batchLength, MAX_DATA_BYTES, MAX_TASKS_PER_CALL, tooLarge } from "./limits.ts";

const DEFAULT_PATIENCE_MS = 60_000;
const RETRY_MS = 100;
const SUBMIT_DEADLINE_MS = 15_000;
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
  readonly delayMs?: number;
}

export interface PatientOptions {
  readonly signal?: AbortSignal;
  /** How long the pool-manager may stay away before the call fails. The default is a minute. */
  readonly patienceMs?: number;
  /** Called each time that it is found to be away. Throw to give up. */
  readonly onAway?: (error: RpcError) => void | Promise<void>;
}

export interface WaitOptions extends PatientOptions {
  /** Called with a running task when it reports progress. */
  readonly onProgress?: (task: Task) => void;
  /** Called once for each id as its task ends, which may be long before its turn to be yielded. */
  readonly onEnd?: (task: Task) => void;
}

/** Rides out a restart of the pool-manager. */
class Patience {
  readonly #options: PatientOptions;
  #awaySinceMs: number | undefined;

  constructor(options: PatientOptions) {
    this.#options = options;
  }

  answered(): void {
    this.#awaySinceMs = undefined;
  }

  /** Returns when it is time to try again, or throws the error if that would not help. */
  async after(error: unknown): Promise<void> {
    const { signal, onAway, patienceMs = DEFAULT_PATIENCE_MS } = this.#options;
    if (!(error instanceof RpcError)) throw error;
    if (!["CLOSING", "STARTING"].includes(error.reason) && !isNoAnswer(error)) throw error;
    this.#awaySinceMs ??= performance.now();
    if (performance.now() - this.#awaySinceMs >= patienceMs) throw error;
    await onAway?.(error);
    await sleep(RETRY_MS, signal);
  }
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
async function submitBatch(
  submit: Lane["submit"],
  pool: string,
  batch: readonly Submission[],
  options: PatientOptions,
  waitMs?: number,
): Promise<SubmitTasksResponse> {
  const tasks = batch.map(({ name, payload, priority, key, delayMs }) => ({
    name,
    payload: toData(payload),
    priority,
    key,
    delay: toDuration(delayMs),
  }));
  const request = { pool, tasks, requestId: randomUUID(), wait: toDuration(waitMs) };
  const patience = new Patience(options);
  for (;;) {
    try {
      return await submit(request, { signal: options.signal, deadlineMs: SUBMIT_DEADLINE_MS });
    } catch (error) {
      await patience.after(error);
    }
  }
}

/** Submits any number of tasks, and yields the ids of each batch once it is stored. */
export async function* submitInBatches(
  client: PoolClient,
  pool: string,
  submissions: readonly Submission[],
  options: PatientOptions = {},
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
  lane: Lane,
  pool: string,
  submission: Submission,
  options: PatientOptions,
): Promise<{ id: string; ended: Task | undefined }> {
  checkSizes([submission]);
  const { ids, ended } = await submitBatch(
    lane.submit.bind(lane),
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
  options?: PatientOptions,
): Promise<string[]> {
  const ids: string[] = [];
  for await (const batch of submitInBatches(client, pool, submissions, options)) ids.push(...batch);
  return ids;
}

async function* waitForSome(client: PoolClient, ids: string[], options: WaitOptions): AsyncGenerator<Task> {
  // Tasks that share an idempotency key share an id, so an id can have several places.
  const placesOf = new Map<string, number[]>();
  for (const [place, id] of ids.entries()) {
    if (!placesOf.get(id)?.push(place)) placesOf.set(id, [place]);
  }
  const early = new Map<number, Task>();
  const patience = new Patience(options);
  const call = { signal: options.signal, onOpen: () => patience.answered() };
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
        for (let task = early.get(next); task; task = early.get(next)) {
          early.delete(next++);
          yield task;
        }
      }
    } catch (error) {
      await patience.after(error);
    }
  }
}

/** Yields each task once it has ended, in the order of the ids, across restarts of the pool-manager. */
export async function* waitForTasks(
  client: PoolClient,
  ids: readonly string[],
  options: WaitOptions = {},
): AsyncGenerator<Task> {
  for (let start = 0; start < ids.length; start += MAX_TASKS_PER_CALL) {
    yield* waitForSome(client, ids.slice(start, start + MAX_TASKS_PER_CALL), options);
  }
}
