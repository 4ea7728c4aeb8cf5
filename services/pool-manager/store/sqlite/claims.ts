import type { Database } from "../../../../lib/storage/database.ts";
import type { Encoded } from "../../../../lib/tasks/data.ts";
import { BATCH_BYTES, batchLength } from "../../../../lib/tasks/limits.ts";
import type { Claim, Lease } from "../store.ts";
import type { TaskCounts } from "./counts.ts";
import type { Groups } from "./groups.ts";
import { dataOf, ISOLATED_RANK, leaseId, ROWS_AT_ONCE, SHORT_TEXT, taskId } from "./schema.ts";
import type { Starts } from "./starts.ts";

type Row = [
  seq: number,
  tag: number,
  name: string,
  attempts: number,
  fence: number,
  bytes: number,
  createdAtMs: number,
  priority: number,
  /** Null unless it is short text. Larger ones are read later, since only a few of them will fit the batch. */
  payload: string | null,
  isolation: number,
  suspected: number,
  group: string | null,
  postponedAtMs: number | null,
  checkpointBytes: number | null,
];

const ROW = `json_array(seq, tag, name, attempts, fence, payload_bytes, created_ms, priority,
  iif(payload_bytes <= ${SHORT_TEXT},
    (SELECT payload FROM payloads WHERE payloads.seq = line.seq AND typeof(payload) = 'text'), NULL),
  alone, suspected, group_name, postponed_ms, checkpoint_bytes)`;

const bytesOf = (row: Row): number => row[5] + (row[13] ?? 0);
const priorityOf = (row: Row): number => row[7];
const isolationOf = (row: Row): number => row[9];
const groupOf = (row: Row): string | null => row[11];

function prepare(database: Database) {
  // A bare parameter that the planner looks at makes SQLite compile the query again at each call; "+?" does not.
  const queued = "FROM tasks INDEXED BY tasks_in_line WHERE pool = +? AND state = 'queued' AND rank >= +?";
  return {
    next: database.prepare<{ rows: string }>(
      `SELECT json_group_array(${ROW}) AS rows FROM (SELECT * ${queued} AND rank <= +? ORDER BY rank, seq LIMIT +?) AS line`,
    ),
    nth: database.prepare<{ seq: number }>(`SELECT seq ${queued} ORDER BY rank, seq LIMIT 1 OFFSET +?`),
    row: database.prepare<{ row: string }>(`SELECT ${ROW} AS row FROM tasks AS line WHERE seq = ?`),
    payload: database.prepare<{ payload: Encoded | null }>("SELECT payload FROM payloads WHERE seq = ?"),
    checkpoint: database.prepare<{ checkpoint: Encoded | null }>(
      "SELECT checkpoint FROM checkpoints WHERE seq = ?",
    ),
    lease: database.prepare(
      `UPDATE OR FAIL tasks SET state = 'running', rank = 0, attempts = attempts + 1, fence = fence + 1, worker = ?,
         started_ms = ? WHERE seq IN (SELECT value FROM json_each(?))`,
    ),
  };
}

/** Chooses the tasks that run next, and leases them. Each call runs inside a transaction. */
export class Claims {
  readonly #sql: ReturnType<typeof prepare>;
  readonly #counts: TaskCounts;
  readonly #groups: Groups;
  readonly #starts: Starts;

  constructor(database: Database, counts: TaskCounts, groups: Groups, starts: Starts) {
    this.#sql = prepare(database);
    this.#counts = counts;
    this.#groups = groups;
    this.#starts = starts;
  }

  claim(pool: string, { worker, count, isolated, rate, position }: Claim, nowMs: number): Lease[] {
    const most = Math.min(count, ROWS_AT_ONCE, rate ? this.#starts.allowance(pool, rate, nowMs).room : count);
    if (most === 0) return [];
    const leases: Lease[] = [];
    const take = (rows: readonly Row[]): void => void leases.push(...this.#lease(pool, worker, rows, nowMs));
    const trial = position === undefined ? undefined : this.#rowAt(pool, position);
    if (trial) take([trial]);
    else if (isolated) take(this.#isolatedRows(pool, most));
    else this.#takeInTurns(pool, most, take);
    if (rate) this.#starts.add(pool, leases.length, nowMs);
    return leases;
  }

  #rows(pool: string, lowestRank: number, highestRank: number, most: number): Row[] {
    const rows = JSON.parse(this.#sql.next.get(pool, lowestRank, highestRank, most)?.rows ?? "[]") as Row[];
    rows.length = batchLength(rows, bytesOf, most);
    return rows;
  }

  #row(seq: number | undefined): Row | undefined {
    const found = seq === undefined ? undefined : this.#sql.row.get(seq);
    return found && (JSON.parse(found.row) as Row);
  }

  #isolatedRows(pool: string, most: number): Row[] {
    let allowed = most;
    return this.#rows(pool, ISOLATED_RANK, ISOLATED_RANK, most).filter((row, index) => {
      allowed = Math.min(allowed, isolationOf(row));
      return index < allowed;
    });
  }

  /** Undefined if the task at that position may not start. */
  #rowAt(pool: string, position: number): Row | undefined {
    const { queued } = this.#counts.of(pool);
    const index = Math.max(Math.min(Math.floor(position * queued), queued - 1), 0);
    const row = this.#row(this.#sql.nth.get(pool, ISOLATED_RANK, index)?.seq);
    const group = row && groupOf(row);
    if (!group || isolationOf(row) > 0) return row;
    if (!this.#groups.hasRoom(pool, group)) return undefined;
    return this.#groups.runsInOrder(pool) ? this.#row(this.#groups.firstTask(pool, group)) : row;
  }

  #takeInTurns(pool: string, most: number, take: (rows: readonly Row[]) => void): void {
    const ungrouped = this.#rows(pool, ISOLATED_RANK + 1, -ISOLATED_RANK, most);
    let [left, bytes] = [most, 0];
    for (; left > 0 && bytes < BATCH_BYTES; left--) {
      const group = this.#groups.next(pool);
      // With no group to take turns with, one statement leases all the rest.
      if (!group) {
        take(
          ungrouped.filter((row, index) => {
            const fits = index < left && bytes < BATCH_BYTES;
            bytes += bytesOf(row);
            return fits;
          }),
        );
        return;
      }
      const isUngrouped =
        ungrouped[0] && this.#groups.takeUngroupedTurn(pool, -priorityOf(ungrouped[0]), group);
      const row = isUngrouped ? ungrouped.shift() : this.#row(this.#groups.firstTask(pool, group.name));
      if (!row) return;
      take([row]);
      bytes += bytesOf(row);
    }
  }

  #lease(pool: string, worker: string, rows: readonly Row[], nowMs: number): Lease[] {
    const [first] = rows;
    if (!first) return [];
    this.#sql.lease.run(worker, nowMs, JSON.stringify(rows.map(([seq]) => seq)));
    this.#counts.add(pool, "queued", isolationOf(first) > 0, -rows.length);
    this.#counts.add(pool, "running", false, rows.length);
    return rows.map((row) => {
      const [
        seq,
        tag,
        name,
        attempts,
        fence,
        ,
        createdAtMs,
        priority,
        payload,
        isolation,
        suspected,
        group,
        postponedAtMs,
        checkpointBytes,
      ] = row;
      if (group !== null && isolation === 0) this.#groups.move(pool, group, "queued", "active");
      const task = taskId(pool, seq, tag);
      return {
        id: leaseId(task, fence + 1),
        taskId: task,
        attempt: attempts + 1,
        isolation,
        suspected: suspected === 1,
        postponedAtMs: postponedAtMs ?? undefined,
        name,
        priority,
        group: group ?? undefined,
        payload: dataOf(payload ?? this.#sql.payload.get(seq)?.payload ?? null),
        checkpoint:
          checkpointBytes === null ? undefined : dataOf(this.#sql.checkpoint.get(seq)?.checkpoint ?? null),
        ageMs: Math.max(nowMs - createdAtMs, 0),
      };
    });
  }
}
