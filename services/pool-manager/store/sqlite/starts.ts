// The `starts` table has a numbered row for each attempt that counts against its pool's rate. The rows are committed
// with the leases, so a restart of the pool-manager does not grant a fresh allowance.
import type { Database } from "../../../../lib/storage/database.ts";
import { type Rate, spanMs } from "../../core/settings.ts";
import type { Allowance } from "../store.ts";

function prepare(database: Database) {
  const end = (order: string) =>
    database.prepare<{ atMs: number; number: number }>(
      `SELECT at_ms AS atMs, number FROM starts WHERE pool = +? ORDER BY at_ms ${order}, number ${order} LIMIT 1`,
    );
  return {
    first: end("ASC"),
    last: end("DESC"),
    add: database.prepare("INSERT INTO starts VALUES (?, ?, ?)"),
    removeUntil: database.prepare("DELETE FROM starts WHERE pool = +? AND at_ms <= +?"),
    removeAfter: database.prepare("DELETE FROM starts WHERE pool = +? AND at_ms > +?"),
  };
}

/** Each call runs inside a transaction. */
export class Starts {
  readonly #sql: ReturnType<typeof prepare>;

  constructor(database: Database) {
    this.#sql = prepare(database);
  }

  allowance(pool: string, rate: Rate, nowMs: number): Allowance {
    this.#sql.removeUntil.run(pool, nowMs - spanMs(rate));
    // A clock that was set back must not stop the pool until it has caught up.
    this.#sql.removeAfter.run(pool, nowMs + spanMs(rate));
    const [first, last] = [this.#sql.first.get(pool), this.#sql.last.get(pool)];
    if (!first || !last) return { room: rate.max, waitMs: 0 };
    const used = last.number - first.number + 1;
    return { room: Math.max(rate.max - used, 0), waitMs: first.atMs + spanMs(rate) - nowMs };
  }

  add(pool: string, count: number, nowMs: number): void {
    const { atMs = nowMs, number = 0 } = this.#sql.last.get(pool) ?? {};
    for (let added = 1; added <= count; added++)
      this.#sql.add.run(pool, Math.max(atMs, nowMs), number + added);
  }
}
