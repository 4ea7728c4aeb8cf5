import { closeSync, fdatasync, fdatasyncSync, openSync } from "node:fs";
import { promisify } from "node:util";
import { messageOf } from "../../../../lib/errors.ts";
import { transaction } from "../../../../lib/storage/database.ts";
import type { DatabaseFile } from "../../../../lib/storage/database-file.ts";
import { StoreError } from "../store.ts";

/** How long a sync that is due "soon" waits for more writes. */
const GATHER_MS = 5;

/** When a write is synced. One that is not still survives a killed process. */
export type SyncTime = "now" | "soon" | "never";

export interface CommitOptions {
  /** Called after each transaction, so that what is kept in memory can follow it. */
  readonly onTransaction: (committed: boolean) => void;
  /** After a failed sync nobody knows what is on the disk, so nothing more is acknowledged. */
  readonly onSyncFailure: (error: unknown) => void;
  /** Flushes a descriptor to the disk. */
  readonly sync?: (fd: number) => Promise<void>;
}

interface Write {
  readonly work: () => unknown;
  readonly syncTime: SyncTime;
  readonly resolve: (value: unknown) => void;
  readonly reject: (error: unknown) => void;
}

function explain(error: unknown): StoreError {
  if (error instanceof StoreError) return error;
  return /disk is full/.test(messageOf(error))
    ? new StoreError("DISK_FULL", "the disk that holds the state folder is full, so nothing was stored")
    : new StoreError("STORE_FAILED", `the task store failed: ${messageOf(error)}`);
}

/**
 * Puts all the writes of one turn of the event loop in one transaction. SQLite is told not to sync a
 * commit; its write-ahead log is synced here instead, off the main thread, so that leases flow meanwhile.
 */
export class GroupCommit {
  readonly #database: DatabaseFile;
  readonly #options: CommitOptions;
  readonly #log: number;
  #writes: Write[] = [];
  /** Resolves once every write so far that is to be synced is on the disk. */
  #synced: Promise<void> = Promise.resolve();
  /** Set while the last sync in that chain has yet to begin, and so will cover a commit made now. */
  #next: { readonly hurry: () => void } | undefined;
  /** For the last transaction that is to be synced. */
  #confirm: (() => void) | undefined;
  readonly #syncLog: (fd: number) => Promise<void>;

  constructor(database: DatabaseFile, file: string, options: CommitOptions) {
    this.#database = database;
    this.#options = options;
    this.#syncLog = options.sync ?? promisify(fdatasync);
    this.#log = openSync(`${file}-wal`, "r+");
    // A killed predecessor may have committed without syncing.
    fdatasyncSync(this.#log);
  }

  /** Resolves once the work is committed, and synced if it is to be. It may be run more than once. */
  write<T>(syncTime: SyncTime, work: () => T): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const write = { work, syncTime, resolve: resolve as Write["resolve"], reject };
      if (this.#writes.push(write) === 1) setImmediate(() => this.#flush());
    });
  }

  /** Holds back what has been read until it is on the disk. */
  async whenSynced<T>(value: T): Promise<T> {
    await this.#synced;
    return value;
  }

  async close(): Promise<void> {
    this.#flush();
    await this.#synced;
    closeSync(this.#log);
  }

  #flush(): void {
    const writes = this.#writes;
    this.#writes = [];
    if (writes.length > 0) this.#commit(writes);
  }

  #commit(writes: readonly Write[]): void {
    let values: unknown[];
    let confirm: (() => void) | undefined;
    try {
      values = transaction(this.#database, () => {
        const results = writes.map(({ work }) => work());
        if (writes.some(({ syncTime }) => syncTime !== "never")) confirm = this.#database.count();
        return results;
      });
    } catch (error) {
      this.#options.onTransaction(false);
      // One write that is refused, or too large for the disk, must not fail the rest.
      if (writes.length > 1) for (const write of writes) this.#commit([write]);
      else writes[0]?.reject(explain(error));
      return;
    }
    this.#confirm = confirm ?? this.#confirm;
    this.#options.onTransaction(true);
    for (const [index, { syncTime, resolve }] of writes.entries()) {
      if (syncTime === "never") resolve(values[index]);
      else void this.#sync(syncTime).then(() => resolve(values[index]));
    }
  }

  #sync(syncTime: SyncTime): Promise<void> {
    if (!this.#next) {
      const gathered = new Promise<void>((resolve) => {
        const timer = syncTime === "soon" ? setTimeout(resolve, GATHER_MS) : undefined;
        this.#next = {
          hurry() {
            clearTimeout(timer);
            resolve();
          },
        };
      });
      this.#synced = this.#synced.then(async () => {
        await gathered;
        this.#next = undefined;
        const confirm = this.#confirm;
        await new Promise((resolve) => this.#syncLog(this.#log).then(resolve, this.#options.onSyncFailure));
        confirm?.();
      });
    }
    if (syncTime === "now") this.#next?.hurry();
    return this.#synced;
  }
}
