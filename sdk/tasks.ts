import { type Task, TaskAction, TaskState } from "../gen/heartwood/pool/v1/pool_pb.ts";
import { parseDuration } from "../lib/config/units.ts";
import {
  changeInPages,
  type PoolClient,
  type Submission,
  submitBriefly,
  submitTasks,
  waitForTasks,
} from "../lib/tasks/client.ts";
import { decode, encode, fromData } from "../lib/tasks/data.ts";
import { SubmitStream } from "../lib/tasks/submit-stream.ts";
import { checkKeys, checkName, type Duration, invalid } from "./options.ts";

export interface SubmitOptions {
  /** Higher goes first. */
  readonly priority?: number;
  /** While the pool keeps a task with this key, submitting it again gives that task's id. Another name or payload is refused. */
  readonly key?: string;
  /** Its tenant or conversation. Groups take turns, and the pool's `max_per_group` bounds each. */
  readonly group?: string;
  /** How long to hold it back. */
  readonly delay?: Duration;
  /** Stops the waiting. It does not cancel a task. */
  readonly signal?: AbortSignal;
}

/** Narrows a change to some of a pool's tasks. */
export interface TaskSelection {
  readonly name?: string;
  readonly group?: string;
  readonly signal?: AbortSignal;
}

export interface ResultOptions {
  readonly signal?: AbortSignal;
  readonly onProgress?: (fraction: number, message: string) => void;
}

/** A task is dead, or was cancelled. `task.error` has its last attempt's message and stack. */
export class TaskFailedError extends Error {
  override readonly name = "TaskFailedError";
  readonly task: Task;

  constructor(task: Task) {
    const what = task.state === TaskState.CANCELLED ? "was cancelled" : `is dead: ${task.error?.message}`;
    super(`task ${task.id} ${what}`);
    this.task = task;
  }
}

function submissionOf(
  name: string,
  payload: unknown,
  { priority = 0, key, group, delay }: SubmitOptions,
): Submission {
  const delayMs = parseDuration(delay);
  if (delay !== undefined && delayMs === undefined)
    throw invalid("delay", 'a duration, such as 30 or "30s"', delay);
  if ((priority | 0) !== priority) throw invalid("priority", "a 32-bit whole number", priority);
  // On the wire every object would be the same key, and all but the first of their tasks would be dropped.
  if (key !== undefined) checkName("key", key);
  if (group !== undefined) checkName("group", group);
  return { name: checkName("a task's name", name), payload: encode(payload), priority, key, group, delayMs };
}

function resultOf<Result>(task: Task): Result {
  if (task.state !== TaskState.SUCCEEDED) throw new TaskFailedError(task);
  return decode(fromData(task.result)) as Result;
}

/** Submits tasks and waits for them. A submit or a wait rides out a restart of the pool-manager, and queues nothing twice. */
export class Tasks {
  readonly #client: () => PoolClient;
  #stream: SubmitStream | undefined;

  /** @internal */
  constructor(client: () => PoolClient) {
    this.#client = client;
  }

  /** The task's id, once it is on disk. A payload is bytes, or anything that JSON can hold. */
  async submit(pool: string, name: string, payload?: unknown, options: SubmitOptions = {}): Promise<string> {
    checkKeys("submit", options, ["priority", "key", "group", "delay", "signal"]);
    const submission = submissionOf(name, payload, options);
    const [id] = await submitTasks(this.#client(), pool, [submission], { signal: options.signal });
    return id as string;
  }

  /** One task for each payload, in batches. The ids are in the same order. */
  async submitAll(
    pool: string,
    name: string,
    payloads: readonly unknown[],
    options: Omit<SubmitOptions, "key"> = {},
  ): Promise<string[]> {
    checkKeys("submitAll", options, ["priority", "group", "delay", "signal"]);
    if (!Array.isArray(payloads)) throw invalid("payloads", "an array", payloads);
    const submissions = payloads.map((payload) => submissionOf(name, payload, options));
    return submitTasks(this.#client(), pool, submissions, { signal: options.signal });
  }

  /** The task's result, once it has succeeded. Otherwise it throws a TaskFailedError. */
  async result<Result = unknown>(id: string, options: ResultOptions = {}): Promise<Result> {
    checkKeys("result", options, ["signal", "onProgress"]);
    checkName("a task's id", id);
    const { signal, onProgress: listener } = options;
    const onProgress =
      listener && (({ progress }: Task) => progress && listener(progress.fraction, progress.message));
    for await (const [task] of waitForTasks(this.#client(), [id], { signal, onProgress }))
      if (task) return resultOf(task);
    throw new Error(`the wait for task ${id} ended without it`);
  }

  /** Forgets a dead task, which is otherwise kept until it is retried. It needs the admin token. */
  async discard(id: string, options: { readonly signal?: AbortSignal } = {}): Promise<void> {
    checkKeys("discard", options, ["signal"]);
    await this.#client().discardTask({ id: checkName("a task's id", id) }, { signal: options.signal });
  }

  /** Queues a pool's dead tasks again, and returns how many. It needs the admin token. */
  retryAll(pool: string, selection: TaskSelection = {}): Promise<number> {
    return this.#changeAll("retryAll", TaskAction.RETRY, pool, selection);
  }

  /** Cancels a pool's queued and delayed tasks, and returns how many. It needs the admin token. */
  cancelAll(pool: string, selection: TaskSelection = {}): Promise<number> {
    return this.#changeAll("cancelAll", TaskAction.CANCEL, pool, selection);
  }

  /** Forgets a pool's dead tasks, and returns how many. It needs the admin token. */
  discardAll(pool: string, selection: TaskSelection = {}): Promise<number> {
    return this.#changeAll("discardAll", TaskAction.DISCARD, pool, selection);
  }

  /** `submit`, and then `result`. */
  async run<Result = unknown>(
    pool: string,
    name: string,
    payload?: unknown,
    { onProgress, ...options }: SubmitOptions & ResultOptions = {},
  ): Promise<Result> {
    const { signal } = options;
    if (onProgress)
      return this.result(await this.submit(pool, name, payload, options), { signal, onProgress });
    checkKeys("run", options, ["priority", "key", "group", "delay", "signal"]);
    this.#stream ??= new SubmitStream(this.#client());
    const { id, ended } = await submitBriefly(this.#stream, pool, submissionOf(name, payload, options), {
      signal,
    });
    return ended ? resultOf(ended) : this.result(id, { signal });
  }

  async #changeAll(
    method: string,
    action: TaskAction,
    pool: string,
    selection: TaskSelection,
  ): Promise<number> {
    checkKeys(method, selection, ["name", "group", "signal"]);
    // A value that is missing by mistake must not widen the change to every task.
    for (const key of ["name", "group"] as const)
      if (key in selection) checkName(key, selection[key] as string);
    const { signal, ...filter } = selection;
    let count = 0;
    for await (const changed of changeInPages(this.#client(), { pool, action, ...filter }, signal))
      count += changed;
    return count;
  }
}
