import { closeSync, fdatasync, fdatasyncSync, openSync } from "node:fs";
import { promisify } from "node:util";
import { messageOf } from "../../../../lib/errors.ts";
import { type Database, transaction } from "../../../../lib/storage/database.ts";
import { StoreError } from "../store.ts";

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
  readonly durable: boolean;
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
  readonly #database: Database;
  readonly #options: CommitOptions;
  readonly #log: number;
  #writes: Write[] = [];
  /** Resolves once every durable write so far is on the disk. */
  #synced: Promise<void> = Promise.resolve();
  /** Whether the last sync in that chain has yet to begin, and so will cover a commit made now. */
  #syncIsWaiting = false;

  constructor(database: Database, file: string, options: CommitOptions) {
    this.#database = database;
    this.#options = options;
    this.#log = openSync(`${file}-wal`, "r+");
    // A killed predecessor may have committed without syncing.
    fdatasyncSync(this.#log);
  }

  /** Resolves once the work is committed, and also synced if it is durable. It may be run more than once. */
  write<T>(durable: boolean, work: () => T): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const write = { work, durable, resolve: resolve as Write["resolve"], reject };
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
    try {
      values = transaction(this.#database, () => writes.map(({ work }) => work()));
    } catch (error) {
      this.#options.onTransaction(false);
      // One write that is refused, or too large for the disk, must not fail the rest.
      if (writes.length > 1) for (const write of writes) this.#commit([write]);
      else writes[0]?.reject(explain(error));
      return;
    }
    this.#options.onTransaction(true);
    for (const [index, { durable, resolve }] of writes.entries()) {
      if (durable) void this.#sync().then(() => resolve(values[index]));
      else resolve(values[index]);
    }
  }

  #sync(): Promise<void> {
    if (this.#syncIsWaiting) return this.#synced;
    const { sync = promisify(fdatasync), onSyncFailure } = this.#options;
    this.#syncIsWaiting = true;
    this.#synced = this.#synced.then(() => {
      this.#syncIsWaiting = false;
      return new Promise((resolve) => sync(this.#log).then(resolve, onSyncFailure));
    });
    return this.#synced;
  }
}
