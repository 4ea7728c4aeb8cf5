import { DatabaseFile } from "../../../../lib/storage/database-file.ts";
import type { Encoded } from "../../../../lib/tasks/data.ts";
import { poolOfTask, taskOfLease } from "../../../../lib/tasks/id.ts";
import type { Rate } from "../../core/settings.ts";
import {
  type Allowance,
  type Claim,
  type Counts,
  isEnd,
  type Lease,
  type NewTask,
  type OpenLease,
  type PageQuery,
  type Settlement,
  type State,
  type StoredTask,
  type StoreListener,
  type SubmitOptions,
  type TaskStore,
} from "../store.ts";
import { Claims } from "./claims.ts";
import { TaskCounts } from "./counts.ts";
import { type CommitOptions, GroupCommit } from "./group-commit.ts";
import { Groups } from "./groups.ts";
import { Reads } from "./reads.ts";
import { SCHEMA } from "./schema.ts";
import { Starts } from "./starts.ts";
import { Writes } from "./writes.ts";

/** Due times are wall-clock times, so they are looked at this often in case that clock is stepped. */
const RECHECK_MS = 1000;

export interface SqliteOptions extends Omit<CommitOptions, "onTransaction"> {
  /** The wall clock. */
  readonly now?: () => number;
}

/** Tasks in one SQLite file. Its memory does not grow with the number of tasks. */
export class SqliteStore implements TaskStore {
  readonly database: DatabaseFile;
  readonly #commits: GroupCommit;
  readonly #reads: Reads;
  readonly #writes: Writes;
  readonly #claims: Claims;
  readonly #groups: Groups;
  readonly #starts: Starts;
  /** The limits on groups that have been committed. */
  readonly #groupLimits = new Map<string, number>();
  readonly #counts = new TaskCounts();
  readonly #now: () => number;
  readonly #listeners: StoreListener[] = [];
  readonly #promotions = new Map<string, { atMs: number; timer: NodeJS.Timeout }>();
  #closed = false;

  constructor(file: string, { now = Date.now, ...options }: SqliteOptions) {
    this.#now = now;
    this.database = new DatabaseFile(file, SCHEMA);
    // A checkpoint syncs on the main thread, so make them as rare as the log's size limit allows.
    this.database.exec("PRAGMA wal_autocheckpoint = 2000");
    this.#reads = new Reads(this.database);
    this.#groups = new Groups(this.database, this.#counts);
    this.#starts = new Starts(this.database);
    this.#claims = new Claims(this.database, this.#counts, this.#groups, this.#starts);
    this.#writes = new Writes(this.database, this.#counts, this.#groups);
    for (const { pool, state, total, isolated } of this.#reads.countByState()) {
      this.#counts.add(pool, state, true, isolated);
      this.#counts.add(pool, state, false, total - isolated);
    }
    const onTransaction = (committed: boolean): void => this.#afterTransaction(committed);
    this.#commits = new GroupCommit(this.database, file, { ...options, onTransaction });
    this.#afterTransaction(true);
  }

  listen(listener: StoreListener): void {
    this.#listeners.push(listener);
  }

  add(pool: string, tasks: readonly NewTask[], terms: SubmitOptions): Promise<string[]> {
    return this.#commits.write(terms.callerWaits ? "soon" : "now", () =>
      this.#writes.add(pool, tasks, terms, this.#now()),
    );
  }

  claim(pool: string, claim: Claim): Promise<Lease[]> {
    return this.#commits.write("never", () => this.#claims.claim(pool, claim, this.#now()));
  }

  save(lease: string, checkpoint: Encoded): Promise<boolean> {
    return this.#commits.write("now", () => this.#writes.save(lease, checkpoint));
  }

  async limitGroups(pool: string, maxPerGroup: number): Promise<void> {
    if (this.#groupLimits.get(pool) === maxPerGroup) return;
    this.#groupLimits.delete(pool);
    await this.#commits.write("never", () => this.#groups.setLimit(pool, maxPerGroup));
    this.#groupLimits.set(pool, maxPerGroup);
  }

  allowance(pool: string, rate: Rate): Promise<Allowance> {
    return this.#commits.write("never", () => this.#starts.allowance(pool, rate, this.#now()));
  }

  async countPostponed(pool: string, forMs: number): Promise<number> {
    return this.#reads.countPostponed(pool, this.#now() - forMs);
  }

  async settle(settlements: readonly Settlement[]): Promise<boolean[]> {
    // With a backlog more outcomes will follow, and many can share one sync.
    const { queued, blocked } = this.#counts.of(poolOfTask(settlements[0]?.lease ?? ""));
    const applied = await this.#commits.write(queued > blocked ? "soon" : "now", () => {
      const nowMs = this.#now();
      return settlements.map((settlement) => this.#writes.settle(settlement, nowMs));
    });
    for (const [index, { lease, disposition }] of settlements.entries()) {
      const ended = applied[index] && (disposition.kind === "succeeded" || disposition.kind === "dead");
      if (ended) this.#announceEnd(taskOfLease(lease));
    }
    return applied;
  }

  async openLeases(pool: string): Promise<OpenLease[]> {
    return this.#reads.openLeases(pool);
  }

  async cancel(id: string): Promise<State | undefined> {
    const before = await this.#commits.write("now", () => this.#writes.cancel(id, this.#now()));
    if (before && !isEnd(before)) this.#announceEnd(id);
    return before;
  }

  retry(id: string, maxQueued: number): Promise<State | undefined> {
    return this.#commits.write("now", () => this.#writes.retry(id, maxQueued));
  }

  discard(id: string): Promise<State | undefined> {
    return this.#commits.write("now", () => this.#writes.discard(id));
  }

  async read(ids: readonly string[]): Promise<(StoredTask | undefined)[]> {
    return this.#commits.whenSynced(this.#reads.tasks(ids));
  }

  async payload(id: string): Promise<Encoded | undefined> {
    return this.#reads.data(id, "payload");
  }

  async checkpoint(id: string): Promise<Encoded | undefined> {
    return this.#commits.whenSynced(this.#reads.data(id, "checkpoint"));
  }

  async list(pool: string, query: PageQuery): Promise<{ tasks: StoredTask[]; token: string }> {
    return this.#commits.whenSynced(this.#reads.page(pool, query));
  }

  async lastDead(pool: string, count: number): Promise<StoredTask[]> {
    return this.#commits.whenSynced(this.#reads.lastDead(pool, count));
  }

  async counts(pool: string): Promise<Counts> {
    return this.#counts.of(pool);
  }

  async pools(): Promise<string[]> {
    return this.#counts.pools();
  }

  prune(pool: string, retentionMs: number): Promise<boolean> {
    return this.#commits.write("never", () => this.#writes.prune(pool, retentionMs, this.#now()));
  }

  /** Records which Redis a pool uses, without the password, and returns what was recorded. Empty is none. */
  swapPlace(pool: string, url: string): Promise<string> {
    return this.#commits.write("never", () => this.#writes.swapPlace(pool, url));
  }

  records(): { pool: string; record: string }[] {
    return this.#reads.records();
  }

  async setRecord(pool: string, record: string | undefined): Promise<void> {
    if (!this.#closed) await this.#commits.write("never", () => this.#writes.setRecord(pool, record));
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const { timer } of this.#promotions.values()) clearTimeout(timer);
    await this.#commits.close();
    this.database.close();
  }

  #announceEnd(id: string): void {
    for (const listener of this.#listeners) listener.ended?.(id);
  }

  #afterTransaction(committed: boolean): void {
    this.#counts.finish(committed);
    for (const pool of this.#counts.takeJoined("delayed")) this.#planPromotion(pool, 0);
    for (const pool of this.#counts.takeJoined("queued")) {
      for (const listener of this.#listeners) listener.queued?.(pool);
    }
  }

  #planPromotion(pool: string, leastDelayMs: number): void {
    if (this.#closed) return;
    const atMs = this.#reads.firstDueAtMs(pool);
    const planned = this.#promotions.get(pool);
    if (atMs >= (planned?.atMs ?? Number.POSITIVE_INFINITY)) return;
    clearTimeout(planned?.timer);
    const promote = (): void => {
      this.#promotions.delete(pool);
      this.#commits
        .write("never", () => this.#writes.promote(pool, this.#now()))
        .then(
          () => this.#planPromotion(pool, 0),
          () => this.#planPromotion(pool, RECHECK_MS),
        );
    };
    const delayMs = Math.min(Math.max(atMs - this.#now(), leastDelayMs), RECHECK_MS);
    this.#promotions.set(pool, { atMs, timer: setTimeout(promote, delayMs) });
  }
}
