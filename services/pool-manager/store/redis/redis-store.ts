import { randomBytes } from "node:crypto";
import { Notifier } from "../../../../lib/async/notifier.ts";
import { sleep } from "../../../../lib/async/wait.ts";
import type { RedisAddress } from "../../../../lib/config/queue.ts";
import { groupBy } from "../../../../lib/group-by.ts";
import { type Encoded, sizeOf } from "../../../../lib/tasks/data.ts";
import { batchLength } from "../../../../lib/tasks/limits.ts";
import { describeRedisError } from "../../../../lib/tasks/redis.ts";
import type { QueueSnapshot } from "../../core/loss.ts";
import { type Rate, spanMs } from "../../core/settings.ts";
import { workDigest } from "../digest.ts";
import {
  type Allowance,
  badPageToken,
  type Claim,
  COUNTED,
  type Counts,
  ignoreRefusal,
  keyReused,
  type Lease,
  type NewTask,
  type OpenLease,
  type PageQuery,
  queueFull,
  requestIdReused,
  type Settlement,
  STATES,
  type State,
  type StoredTask,
  StoreError,
  type StoreListener,
  type SubmitOptions,
  type TaskStore,
} from "../store.ts";
import {
  type Durability,
  describeVolatility,
  isFull,
  type RedisCondition,
  type SnapshotFields,
  snapshotOf,
} from "./condition.ts";
import { Connection } from "./connection.ts";
import {
  type LeaseFields,
  leaseKey,
  leaseOf,
  type Packed,
  pack,
  packSettlement,
  type TaskFields,
  taskKey,
  taskOf,
  unpack,
} from "./encoding.ts";
import { CHANGES_AT_ONCE, type Change, MIRRORED_BYTES, Mirror } from "./mirror.ts";
import { LOCK_MS, type Operation, TASKS_AT_ONCE } from "./scripts.ts";

const MAINTAIN_MS = 1000;
/** After an outage every lock may have run out, so the living hosts get this long to renew theirs. */
const REAP_AFTER_MS = LOCK_MS / 2;
/** Changes within this time of each other reach the BullMQ queue as one. */
const MIRROR_MS = 500;
const TAG_CHARACTERS = 12;

export interface RedisOptions {
  readonly address: RedisAddress;
  /** The same after a restart, and different on every host. */
  readonly host: string;
  /** Told of what an operator should know. */
  readonly warn: (message: string) => void;
  /** Told what a pool's queue holds. */
  readonly onSnapshot?: (pool: string, snapshot: QueueSnapshot) => void;
  /** The wall clock. Without it, a rate goes by the clock of Redis. */
  readonly now?: () => number;
}

type AddReply =
  | ["full", waiting: number, dead: number, more: number]
  | ["reused", index: number]
  | ["volatile", ...Durability]
  | ["repeated", ids: string, digest: string | null]
  | ["added", ids: string, before: SnapshotFields, after: SnapshotFields];

/** Tasks in a Redis that several hosts share. It looks after each pool that it has been asked about. */
export class RedisStore implements TaskStore {
  /** The leases that this host has to renew. */
  readonly held = new Set<string>();
  readonly #options: RedisOptions;
  readonly #now: () => number;
  readonly #connection: Connection;
  readonly #listeners: StoreListener[] = [];
  readonly #pools = new Set<string>();
  readonly #closed = new AbortController();
  readonly #maintenance = new Notifier();
  #isMaintenanceDue = false;
  /** Whether the last submit was refused for lack of memory. */
  #hasRefused = false;
  readonly #snapshots = new Map<string, QueueSnapshot>();
  readonly #groupLimits = new Map<string, number>();
  readonly #mirrors = new Map<string, Mirror>();
  #mirrorProblem: string | undefined;

  constructor(options: RedisOptions) {
    this.#options = options;
    this.#now = options.now ?? Date.now;
    const where = `Redis at ${options.address.shown}`;
    this.#connection = new Connection(options.address, {
      news: (pool, words) => this.#pools.has(pool) && this.#hear(pool, words),
      resumed: () => {
        for (const pool of this.#pools) for (const listener of this.#listeners) listener.missed?.(pool);
      },
      reachable: (problem) => {
        options.warn(problem ? `${where} cannot be reached: ${problem}` : `${where} answers again`);
        this.#maintainNow();
      },
    });
    void this.#keepMaintaining();
    void this.#keepMirroring();
  }

  listen(listener: StoreListener): void {
    this.#listeners.push(listener);
  }

  /** Takes over another store's leases in the same Redis. */
  inherit({ held }: RedisStore): void {
    for (const lease of held) this.held.add(lease);
    held.clear();
  }

  async add(pool: string, tasks: readonly NewTask[], terms: SubmitOptions): Promise<string[]> {
    const tags = randomBytes((tasks.length * TAG_CHARACTERS) / 2).toString("hex");
    const packed = tasks.map(({ name, payload, priority, key, delayMs, group, checkpoint }, index) => ({
      name,
      priority,
      key,
      digest: key && workDigest({ name, payload }),
      delayMs: Math.ceil(delayMs),
      tag: tags.slice(index * TAG_CHARACTERS, (index + 1) * TAG_CHARACTERS),
      group,
      checkpoint: checkpoint === undefined ? undefined : pack(checkpoint),
      ...pack(payload),
    }));
    const { maxQueued, requestId, requestDigest, allowVolatile } = terms;
    const input = { tasks: packed, maxQueued, requestId, requestDigest, allowVolatile };
    const known = this.#snapshots.get(pool);
    let reply: AddReply;
    try {
      reply = await this.#run<AddReply>("add", pool, input);
    } catch (error) {
      if (error instanceof StoreError && error.reason === "QUEUE_FULL") this.#hasRefused = true;
      throw error;
    }
    if (reply[0] === "full") throw queueFull(pool, reply[1], reply[2], reply[3], maxQueued);
    if (reply[0] === "reused") throw keyReused(pool, tasks[reply[1]]?.key);
    if (reply[0] === "volatile") {
      const why = describeVolatility(this.#options.address.shown, [reply[1], reply[2]]);
      throw new StoreError("QUEUE_VOLATILE", `pool ${pool}: ${why}`);
    }
    const ids = reply[1].split(" ").map((id) => `${pool}.${id}`);
    if (reply[0] === "added") {
      this.#hasRefused = false;
      // The one from before the submit shows a loss that the new tasks would cover up.
      for (const fields of [reply[2], reply[3]]) this.#reportSnapshot(pool, snapshotOf(fields), known);
    } else if (ids.length !== tasks.length || (reply[2] !== null && reply[2] !== requestDigest))
      throw requestIdReused();
    return ids;
  }

  async claim(pool: string, { count, rate, ...claim }: Claim): Promise<Lease[]> {
    const { host } = this.#options;
    const input = {
      ...claim,
      host,
      count: Math.min(count, TASKS_AT_ONCE),
      rate: rate && this.#packRate(rate),
    };
    type Reply = [LeaseFields, string, string, string | null, string, Packed, Packed][];
    const found = await this.#run<Reply>("claim", pool, input);
    return found.map(([lease, name, priority, group, createdAtMs, payload, checkpoint]) => ({
      ...this.#hold(leaseOf(pool, lease)),
      name,
      priority: Number(priority),
      group: group ?? undefined,
      payload: unpack(payload) ?? "null",
      checkpoint: unpack(checkpoint),
      ageMs: Math.max(this.#now() - Number(createdAtMs), 0),
    }));
  }

  async allowance(pool: string, rate: Rate): Promise<Allowance> {
    const [room, waitMs] = await this.#run<[number, number]>("allowance", pool, this.#packRate(rate));
    return { room, waitMs };
  }

  async save(lease: string, checkpoint: Encoded): Promise<boolean> {
    const { pool, id, fence } = leaseKey(lease);
    return (await this.#run("save", pool, { id, fence, ...pack(checkpoint) })) === 1;
  }

  async limitGroups(pool: string, maxPerGroup: number): Promise<void> {
    this.#groupLimits.set(pool, maxPerGroup);
    await this.#run("limitGroups", pool, {});
  }

  countPostponed(pool: string, forMs: number): Promise<number> {
    return this.#run("countPostponed", pool, { forMs });
  }

  async settle(settlements: readonly Settlement[]): Promise<boolean[]> {
    const bytesOf = ({ disposition }: Settlement): number =>
      disposition.kind === "succeeded" ? sizeOf(disposition.result) : 0;
    const applied: boolean[] = [];
    while (applied.length < settlements.length) {
      const rest = settlements.slice(applied.length);
      const batch = rest.slice(0, batchLength(rest, bytesOf, TASKS_AT_ONCE));
      const { pool } = leaseKey(batch[0]?.lease ?? "");
      applied.push(...(await this.#run<number[]>("settle", pool, batch.map(packSettlement))).map(Boolean));
      for (const { lease } of batch) this.held.delete(lease);
    }
    return applied;
  }

  async openLeases(pool: string): Promise<OpenLease[]> {
    const found = await this.#run<LeaseFields[]>("openLeases", pool, { host: this.#options.host });
    this.#maintainNow();
    return found.map((fields) => this.#hold(leaseOf(pool, fields)));
  }

  async cancel(task: string): Promise<State | undefined> {
    const { pool, id } = taskKey(task);
    return (await this.#run<State | null>("cancel", pool, { id })) ?? undefined;
  }

  async retry(task: string, maxQueued: number): Promise<State | undefined> {
    const { pool, id } = taskKey(task);
    const reply = await this.#run<["full", number, number] | [State | null]>("retry", pool, {
      id,
      maxQueued,
    });
    if (reply[0] === "full") throw queueFull(pool, reply[1], reply[2], 1, maxQueued);
    return reply[0] ?? undefined;
  }

  async discard(task: string): Promise<State | undefined> {
    const { pool, id } = taskKey(task);
    return (await this.#run<State | null>("discard", pool, { id })) ?? undefined;
  }

  async read(tasks: readonly string[]): Promise<(StoredTask | undefined)[]> {
    const keys = tasks.slice(0, TASKS_AT_ONCE).map(taskKey);
    const pool = keys[0]?.pool ?? "";
    const foreign = keys.findIndex((key) => key.pool !== pool);
    const ids = keys.slice(0, foreign < 0 ? keys.length : foreign).map(({ id }) => id);
    const found = await this.#run<[TaskFields, Packed][]>("read", pool, ids);
    return found.map(([fields, result]) =>
      fields[1] === null ? undefined : taskOf(pool, fields, unpack(result)),
    );
  }

  payload(task: string): Promise<Encoded | undefined> {
    return this.#data(task, "payload");
  }

  checkpoint(task: string): Promise<Encoded | undefined> {
    return this.#data(task, "checkpoint");
  }

  async list(
    pool: string,
    { state, size, token }: PageQuery,
  ): Promise<{ tasks: StoredTask[]; token: string }> {
    const [, set, score, seq] = /^([123]):(-?\d{1,17}):(\d{1,12})$/.exec(token || `1:${-(2 ** 32)}:0`) ?? [];
    if (!set) throw badPageToken();
    const input = { state, size, set: Number(set), score, seq: Number(seq) };
    const [found, next] = await this.#run<[TaskFields[], string]>("list", pool, input);
    return {
      tasks: found.flatMap((fields) => (fields[1] === null ? [] : taskOf(pool, fields))),
      token: next,
    };
  }

  async lastDead(pool: string, count: number): Promise<StoredTask[]> {
    return (await this.#run<TaskFields[]>("lastDead", pool, { count })).map((fields) => taskOf(pool, fields));
  }

  /** `serves` tells the other hosts whether this one has workers for the pool. */
  async inspect(pool: string, serves: boolean): Promise<RedisCondition> {
    const { host, address } = this.#options;
    type Reply = [others: number, usedBytes: number, maxBytes: number, ...Durability];
    const [others, usedBytes, maxBytes, aof, policy] = await this.#run<Reply>("inspect", pool, {
      host,
      serves,
    });
    const hasNoRoom = isFull(usedBytes, maxBytes, policy, this.#hasRefused);
    this.#hasRefused &&= hasNoRoom;
    return {
      isServedElsewhere: others > 0,
      volatile: describeVolatility(address.shown, [aof, policy]),
      full: hasNoRoom
        ? `new tasks are refused, because Redis at ${address.shown} has reached its maxmemory`
        : undefined,
    };
  }

  async counts(pool: string): Promise<Counts> {
    const known = this.#snapshots.get(pool);
    const [counts, snapshot] = await this.#run<[number[], SnapshotFields]>("counts", pool, STATES);
    this.#reportSnapshot(pool, snapshotOf(snapshot), known);
    return Object.fromEntries(COUNTED.map((state, index) => [state, counts[index]])) as Counts;
  }

  async pools(): Promise<string[]> {
    return [...this.#pools];
  }

  async prune(pool: string, retentionMs: number): Promise<boolean> {
    return (await this.#run<number>("prune", pool, { retentionMs })) >= TASKS_AT_ONCE;
  }

  close(): Promise<void> {
    this.#closed.abort();
    return this.#connection.close();
  }

  #run<Reply>(operation: Operation, pool: string, input: unknown): Promise<Reply> {
    if (pool !== "" && !this.#pools.has(pool)) {
      this.#pools.add(pool);
      this.#maintainNow();
    }
    return this.#connection.run<Reply>(operation, pool, this.#now(), input, this.#groupLimits.get(pool));
  }

  async #data(task: string, field: "payload" | "checkpoint"): Promise<Encoded | undefined> {
    const { pool, id } = taskKey(task);
    return unpack(await this.#run<Packed>("data", pool, { id, field }));
  }

  #packRate(rate: Rate) {
    return { max: rate.max, spanMs: spanMs(rate), atMs: this.#options.now?.() };
  }

  /**
   * `known` was the latest when Redis was asked. If another has come since, this one may be the older of the two,
   * and then its lower count is no loss.
   */
  #reportSnapshot(pool: string, snapshot: QueueSnapshot, known: QueueSnapshot | undefined): void {
    const latest = this.#snapshots.get(pool);
    if (latest && latest !== known && snapshot.accepted < latest.accepted) return;
    this.#snapshots.set(pool, snapshot);
    this.#options.onSnapshot?.(pool, snapshot);
  }

  #hold(lease: OpenLease): OpenLease {
    this.held.add(lease.id);
    return lease;
  }

  #hear(pool: string, [kind, ...ids]: readonly string[]): void {
    // The next round finds which of our leases a cancel has voided, and when a delay will end.
    if (kind === "delayed" || kind === "cancelled") this.#maintainNow();
    for (const listener of this.#listeners) {
      if (kind === "queued") listener.queued?.(pool);
      for (const id of ids) listener.ended?.(`${pool}.${id}`);
    }
  }

  #maintainNow(): void {
    this.#isMaintenanceDue = true;
    this.#maintenance.notify();
  }

  async #keepMaintaining(): Promise<void> {
    const { signal } = this.#closed;
    while (await this.#maintenance.until(() => this.#isMaintenanceDue && !signal.aborted, signal)) {
      this.#isMaintenanceDue = false;
      void this.#connection.check();
      const waitsMs = await Promise.all([...this.#pools].map((pool) => this.#maintain(pool)));
      const timer = setTimeout(() => this.#maintainNow(), Math.max(Math.min(MAINTAIN_MS, ...waitsMs), 0));
      await this.#maintenance.until(() => this.#isMaintenanceDue, signal);
      clearTimeout(timer);
    }
  }

  /** Returns how long it is until the next delay ends. */
  async #maintain(pool: string): Promise<number> {
    const leases = [...this.held].filter((lease) => lease.startsWith(`${pool}.`));
    const stopping = this.#listeners.flatMap((listener) => listener.stopping?.(pool) ?? []);
    const input = {
      host: this.#options.host,
      leases: leases.map(leaseKey),
      stopping: stopping.map((task) => taskKey(task).id),
      reap: this.#connection.upMs >= REAP_AFTER_MS,
    };
    try {
      type Reply = [lost: number[], orphans: [host: string, LeaseFields][], dueAtMs: string | null];
      const [lost, orphans, dueAtMs] = await this.#run<Reply>("maintain", pool, input);
      for (const lease of lost.map((index) => leases[index] ?? "")) {
        if (this.held.delete(lease)) for (const listener of this.#listeners) listener.voided?.(lease);
      }
      for (const ofHost of groupBy(orphans, ([host]) => host).values()) {
        const own = ofHost.map(([, fields]) => leaseOf(pool, fields));
        this.#options.warn(
          `a host stopped renewing ${own.length} of pool ${pool}'s leases, and has lost them`,
        );
        for (const listener of this.#listeners) listener.orphaned?.(pool, own);
      }
      return dueAtMs === null ? MAINTAIN_MS : Number(dueAtMs) - this.#now();
    } catch (error) {
      // The pool shows why, since its own calls fail too.
      if (error instanceof StoreError) return MAINTAIN_MS;
      throw error;
    }
  }

  async #keepMirroring(): Promise<void> {
    const { signal } = this.#closed;
    while (!signal.aborted) {
      const areBehind = await Promise.all(
        [...this.#pools].map((pool) => this.#mirror(pool).catch(ignoreRefusal)),
      );
      if (!areBehind.includes(true)) await sleep(MIRROR_MS, signal);
    }
    for (const mirror of this.#mirrors.values()) void mirror.close();
  }

  /** Copies one batch of changes to the pool's BullMQ queue. True if more may be waiting. */
  async #mirror(pool: string): Promise<boolean> {
    const { host, address, warn } = this.#options;
    const input = { host, count: CHANGES_AT_ONCE, mostBytes: MIRRORED_BYTES };
    const changes = await this.#run<Change[]>("takeChanges", pool, input);
    if (changes.length === 0) return false;
    try {
      const mirror = this.#mirrors.get(pool) ?? (await Mirror.open(pool, address));
      this.#mirrors.set(pool, mirror);
      await mirror.apply(changes);
      this.#mirrorProblem = undefined;
    } catch (error) {
      const problem = describeRedisError(error, address);
      if (this.#mirrorProblem === undefined && !this.#closed.signal.aborted)
        warn(`pool ${pool}'s BullMQ queue is falling behind, which does not affect its tasks: ${problem}`);
      this.#mirrorProblem = problem;
      // A full Redis does without these jobs, so that later batches can free the memory of the tasks that have gone.
      if (!/\bOOM\b/.test(problem)) {
        void this.#mirrors.get(pool)?.close();
        this.#mirrors.delete(pool);
        return false;
      }
    }
    await this.#run("mirrored", pool, { host });
    return changes.length === CHANGES_AT_ONCE;
  }
}
