import type { HealthRecord } from "../core/health.ts";
import type { LossRecord } from "../core/loss.ts";
import type { SqliteStore } from "./sqlite/sqlite-store.ts";
import { ignoreRefusal } from "./store.ts";

export interface PoolRecord extends HealthRecord, LossRecord {
  /** The pool's last `retention`, which holds after it is removed. */
  readonly retentionMs?: number;
  /** Set while its breaker is open. The time is by the wall clock. */
  readonly breaker?: { readonly openedAtMs: number; readonly error: string };
  /** Whether it was stopped or shutting down, so that workers that are gone at the next start were meant to go. */
  readonly wasPaused?: boolean;
}

/** What is remembered of each pool beside its tasks. It is kept in the state folder, wherever those are. */
export class PoolRecords {
  readonly #local: SqliteStore;
  readonly #records = new Map<string, PoolRecord>();
  readonly #saved = new Map<string, string>();

  constructor(local: SqliteStore) {
    this.#local = local;
    for (const { pool, record } of local.records()) {
      this.#records.set(pool, JSON.parse(record));
      this.#saved.set(pool, record);
    }
  }

  get pools(): string[] {
    return [...this.#records.keys()];
  }

  get(pool: string): PoolRecord {
    return this.#records.get(pool) ?? {};
  }

  /** Changes the record in memory. Follow it with `save`. */
  update(pool: string, changes: PoolRecord): void {
    this.#records.set(pool, { ...this.get(pool), ...changes });
  }

  forget(pool: string): void {
    this.#records.delete(pool);
  }

  /** Writes the record if it has changed. On a full disk it stays in memory, and the next call tries again. */
  async save(pool: string): Promise<void> {
    const record = this.#records.get(pool);
    const text = record && JSON.stringify(record);
    if (text === this.#saved.get(pool)) return;
    if (text === undefined) this.#saved.delete(pool);
    else this.#saved.set(pool, text);
    await this.#local.setRecord(pool, text).catch((error) => {
      ignoreRefusal(error);
      this.#saved.set(pool, "");
    });
  }
}
