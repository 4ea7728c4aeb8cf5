// The `groups` table has a row for each group with a task that is queued or under way, so that the cost of finding
// the next task does not grow with the number of groups or of tasks. A group that has a task to give has a `rank`,
// which is that task's, and groups of one rank go by their `turn`.
import type { Database } from "../../../../lib/storage/database.ts";
import type { State } from "../store.ts";
import type { TaskCounts } from "./counts.ts";
import { GROUPED_RANK, ISOLATED_RANK } from "./schema.ts";

/** An `active` task takes one of its group's places. A `retrying` one does so only in a group that runs in order. */
export type Part = "queued" | "active" | "retrying";

type Group = Record<Part | "blocked" | "turn", number> & { readonly rank: number | null };

const EMPTY: Group = { queued: 0, active: 0, retrying: 0, blocked: 0, turn: 0, rank: null };

/** An isolated task is leased from another line, so it keeps its place in its group while it waits. */
export function partOf(state: State, isolation: number, hasBegun: boolean): Part | undefined {
  if (state === "running") return "active";
  if (state !== "queued" && state !== "delayed") return undefined;
  if (isolation > 0) return "active";
  if (state === "queued") return "queued";
  return hasBegun ? "retrying" : undefined;
}

function prepare(database: Database) {
  return {
    get: database.prepare<Group>(
      "SELECT queued, active, retrying, blocked, rank, turn FROM groups WHERE pool = ? AND name = ?",
    ),
    put: database.prepare(
      `INSERT INTO groups VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET queued = excluded.queued,
         active = excluded.active, retrying = excluded.retrying, blocked = excluded.blocked, rank = excluded.rank, turn = excluded.turn`,
    ),
    remove: database.prepare("DELETE FROM groups WHERE pool = ? AND name = ?"),
    next: database.prepare<{ name: string; rank: number; turn: number }>(
      "SELECT name, rank, turn FROM groups INDEXED BY groups_in_line WHERE pool = +? AND rank IS NOT NULL ORDER BY rank, turn LIMIT 1",
    ),
    firstTask: database.prepare<{ seq: number; rank: number }>(
      `SELECT seq, rank - ${GROUPED_RANK} AS rank FROM tasks INDEXED BY tasks_in_group
       WHERE pool = +? AND group_name = +? AND state = 'queued' AND tasks.rank > ${ISOLATED_RANK} ORDER BY tasks.rank, seq LIMIT 1`,
    ),
    outdated: database.prepare<{ name: string }>(
      `SELECT name FROM groups, (SELECT ? AS most) WHERE pool = ?
       AND blocked != iif(most = 0, 0, max(queued - max(most - active - iif(most = 1, retrying, 0), 0), 0))`,
    ),
    totals: database.prepare<{ pool: string; blocked: number; turn: number }>(
      "SELECT pool, sum(blocked) AS blocked, max(turn) AS turn FROM groups GROUP BY pool",
    ),
  };
}

/** Which group goes next, and which have no room. Each change runs inside a transaction. */
export class Groups {
  readonly #sql: ReturnType<typeof prepare>;
  readonly #counts: TaskCounts;
  readonly #limits = new Map<string, number>();
  /** For each pool that has had a group, the turn of its tasks that have none. */
  readonly #ungroupedTurns = new Map<string, number>();
  #lastTurn = 0;

  constructor(database: Database, counts: TaskCounts) {
    this.#sql = prepare(database);
    this.#counts = counts;
    for (const { pool, blocked, turn } of this.#sql.totals.all()) {
      counts.add(pool, "blocked", false, blocked);
      this.#ungroupedTurns.set(pool, 0);
      this.#lastTurn = Math.max(this.#lastTurn, turn);
    }
  }

  setLimit(pool: string, most: number): void {
    this.#limits.set(pool, most);
    for (const { name } of this.#sql.outdated.all(most, pool)) this.move(pool, name, undefined, undefined);
  }

  runsInOrder(pool: string): boolean {
    return this.#limits.get(pool) === 1;
  }

  hasRoom(pool: string, name: string): boolean {
    return (this.#sql.get.get(pool, name)?.rank ?? null) !== null;
  }

  /** The group whose turn it is, of those with a task to give. */
  next(pool: string): { name: string; rank: number; turn: number } | undefined {
    return this.#ungroupedTurns.has(pool) ? this.#sql.next.get(pool) : undefined;
  }

  firstTask(pool: string, name: string): number | undefined {
    return this.#sql.firstTask.get(pool, name)?.seq;
  }

  /** Whether a task with no group, and of this rank, goes before that group's. If so, it uses up their turn. */
  takeUngroupedTurn(pool: string, rank: number, rival: { rank: number; turn: number }): boolean {
    const isFirst =
      rank === rival.rank ? (this.#ungroupedTurns.get(pool) ?? 0) <= rival.turn : rank < rival.rank;
    if (isFirst) this.#ungroupedTurns.set(pool, ++this.#lastTurn);
    return isFirst;
  }

  /** Call it once tasks of the group have changed in the `tasks` table. A group that starts a task goes to the back. */
  move(pool: string, name: string, from: Part | undefined, to: Part | undefined, count = 1): void {
    const before = this.#sql.get.get(pool, name) ?? EMPTY;
    const group = { ...before };
    if (from) group[from] -= count;
    if (to) group[to] += count;
    const { queued, active, retrying } = group;
    const most = this.#limits.get(pool) ?? 0;
    const room = most === 0 ? queued : Math.max(most - active - (most === 1 ? retrying : 0), 0);
    const blocked = Math.max(queued - room, 0);
    const rank = queued > blocked ? (this.#sql.firstTask.get(pool, name)?.rank ?? null) : null;
    const keepsTurn = before.rank !== null && !(from === "queued" && to === "active");
    if (queued + active + retrying === 0) this.#sql.remove.run(pool, name);
    else
      this.#sql.put.run(
        pool,
        name,
        queued,
        active,
        retrying,
        blocked,
        rank,
        keepsTurn ? before.turn : ++this.#lastTurn,
      );
    if (blocked !== before.blocked) this.#counts.add(pool, "blocked", false, blocked - before.blocked);
    if (!this.#ungroupedTurns.has(pool)) this.#ungroupedTurns.set(pool, 0);
  }
}
