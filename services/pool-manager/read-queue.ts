// Reads what the monitor needs to know of one pool's queue, in bounded time.
import { Controller, sleep } from "../../lib/async/wait.ts";
import { OVERDUE_MS } from "./core/attempts.ts";
import type { QueueObservation } from "./core/health.ts";
import type { Pools } from "./pool/pools.ts";
import type { Queues } from "./store/queues.ts";
import type { PoolRecord } from "./store/records.ts";
import type { RedisCondition } from "./store/redis/condition.ts";
import { type Counts, type StoredTask, StoreError } from "./store/store.ts";

/** A Redis that takes longer to answer is failing. */
const ANSWER_MS = 1000;
/** That time is waited in steps, so that a pause of this process counts as only one of them. */
const STEPS = 10;
/** How many of the latest deaths are looked at for new causes. */
const DEATHS_READ = 50;

export interface Reading extends QueueObservation {
  readonly counts: Counts;
  /** The tasks that have been told to try later for too long. */
  readonly overdue: number;
  readonly deaths: readonly StoredTask[];
  /** The part of `counts` that is in the state folder. */
  readonly local: Counts;
  readonly redis: RedisCondition | undefined;
}

/** The latest deaths, with one task for each cause. They are read again only when they have changed. */
async function deathsIn(
  store: Queues,
  { mask }: Pools,
  name: string,
  dead: number,
  before: Reading | undefined,
): Promise<Reading["deaths"]> {
  if (dead === 0) return [];
  const [last] = await store.lastDead(name, 1);
  const known = before?.deaths.at(-1);
  if (before?.dead === dead && known?.id === last?.id && known?.endedAtMs === last?.endedAtMs)
    return before.deaths;
  const byCause = new Map<string, StoredTask>();
  for (const task of await store.lastDead(name, DEATHS_READ)) {
    const cause = `${task.name}: ${task.failure?.message}`;
    byCause.delete(cause);
    byCause.set(cause, task);
  }
  return [...byCause.values()].map(({ failure, ...task }) => ({
    ...task,
    failure: failure && { message: mask(failure.message), stack: mask(failure.stack) },
  }));
}

async function outcomesOf(store: Queues, ids: readonly string[]): Promise<Reading["outcomes"]> {
  const outcomes = new Map<string, "succeeded" | "given_up">();
  for (let start = 0; start < ids.length; ) {
    for (const task of await store.read(ids.slice(start))) {
      const id = ids[start++] ?? "";
      if (task?.state === "succeeded") outcomes.set(id, "succeeded");
      else if (!task || task.state === "cancelled") outcomes.set(id, "given_up");
    }
  }
  return outcomes;
}

/** `before` is the last reading that succeeded. A queue that cannot be read gives the reason. */
export async function readQueue(
  store: Queues,
  pools: Pools,
  name: string,
  { followed = [] }: PoolRecord,
  before: Reading | undefined,
): Promise<Reading | StoreError> {
  const read = async (): Promise<Reading> => {
    const [redis, counts, local, outcomes, overdue] = await Promise.all([
      store.inspect(name, pools.get(name)?.hasWorkers === true),
      store.counts(name),
      store.localCounts(name),
      outcomesOf(store, followed),
      store.countPostponed(name, OVERDUE_MS),
    ]);
    const shared = counts.queued + counts.delayed - local.queued - local.delayed;
    const servedElsewhere = redis?.isServedElsewhere ? Math.max(shared, 0) : 0;
    const deaths = await deathsIn(store, pools, name, counts.dead, before);
    return { ...counts, counts, local, redis, servedElsewhere, deaths, outcomes, overdue };
  };
  const answered = new Controller();
  const late = async (): Promise<Reading | StoreError> => {
    for (let step = 0; step < STEPS && !answered.signal.aborted; step++)
      await sleep(ANSWER_MS / STEPS, answered.signal);
    const place = store.placeOf(name);
    if (place)
      return new StoreError(
        "QUEUE_UNREACHABLE",
        `Redis at ${place} has not answered in ${ANSWER_MS / 1000} s`,
      );
    // A slow sync is no failure. The counts are in memory, and the rest can wait for the next reading.
    const counts = await store.localCounts(name);
    const deaths = counts.dead > 0 ? (before?.deaths ?? []) : [];
    return {
      ...counts,
      counts,
      local: counts,
      redis: undefined,
      servedElsewhere: 0,
      overdue: before?.overdue ?? 0,
      deaths,
      outcomes: new Map(),
    };
  };
  try {
    return await Promise.race([read(), late()]);
  } catch (error) {
    if (error instanceof StoreError) return error;
    throw error;
  } finally {
    answered.abort();
  }
}
