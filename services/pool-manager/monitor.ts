import { Notifier } from "../../lib/async/notifier.ts";
import { sleep } from "../../lib/async/wait.ts";
import { counted } from "../../lib/wording.ts";
import {
  type Assessment,
  assess,
  type Cause,
  describeDeath,
  follow,
  type Observation,
  type Since,
} from "./core/health.ts";
import { describeLoss } from "./core/loss.ts";
import { REFUSED_FOR_MS } from "./core/throttle.ts";
import type { Pool } from "./pool/pool.ts";
import type { Pools } from "./pool/pools.ts";
import { type Reading, readQueue } from "./read-queue.ts";
import type { Queues } from "./store/queues.ts";
import type { PoolRecords } from "./store/records.ts";
import { type Counts, ignoreRefusal, STATES, StoreError } from "./store/store.ts";

const INTERVAL_MS = 500;
/** A removed pool's Redis is left to the other hosts once they have served it for this long. */
const HAND_OVER_MS = 60_000;

export interface Health {
  /** While the queue cannot be read, the last that could be. */
  readonly counts: Counts | undefined;
  readonly isReadable: boolean;
  /** Why the pool cannot work, or takes no new tasks. */
  readonly failure: string | undefined;
  readonly stranded: number;
  readonly overdue: number;
  readonly lastDeath: string;
  readonly loss: string;
  readonly verdicts: Assessment["verdicts"];
}

/** What one check of a pool leaves for the next. */
interface Memory {
  since: Since;
  connections: number;
  hasFailedToStart: boolean;
  stranded: number;
  reading?: Reading;
  servedElsewhereSinceMs?: number;
}

const total = (counts: Counts): number => STATES.reduce((sum, state) => sum + counts[state], 0);

/** Why a pool's tasks get nowhere although its queue and its workers are sound. */
function stallOf(pool: Pool, { counts, overdue }: Reading): Cause | undefined {
  const { paused, openBreaker, lastingRefusal } = pool.status();
  if (paused || counts.queued + counts.delayed + counts.running === 0) return undefined;
  if (openBreaker) {
    const text = `its breaker is open, so it tries one task at a time until one succeeds; the last error: ${openBreaker.error}`;
    return { text, signature: "breaker" };
  }
  if (overdue > 0) {
    const text = `${counted(overdue, "task has", "tasks have")} been put off for over a day, and being put off again now costs an attempt; see \`heartwood task list ${pool.name} --state delayed\``;
    return { text, signature: "overdue" };
  }
  if (lastingRefusal === undefined) return undefined;
  const text = `its tasks have been told to wait for over ${REFUSED_FOR_MS / 60_000} minutes, and none has succeeded; the last error: ${lastingRefusal}`;
  return { text, signature: "refused" };
}

function failureOf(name: string, pool: Pool | undefined, reading: Reading | StoreError): Cause | undefined {
  if (reading instanceof StoreError) return { text: reading.message, signature: "queue" };
  const { full, volatile } = reading.redis ?? {};
  const startFailure = pool?.workers.startFailure;
  const storeProblem = pool?.status().storeProblem;
  if (storeProblem) return { text: storeProblem, signature: "queue" };
  if (pool && full) return { text: full, signature: "full" };
  if (startFailure) {
    const text = `workers fail to start: the last one ${startFailure}; see \`heartwood logs pools/${name}\``;
    return { text, signature: startFailure };
  }
  return volatile && pool && !pool.settings.allowVolatileQueue
    ? { text: volatile, signature: "volatile" }
    : pool && stallOf(pool, reading);
}

/** Observes each pool's queue and workers. ListPools, the metrics and the incidents all show what it finds. */
export class Monitor {
  /** Notifies after each round. */
  readonly rounds = new Notifier();
  readonly #store: Queues;
  readonly #pools: Pools;
  readonly #records: PoolRecords;
  readonly #memories = new Map<string, Memory>();
  #latest: ReadonlyMap<string, Health> | undefined;

  constructor(store: Queues, pools: Pools, records: PoolRecords) {
    this.#store = store;
    this.#pools = pools;
    this.#records = records;
  }

  /** What the last round found. Undefined before the first. */
  get latest(): ReadonlyMap<string, Health> | undefined {
    return this.#latest;
  }

  /** The config's pools, and removed ones that have a task, a Redis or a loss. */
  async names(): Promise<string[]> {
    const remembered = this.#records.pools.filter((name) => {
      const { snapshot, lost, left } = this.#records.get(name);
      return snapshot || lost || left;
    });
    return [
      ...new Set([...(this.#pools.view?.pools.keys() ?? []), ...(await this.#store.pools()), ...remembered]),
    ];
  }

  /** Call it before dead tasks are retried or discarded, so that their incident ends as they do. */
  follow(name: string, ids: readonly string[]): Promise<void> {
    this.#records.update(name, follow(this.#records.get(name), ids));
    return this.#records.save(name);
  }

  /** Stops reporting a pool's lost tasks, and returns what was reported. */
  async discardLost(name: string): Promise<string> {
    const { isReadable } = await this.check(name);
    const { snapshot, lost, left } = this.#records.get(name);
    const abandoned = !isReadable && this.#pools.closeIfDrained(name) ? snapshot : undefined;
    if (abandoned) this.#store.unroute(name);
    this.#records.update(name, { lost: undefined, left: undefined });
    await this.#records.save(name);
    return [lost, left, abandoned && { place: abandoned.place, count: abandoned.unfinished }]
      .flatMap((each) => (each ? `up to ${counted(each.count, "task")} in Redis at ${each.place}` : []))
      .join(", and ");
  }

  /** Looks at a pool now. It answers within a second, whatever its Redis does. */
  async check(name: string): Promise<Health> {
    const memory = this.#memories.get(name) ?? {
      since: {},
      connections: 0,
      hasFailedToStart: false,
      stranded: 0,
    };
    this.#memories.set(name, memory);
    const reading = await readQueue(this.#store, this.#pools, name, this.#records.get(name), memory.reading);
    const isReadable = !(reading instanceof StoreError);
    if (isReadable) memory.reading = reading;
    const seen = this.#observe(name, reading, memory);
    const { record, since, verdicts } = assess(this.#records.get(name), memory.since, seen);
    const retentionMs = this.#pools.get(name)?.settings.retentionMs ?? this.#records.get(name).retentionMs;
    this.#records.update(name, { ...record, retentionMs });
    memory.since = since;
    if (isReadable)
      memory.stranded = verdicts.stranded_tasks.is === "wrong" ? verdicts.stranded_tasks.count : 0;
    const lastDeath = memory.reading?.deaths.at(-1);
    return {
      counts: memory.reading?.counts,
      isReadable,
      failure: seen.failure?.text,
      stranded: memory.stranded,
      overdue: memory.reading?.overdue ?? 0,
      lastDeath: lastDeath ? describeDeath(lastDeath) : "",
      loss: describeLoss(name, this.#records.get(name)),
      verdicts,
    };
  }

  /** Checks every pool twice a second, until the signal fires. */
  async run(signal: AbortSignal): Promise<void> {
    const { changes } = this.#pools;
    // Before the supervisor's first response every pool would seem to have been removed.
    await changes.until(() => this.#pools.view !== undefined, signal);
    while (!signal.aborted) {
      const names = new Set([...(await this.names()), ...this.#records.pools]);
      const round = [...names].map(async (name) => [name, await this.#checkAndTidy(name)] as const);
      this.#latest = new Map(await Promise.all(round));
      this.rounds.notify();
      if (names.size === 0) await changes.until(() => this.#pools.view?.pools.size !== 0, signal);
      else await sleep(INTERVAL_MS, signal);
    }
  }

  async #checkAndTidy(name: string): Promise<Health> {
    if (this.#pools.closeIfDrained(name)) await this.#store.releaseLeases(name).catch(ignoreRefusal);
    const health = await this.check(name);
    const memory = this.#memories.get(name);
    if (memory && this.#pools.closeIfDrained(name)) this.#tidyRemoved(name, health, memory);
    await this.#records.save(name);
    return health;
  }

  /** Lets go of a removed pool's Redis, and then of its record, once nothing is left to report. */
  #tidyRemoved(name: string, { isReadable, counts, verdicts }: Health, memory: Memory): void {
    const { snapshot } = this.#records.get(name);
    const { reading } = memory;
    const nowMs = performance.now();
    const isServed = isReadable && reading?.redis?.isServedElsewhere;
    memory.servedElsewhereSinceMs = isServed ? (memory.servedElsewhereSinceMs ?? nowMs) : undefined;
    if (!isReadable || !reading || !counts) {
      if (!snapshot?.unfinished) this.#store.unroute(name);
    } else if (reading.redis) {
      const isHandedOver = nowMs - (memory.servedElsewhereSinceMs ?? nowMs) >= HAND_OVER_MS;
      if (isHandedOver || total(counts) === total(reading.local)) this.#store.unroute(name);
    } else if (total(counts) === 0 && Object.values(verdicts).every(({ is }) => is === "well")) {
      this.#records.forget(name);
      this.#memories.delete(name);
    }
  }

  #observe(name: string, reading: Reading | StoreError, memory: Memory): Observation {
    const { view } = this.#pools;
    const configured = view?.pools.get(name);
    const pool = configured && this.#pools.get(name);
    const { streams = 0, connections = 0, wantedWorkers = 0, openBreaker } = pool?.status() ?? {};
    const queue = reading instanceof StoreError ? undefined : reading;
    const isAttended =
      pool !== undefined && (pool.settings.spawns || streams > 0 || connections !== memory.connections);
    memory.connections = connections;
    memory.hasFailedToStart =
      !pool?.workers.hasStarted && (memory.hasFailedToStart || !!pool?.workers.startFailure);
    let workers: Observation["workers"] = "working";
    if (pool?.settings.spawns && !pool.workers.hasStarted) {
      if (wantedWorkers + pool.settings.minWorkers + (queue?.queued ?? 0) > 0) workers = "unproven";
      else if (memory.hasFailedToStart) workers = "unneeded";
    }
    if (openBreaker && workers === "working") workers = "unneeded";
    let mode: Observation["mode"] = configured?.stopped ? "stopped" : "running";
    if (!configured) mode = "removed";
    else if (view?.shuttingDown) mode = "shutting_down";
    const failure = failureOf(name, pool, reading);
    const remedy = `; the pool was removed, and \`heartwood task discard --pool ${name} --lost\` gives up on its tasks`;
    return {
      pool: name,
      nowMs: performance.now(),
      mode,
      isAttended,
      workers,
      failure: failure && !configured ? { ...failure, text: failure.text + remedy } : failure,
      queue,
    };
  }
}
