import { randomBytes } from "node:crypto";
import type { Redis } from "ioredis";
import type { RedisAddress } from "../../../../lib/config/queue.ts";
import { BATCH_BYTES } from "../../../../lib/tasks/limits.ts";
import { createRedis, describeRedisError } from "../../../../lib/tasks/redis.ts";
import { missingRights, newsChannelOf } from "../../../../lib/tasks/redis-rights.ts";
import { StoreError } from "../store.ts";
import { NEEDS_UPGRADE } from "./prelude.ts";
import { LOCK_MS, loadScripts, type Operation } from "./scripts.ts";

export interface ConnectionEvents {
  /** What a script told about a pool, on any host. */
  news(pool: string, words: readonly string[]): void;
  /** News is coming again, and some may have been missed. */
  resumed(): void;
  /** Redis has stopped answering, for this reason, or has begun again. */
  reachable(problem: string | undefined): void;
}

type Scripted = Redis & Record<Operation, (...args: (string | number)[]) => Promise<unknown>>;

/** The two connections to one Redis: one runs scripts, and one hears their news. Both come back by themselves. */
export class Connection {
  readonly #address: RedisAddress;
  readonly #events: ConnectionEvents;
  /** Resolves after the first attempt to connect, whatever became of it. */
  readonly #clients: Promise<{ scripts: Scripted; news: Redis }>;
  /** The pools whose news is followed. */
  readonly #followed = new Set<string>();
  /** What the user lacks for each pool. An answer is forgotten as soon as there is reason to doubt it. */
  readonly #rights = new Map<string, Promise<string | undefined>>();
  /** Each call brings a unique text, for the epoch of a queue that it may find with none. */
  readonly #epochPrefix = randomBytes(6).toString("hex");
  #calls = 0;
  #lastError = "the connection was closed";
  #upSinceMs: number | undefined;
  #isToldDown = false;
  #closed = false;

  constructor(address: RedisAddress, events: ConnectionEvents) {
    this.#address = address;
    this.#events = events;
    this.#clients = this.#open();
  }

  /** For how long leases could be renewed over it without a break. */
  get upMs(): number {
    return this.#upSinceMs === undefined ? 0 : performance.now() - this.#upSinceMs;
  }

  async run<Reply>(
    operation: Operation,
    pool: string,
    nowMs: number,
    input: unknown,
    maxPerGroup = 0,
  ): Promise<Reply> {
    const { scripts, news } = await this.#clients;
    const where = `Redis at ${this.#address.shown}`;
    if (scripts.status !== "ready")
      throw new StoreError("QUEUE_UNREACHABLE", `${where} cannot be reached: ${this.#lastError}`);
    try {
      const { db } = this.#address;
      const rights = this.#rights.get(pool) ?? missingRights(scripts, pool, db);
      this.#rights.set(pool, rights);
      const missing = await rights;
      if (missing) throw new StoreError("STORE_FAILED", `${where} cannot be used: ${missing}`);
      if (!this.#followed.has(pool)) {
        this.#followed.add(pool);
        if (news.status === "ready") void this.#subscribe(news);
      }
      const call = (name: Operation, value: unknown): Promise<unknown> =>
        scripts[name](
          db,
          pool,
          nowMs,
          JSON.stringify(value),
          maxPerGroup,
          `${this.#epochPrefix}${++this.#calls}`,
        );
      return (await call(operation, input).catch(async (error) => {
        if (!String(error?.message).startsWith(NEEDS_UPGRADE)) throw error;
        while (await call("upgrade", { lockMs: LOCK_MS, batchBytes: BATCH_BYTES }));
        return call(operation, input);
      })) as Reply;
    } catch (error) {
      this.#rights.delete(pool);
      if (error instanceof StoreError) throw error;
      if ((error as Error).name !== "ReplyError") {
        this.#upSinceMs = performance.now();
        const message = `${where} stopped answering, so it is not known whether it took the change`;
        throw new StoreError("QUEUE_UNREACHABLE", message);
      }
      const text = describeRedisError(error, this.#address).replace(/ script: \w+, on @user_script.*/s, "");
      if (/\bOOM\b/.test(text))
        throw new StoreError("QUEUE_FULL", `${where} has reached its maxmemory, so nothing was stored`);
      // A Redis that refuses writes, as on a full disk, has let no host renew its locks.
      if (operation === "maintain") this.#upSinceMs = performance.now();
      throw new StoreError("STORE_FAILED", `${where} refused: ${text}`);
    }
  }

  /** The connection for news sends nothing else, so only this finds it broken. */
  async check(): Promise<void> {
    const { news } = await this.#clients;
    if (news.status === "ready") news.ping().catch(() => {});
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const client of Object.values(await this.#clients)) client.disconnect();
  }

  async #open(): Promise<{ scripts: Scripted; news: Redis }> {
    const [scripts, news] = [await createRedis(this.#address), await createRedis(this.#address)];
    for (const [name, lua] of loadScripts()) scripts.defineCommand(name, { lua, numberOfKeys: 0 });
    scripts.on("error", (error) => {
      this.#lastError = describeRedisError(error, this.#address);
    });
    scripts.on("ready", () => this.#setUp(true)).on("close", () => this.#setUp(false));
    news.on("error", () => {}).on("ready", () => void this.#subscribe(news));
    // Redis hangs up on a subscriber whose user loses the channel.
    news.on("close", () => this.#rights.clear());
    news.on("message", (channel, text) => this.#events.news(channel.split(":")[1] ?? "", text.split(" ")));
    await Promise.allSettled([scripts.connect(), news.connect()]);
    return { scripts: scripts as Scripted, news };
  }

  async #subscribe(news: Redis): Promise<void> {
    if (this.#followed.size === 0) return;
    try {
      // Not by a pattern, which an ACL allows only if it has that very pattern.
      await news.subscribe(...[...this.#followed].map((pool) => newsChannelOf(pool, this.#address.db)));
      this.#events.resumed();
    } catch (error) {
      if (this.#closed) return;
      this.#tell(`its news cannot be followed: ${describeRedisError(error, this.#address)}`);
      news.disconnect(true);
    }
  }

  #setUp(isUp: boolean): void {
    this.#upSinceMs = isUp ? performance.now() : undefined;
    if (!this.#closed) this.#tell(isUp ? undefined : this.#lastError);
    if (isUp) this.#lastError = "the connection was closed";
  }

  #tell(problem: string | undefined): void {
    if (this.#isToldDown !== (problem !== undefined)) this.#events.reachable(problem);
    this.#isToldDown = problem !== undefined;
  }
}
