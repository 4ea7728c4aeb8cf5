import type { Logger } from "../../lib/service/log.ts";
import type { Database } from "../../lib/storage/database.ts";

/**
 * The runs whose last heartbeat asked for a longer silence. They are stored, because a child in the
 * middle of a long call cannot ask again when this service is restarted.
 */
export class Extensions {
  readonly #database: Database;
  readonly #log: Logger;
  readonly #busyMs: Map<number, number>;

  constructor(database: Database, log: Logger) {
    this.#database = database;
    this.#log = log;
    const rows = this.#database
      .prepare<{ run: number; busy_ms: number }>("SELECT run, busy_ms FROM extensions")
      .all();
    this.#busyMs = new Map(rows.map((row) => [row.run, row.busy_ms]));
  }

  get all(): ReadonlyMap<number, number> {
    return this.#busyMs;
  }

  /** 0 ends the extension. */
  set(run: number, busyMs: number): void {
    if (busyMs === (this.#busyMs.get(run) ?? 0)) return;
    if (busyMs > 0) this.#busyMs.set(run, busyMs);
    else this.#busyMs.delete(run);
    try {
      if (busyMs > 0)
        this.#database.prepare("INSERT OR REPLACE INTO extensions VALUES (?, ?)").run(run, busyMs);
      else this.#database.prepare("DELETE FROM extensions WHERE run = ?").run(run);
    } catch (error) {
      this.#log.error({ err: error }, "an extended deadline cannot be stored, and is kept in memory");
    }
  }
}
