import { parseRedisUrl } from "../../../lib/config/queue.ts";
import { groupBy } from "../../../lib/group-by.ts";
import type { Encoded } from "../../../lib/tasks/data.ts";
import { poolOfTask } from "../../../lib/tasks/id.ts";
import { afterMove, afterSnapshot, type QueueSnapshot } from "../core/loss.ts";
import type { Rate } from "../core/settings.ts";
import type { PoolRecords } from "./records.ts";
import type { RedisCondition } from "./redis/condition.ts";
import { isRedisId } from "./redis/encoding.ts";
import { type RedisOptions, RedisStore } from "./redis/redis-store.ts";
import type { SqliteStore } from "./sqlite/sqlite-store.ts";
import {
  type Allowance,
  type Claim,
  COUNTED,
  type Counts,
  ignoreRefusal,
  type Lease,
  type NewTask,
  type OpenLease,
  type PageQuery,
  requeued,
  type Settlement,
  type State,
  type StoredTask,
  StoreError,
  type StoreListener,
  type SubmitOptions,
  startable,
  type TaskStore,
} from "./store.ts";

/** Begins the token of a page that is in Redis. */
const SHARED_PAGE = "r";
const RETIRE_CHECK_MS = 1000;

/** A pool's `queue`. Both are empty for one in the state folder. */
export interface QueueSetting {
  readonly url: string;
  /** Why the supervisor could not fill the URL in. */
  readonly problem: string;
}

interface Route extends QueueSetting {
  readonly shown: string | undefined;
  readonly store: RedisStore | undefined;
}

/**
 * Every pool's tasks. New ones go where the pool's `queue` says, and an id tells where its task is. What a
 * pool had in the state folder before it moved to Redis is still shown, and runs first.
 */
export class Queues implements TaskStore {
  readonly #local: SqliteStore;
  readonly #records: PoolRecords;
  readonly #options: Omit<RedisOptions, "address">;
  readonly #listeners: StoreListener[] = [];
  readonly #routes = new Map<string, Route>();
  /** Queues that a pool has left, until the tasks that it took from them have ended. */
  readonly #left = new Map<RedisStore, NodeJS.Timeout>();
  readonly #notes = new Map<string, string>();
  /** False until the supervisor has said where the queues are. */
  #isRouted = false;

  constructor(local: SqliteStore, records: PoolRecords, options: Omit<RedisOptions, "address">) {
    this.#local = local;
    this.#records = records;
    this.#options = options;
  }

  /** It never waits for Redis. */
  route(pool: string, { url, problem }: QueueSetting): void {
    this.#isRouted = true;
    const before = this.#routes.get(pool);
    if (before?.url === url && before.problem === problem) return;
    const address = parseRedisUrl(url);
    const onSnapshot = (own: string, snapshot: QueueSnapshot): void => {
      if (address && this.#routes.get(own)?.store === store) this.#noteSnapshot(own, address.shown, snapshot);
    };
    const store: RedisStore | undefined =
      address && new RedisStore({ ...this.#options, address, onSnapshot });
    if (problem === "") this.#records.update(pool, afterMove(this.#records.get(pool), address?.shown ?? ""));
    for (const listener of this.#listeners) store?.listen(listener);
    this.#routes.set(pool, { url, problem, shown: address?.shown, store });
    if (before?.store) this.#leave(before.store, before.shown === address?.shown ? store : undefined);
    for (const listener of this.#listeners) listener.missed?.(pool);
    // On a full disk the old place stays recorded, and the next start tells of it.
    if (problem === "") this.#noteMove(pool, address?.shown ?? "").catch(() => {});
  }

  /** Keeps the Redis of each pool that is no longer in the config in reach, until `unroute`. */
  routeRemoved(isRemoved: (pool: string) => boolean, queues: ReadonlyMap<string, QueueSetting>): void {
    this.#isRouted = true;
    for (const pool of this.#records.pools.filter(isRemoved)) {
      const place = this.#records.get(pool).snapshot?.place;
      if (place === undefined) continue;
      const queue = queues.get(pool);
      const problem = `Redis at ${place} cannot be reached: ${queue?.problem || "its URL is no longer known"}`;
      this.route(pool, queue && parseRedisUrl(queue.url)?.shown === place ? queue : { url: "", problem });
    }
  }

  /** Lets go of a removed pool's Redis, with whatever it holds. */
  unroute(pool: string): void {
    const { store } = this.#routes.get(pool) ?? {};
    if (store) this.#leave(store, undefined);
    this.#routes.delete(pool);
    this.#notes.delete(pool);
    this.#records.update(pool, { snapshot: undefined });
    this.#local.swapPlace(pool, "").catch(ignoreRefusal);
  }

  /** Undefined for a queue in the state folder. */
  async inspect(pool: string, serves: boolean): Promise<RedisCondition | undefined> {
    return this.#shared(pool)?.inspect(pool, serves);
  }

  /** The pool's Redis, without the user and password. Undefined if it has none. */
  placeOf(pool: string): string | undefined {
    return this.#routes.get(pool)?.shown;
  }

  /** Counts only what is in the state folder. */
  localCounts(pool: string): Promise<Counts> {
    return this.#local.counts(pool);
  }

  /** Queues again what a removed pool was running when Heartwood last ended. Redis does that by its locks. */
  async releaseLeases(pool: string): Promise<void> {
    const leases = await this.#local.openLeases(pool);
    if (leases.length > 0) await this.#local.settle(leases.map(requeued));
  }

  /** Says where the pool may have left tasks behind. */
  noteOn(pool: string): string | undefined {
    return this.#notes.get(pool);
  }

  listen(listener: StoreListener): void {
    this.#listeners.push(listener);
    this.#local.listen(listener);
  }

  async add(pool: string, tasks: readonly NewTask[], terms: SubmitOptions): Promise<string[]> {
    return (this.#shared(pool) ?? this.#local).add(pool, tasks, terms);
  }

  async claim(pool: string, claim: Claim): Promise<Lease[]> {
    const shared = this.#shared(pool);
    if (!shared) return this.#local.claim(pool, claim);
    const local = await this.#local.counts(pool);
    const takesIsolated = claim.isolated || claim.position !== undefined;
    const left = (takesIsolated ? local.isolated : 0) + (claim.isolated ? 0 : startable(local));
    return (left > 0 ? this.#local : shared).claim(pool, claim);
  }

  async save(lease: string, checkpoint: Encoded): Promise<boolean> {
    return this.#holderOf(lease).save(lease, checkpoint);
  }

  async limitGroups(pool: string, maxPerGroup: number): Promise<void> {
    await this.#local.limitGroups(pool, maxPerGroup);
    await this.#shared(pool)?.limitGroups(pool, maxPerGroup);
  }

  /** After a move to Redis, the starts in both places count. */
  async allowance(pool: string, rate: Rate): Promise<Allowance> {
    const local = await this.#local.allowance(pool, rate);
    const shared = await this.#shared(pool)?.allowance(pool, rate);
    if (!shared) return local;
    return { room: Math.max(local.room + shared.room - rate.max, 0), waitMs: local.waitMs || shared.waitMs };
  }

  async countPostponed(pool: string, forMs: number): Promise<number> {
    const shared = (await this.#shared(pool)?.countPostponed(pool, forMs)) ?? 0;
    return shared + (await this.#local.countPostponed(pool, forMs));
  }

  async settle(settlements: readonly Settlement[]): Promise<boolean[]> {
    if (!settlements.some(({ lease }) => isRedisId(lease))) return this.#local.settle(settlements);
    const groups = groupBy(settlements, ({ lease }) => this.#holderOf(lease));
    const applied = new Set<Settlement>();
    const settleIn = async ([store, group]: [TaskStore, Settlement[]]): Promise<void> => {
      const answers = await store.settle(group).catch((error) => {
        // A Redis that the pool has left must not hold the pool up. Its tasks are queued there again.
        if (!(store instanceof RedisStore && this.#left.has(store))) throw error;
        for (const { lease } of group) store.held.delete(lease);
        return [];
      });
      for (const [index, settlement] of group.entries()) if (answers[index]) applied.add(settlement);
    };
    await Promise.all([...groups].map(settleIn));
    return settlements.map((settlement) => applied.has(settlement));
  }

  async openLeases(pool: string): Promise<OpenLease[]> {
    const shared = (await this.#shared(pool)?.openLeases(pool)) ?? [];
    return [...shared, ...(await this.#local.openLeases(pool))];
  }

  async cancel(id: string): Promise<State | undefined> {
    return this.#homeOf(id).cancel(id);
  }

  async retry(id: string, maxQueued: number): Promise<State | undefined> {
    return this.#homeOf(id).retry(id, maxQueued);
  }

  async discard(id: string): Promise<State | undefined> {
    return this.#homeOf(id).discard(id);
  }

  async read(ids: readonly string[]): Promise<(StoredTask | undefined)[]> {
    const [first = ""] = ids;
    const home = this.#homeOf(first);
    const other = ids.findIndex((id) => this.#homeOf(id) !== home);
    return home.read(other < 0 ? ids : ids.slice(0, other));
  }

  async payload(id: string): Promise<Encoded | undefined> {
    return this.#homeOf(id).payload(id);
  }

  async checkpoint(id: string): Promise<Encoded | undefined> {
    return this.#homeOf(id).checkpoint(id);
  }

  async list(pool: string, query: PageQuery): Promise<{ tasks: StoredTask[]; token: string }> {
    const shared = this.#shared(pool);
    const isShared = shared && query.token.startsWith(SHARED_PAGE);
    if (!isShared) {
      const page = await this.#local.list(pool, query);
      if (!shared) return page;
      if (page.tasks.length > 0) return { ...page, token: page.token || SHARED_PAGE };
    }
    const page = await shared.list(pool, { ...query, token: isShared ? query.token.slice(1) : "" });
    return { ...page, token: page.token && SHARED_PAGE + page.token };
  }

  async lastDead(pool: string, count: number): Promise<StoredTask[]> {
    const shared = (await this.#shared(pool)?.lastDead(pool, count)) ?? [];
    const all = [...(await this.#local.lastDead(pool, count)), ...shared];
    return all.sort((a, b) => (a.endedAtMs ?? 0) - (b.endedAtMs ?? 0)).slice(-count);
  }

  async counts(pool: string): Promise<Counts> {
    const store = this.#shared(pool);
    const shared = store && (await store.counts(pool));
    const counts = await this.#local.counts(pool);
    if (shared) for (const state of COUNTED) counts[state] += shared[state];
    return counts;
  }

  async pools(): Promise<string[]> {
    const shared = [...this.#routes].flatMap(([pool, { store }]) => (store ? pool : []));
    return [...new Set([...(await this.#local.pools()), ...shared])];
  }

  async prune(pool: string, retentionMs: number): Promise<boolean> {
    const stores = [this.#local, this.#routes.get(pool)?.store];
    return (await Promise.all(stores.map((store) => store?.prune(pool, retentionMs)))).includes(true);
  }

  async close(): Promise<void> {
    for (const timer of this.#left.values()) clearInterval(timer);
    const shared = [...this.#routes.values()].map(({ store }) => store);
    await Promise.all([this.#local, ...shared, ...this.#left.keys()].map((store) => store?.close()));
  }

  #shared(pool: string): RedisStore | undefined {
    const route = this.#routes.get(pool);
    if (route?.problem) throw new StoreError("QUEUE_UNREACHABLE", route.problem);
    return route?.store;
  }

  /** The local store knows no id of Redis's form, and so answers for one that has no other home. */
  #homeOf(id: string): TaskStore {
    if (!this.#isRouted && isRedisId(id))
      throw new StoreError(
        "QUEUE_UNREACHABLE",
        "the pool-manager has yet to learn which Redis has this task",
      );
    return (isRedisId(id) && this.#shared(poolOfTask(id))) || this.#local;
  }

  #holderOf(lease: string): TaskStore {
    for (const store of this.#left.keys()) if (store.held.has(lease)) return store;
    return this.#homeOf(lease);
  }

  /** The successor is the same Redis under another user or password. */
  #leave(store: RedisStore, successor: RedisStore | undefined): void {
    successor?.inherit(store);
    const closeIfDone = (): void => {
      if (store.held.size > 0) return;
      clearInterval(this.#left.get(store));
      this.#left.delete(store);
      void store.close();
    };
    this.#left.set(store, setInterval(closeIfDone, RETIRE_CHECK_MS));
  }

  #noteSnapshot(pool: string, place: string, snapshot: QueueSnapshot): void {
    const before = this.#records.get(pool);
    const after = afterSnapshot(before, place, snapshot);
    this.#records.update(pool, after);
    if (after.lost !== before.lost) this.#options.warn(`pool ${pool}: Redis at ${place} has lost tasks`);
    // The monitor saves the rest. This much must be known even if Redis and this process end together.
    if (after.lost !== before.lost || (snapshot.unfinished > 0 && !before.snapshot?.unfinished))
      void this.#records.save(pool);
  }

  async #noteMove(pool: string, place: string): Promise<void> {
    const before = await this.#local.swapPlace(pool, place);
    if (before === "" || before === place) return;
    const note = `its queue was ${before}: tasks that wait there stay there, for other hosts or until \`queue\` names it again`;
    this.#notes.set(pool, note);
    this.#options.warn(`pool ${pool}: ${note}`);
  }
}
