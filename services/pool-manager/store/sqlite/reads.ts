import type { Database } from "../../../../lib/storage/database.ts";
import { type Encoded, sizeOf } from "../../../../lib/tasks/data.ts";
import { BATCH_BYTES } from "../../../../lib/tasks/limits.ts";
import { badPageToken, type OpenLease, type PageQuery, type State, type StoredTask } from "../store.ts";
import {
  dataOf,
  ISOLATED_RANK,
  keyOf,
  leaseId,
  type RowKey,
  TASK_FIELDS,
  type TaskRow,
  taskId,
  taskOf,
} from "./schema.ts";

const TASKS_PER_READ = 1000;

type DataColumn = "payload" | "checkpoint";

function prepare(database: Database) {
  const inState = `SELECT ${TASK_FIELDS} FROM tasks INDEXED BY tasks_in_line WHERE pool = ? AND state = ?`;
  const data = (column: DataColumn) =>
    database.prepare<{ data: Encoded | null }>(
      `SELECT ${column} AS data FROM tasks JOIN ${column}s USING (seq) WHERE seq = ? AND tag = ? AND pool = ?`,
    );
  return {
    task: database.prepare<TaskRow>(
      `SELECT ${TASK_FIELDS}, result FROM tasks WHERE seq = ? AND tag = ? AND pool = ?`,
    ),
    payload: data("payload"),
    checkpoint: data("checkpoint"),
    byAge: database.prepare<TaskRow>(
      `SELECT ${TASK_FIELDS} FROM tasks INDEXED BY tasks_by_age WHERE pool = ? AND seq > ? ORDER BY seq LIMIT ?`,
    ),
    restOfRank: database.prepare<TaskRow>(`${inState} AND rank = ? AND seq > ? ORDER BY seq LIMIT ?`),
    laterRanks: database.prepare<TaskRow>(`${inState} AND rank > ? ORDER BY rank, seq LIMIT ?`),
    last: database.prepare<TaskRow>(`${inState} ORDER BY rank DESC, seq DESC LIMIT ?`),
    records: database.prepare<{ pool: string; record: string }>("SELECT pool, record FROM records"),
    running: database.prepare<
      RowKey &
        Record<"fence" | "attempt" | "isolation" | "suspected" | "startedAtMs", number> & {
          worker: string;
          postponedAtMs: number | null;
        }
    >(
      `SELECT seq, tag, fence, attempts AS attempt, alone AS isolation, suspected, worker, started_ms AS startedAtMs,
         postponed_ms AS postponedAtMs FROM tasks WHERE pool = ? AND state = 'running'`,
    ),
    postponed: database.prepare<{ count: number }>(
      "SELECT count(*) AS count FROM tasks INDEXED BY tasks_postponed WHERE pool = +? AND postponed_ms <= +?",
    ),
    firstDue: database.prepare<{ atMs: number | null }>(
      "SELECT min(rank) AS atMs FROM tasks WHERE pool = ? AND state = 'delayed'",
    ),
    countByState: database.prepare<{ pool: string; state: State; total: number; isolated: number }>(
      `SELECT pool, state, count(*) AS total, sum(rank = ${ISOLATED_RANK}) AS isolated FROM tasks GROUP BY pool, state`,
    ),
  };
}

/** The queries that change nothing. */
export class Reads {
  readonly #sql: ReturnType<typeof prepare>;

  constructor(database: Database) {
    this.#sql = prepare(database);
  }

  countByState() {
    return this.#sql.countByState.all();
  }

  records() {
    return this.#sql.records.all();
  }

  lastDead(pool: string, count: number): StoredTask[] {
    return this.#sql.last
      .all(pool, "dead", count)
      .map((row) => taskOf(pool, row))
      .reverse();
  }

  firstDueAtMs(pool: string): number {
    return this.#sql.firstDue.get(pool)?.atMs ?? Number.POSITIVE_INFINITY;
  }

  tasks(ids: Iterable<string>): (StoredTask | undefined)[] {
    const tasks: (StoredTask | undefined)[] = [];
    let bytes = 0;
    for (const id of ids) {
      if (tasks.length >= TASKS_PER_READ || bytes >= BATCH_BYTES) break;
      const { seq, tag, pool, fence } = keyOf(id);
      const row = fence === 0 ? this.#sql.task.get(seq, tag, pool) : undefined;
      if (row) bytes += sizeOf(row.fields) + sizeOf(row.result ?? "");
      tasks.push(row && taskOf(pool, row));
    }
    return tasks;
  }

  data(id: string, column: DataColumn): Encoded | undefined {
    const { seq, tag, pool } = keyOf(id);
    const row = this.#sql[column].get(seq, tag, pool);
    return row && dataOf(row.data);
  }

  page(pool: string, { state, size, token }: PageQuery): { tasks: StoredTask[]; token: string } {
    const match = /^(-?\d{1,16}):(\d{1,16})$/.exec(token || `${ISOLATED_RANK}:0`);
    if (!match) throw badPageToken();
    const [rank, seq] = [Number(match[1]), Number(match[2])];
    const rows = state
      ? this.#sql.restOfRank.all(pool, state, rank, seq, size + 1)
      : this.#sql.byAge.all(pool, seq, size + 1);
    if (state) rows.push(...this.#sql.laterRanks.all(pool, state, rank, size + 1 - rows.length));
    let bytes = 0;
    const fitting = rows.slice(0, size).filter(({ fields }) => {
      bytes += sizeOf(fields);
      return bytes < BATCH_BYTES;
    });
    const tasks = fitting.map((row) => taskOf(pool, row));
    const last = tasks.at(-1);
    return { tasks, token: last && rows.length > tasks.length ? `${last.rank}:${last.seq}` : "" };
  }

  countPostponed(pool: string, untilMs: number): number {
    return this.#sql.postponed.get(pool, untilMs)?.count ?? 0;
  }

  openLeases(pool: string): OpenLease[] {
    return this.#sql.running.all(pool).map(({ seq, tag, fence, suspected, postponedAtMs, ...rest }) => {
      const task = taskId(pool, seq, tag);
      return {
        ...rest,
        id: leaseId(task, fence),
        taskId: task,
        pool,
        suspected: suspected === 1,
        postponedAtMs: postponedAtMs ?? undefined,
      };
    });
  }
}
