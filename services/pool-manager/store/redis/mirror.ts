// Keeps a BullMQ queue in step with a pool's tasks, through BullMQ's public API alone, so that its tools can show them.
//
// Our own scripts decide what runs. BullMQ's API cannot store a batch whole or not at all, lease a chosen job, fence
// a checkpoint or let groups take turns, and a change made in two calls could be cut in half by a crash. So the scripts
// note each task that changes, and this replaces its job afterwards. No task depends on it.
import type { JobsOptions, Queue, Worker } from "bullmq";
import type { Redis } from "ioredis";
import type { RedisAddress } from "../../../../lib/config/queue.ts";
import { createRedis } from "../../../../lib/tasks/redis.ts";
import type { StoredTask } from "../store.ts";
import { type TaskFields, taskOf } from "./encoding.ts";
import { FORMAT } from "./prelude.ts";

/** A larger payload or result is not copied, since it would take twice the memory. */
export const MIRRORED_BYTES = 16 * 1024;
export const CHANGES_AT_ONCE = 200;
/** BullMQ's priorities run from 1, the highest, to 2^21. Ours are shown as at most this far from 0. */
const FARTHEST_PRIORITY = 1_000_000;
const TOKEN = "heartwood";

/** The payload and the result are JSON, and null if they are too large. */
export type Change = [task: TaskFields, hasJob: number, payload: string | null, result: string | null];

const shown = (json: string | null): unknown =>
  json === null ? "(too large; see `heartwood task get`)" : JSON.parse(json);

/** A job with no priority is the next that BullMQ hands out, which is how it is brought to a later state. */
function optionsOf({ state, priority, dueAtMs = 0, createdAtMs }: StoredTask): JobsOptions {
  if (state !== "queued" && state !== "delayed") return { timestamp: createdAtMs };
  return {
    timestamp: createdAtMs,
    priority: FARTHEST_PRIORITY + 1 - Math.max(Math.min(priority, FARTHEST_PRIORITY), -FARTHEST_PRIORITY),
    delay: Math.max(dueAtMs - createdAtMs, 0),
  };
}

/** One pool's BullMQ queue. After a failure, close it and open another. */
export class Mirror {
  readonly #pool: string;
  readonly #redis: Redis;
  readonly #queue: Queue;
  readonly #worker: Worker;

  private constructor(pool: string, redis: Redis, queue: Queue, worker: Worker) {
    this.#pool = pool;
    this.#redis = redis;
    this.#queue = queue;
    this.#worker = worker;
  }

  static async open(pool: string, address: RedisAddress): Promise<Mirror> {
    const { Queue, Worker } = await import("bullmq");
    // BullMQ's Worker insists on a connection that never gives a command up. The command's timeout still does.
    const redis = await createRedis(address, {
      db: address.db,
      maxRetriesPerRequest: null,
      enableOfflineQueue: true,
    });
    const options = { connection: redis.on("error", () => {}), prefix: "heartwood", skipVersionCheck: true };
    const queue = new Queue(pool, { ...options, streams: { events: { maxLen: 100 } } }).on("error", () => {});
    const worker = new Worker(pool, null, {
      ...options,
      autorun: false,
      skipStalledCheck: true,
      lockDuration: 5000,
    });
    return new Mirror(
      pool,
      redis,
      queue,
      worker.on("error", () => {}),
    );
  }

  /** It is safe to repeat. */
  async apply(changes: readonly Change[]): Promise<void> {
    const removed = await Promise.all(
      changes.flatMap(([[id], hasJob]) => (hasJob ? this.#queue.remove(id) : [])),
    );
    if (removed.includes(0)) throw new Error("a job is still locked");
    const jobs = changes.flatMap(([fields, , payload, result]) => {
      const task = taskOf(this.#pool, fields);
      return fields[1] === null || task.state === "cancelled" ? [] : { id: fields[0], task, payload, result };
    });
    // The first release would run these jobs, and refuses a queue that has this mark.
    await this.#redis.hset(this.#queue.toKey("meta"), "heartwood", FORMAT);
    await this.#queue.addBulk(
      jobs.map(({ id, task, payload }) => ({
        name: task.name,
        data: shown(payload),
        opts: { ...optionsOf(task), jobId: id },
      })),
    );
    const begun = new Map(
      jobs.flatMap((job) => (["queued", "delayed"].includes(job.task.state) ? [] : [[job.id, job]])),
    );
    const advance = async (): Promise<void> => {
      const job = await this.#worker.getNextJob(TOKEN, { block: false });
      const { task, result = null } = begun.get(job?.id ?? "") ?? {};
      if (!job || !task) await job?.moveToWait(TOKEN);
      else if (task.state === "succeeded") await job.moveToCompleted(shown(result), TOKEN, false);
      else if (task.state === "dead")
        await job.moveToFailed(Object.assign(new Error(), task.failure), TOKEN, false);
      // A locked job cannot be removed at its next change.
      else await job.extendLock(TOKEN, 1);
    };
    await Promise.all(Array.from(begun, advance));
  }

  async close(): Promise<void> {
    const closing = Promise.allSettled([this.#worker.close(true), this.#queue.close()]);
    this.#redis.disconnect();
    await closing;
  }
}
