import type { Encoded } from "../../../../lib/tasks/data.ts";
import type { Failure } from "../../core/attempts.ts";
import { isEnd, type State, type StoredTask } from "../store.ts";

/** Bounds one transaction, and so how long it holds the event loop. */
export const ROWS_AT_ONCE = 1000;
/** A call into SQLite costs more than escaping this much text, so such payloads cross together as JSON. */
export const SHORT_TEXT = 1024;

/** The rank of a queued task that is isolated: ahead of every priority. */
export const ISOLATED_RANK = -(2 ** 32);
/** Added to the rank of a queued task that has a group, so that the other tasks can be read without meeting it. */
export const GROUPED_RANK = 2 ** 33;

// `rank` orders a pool's tasks within their state, so that one index serves the queue, the delays and
// retention: it is minus the priority when queued, the due time when delayed, and the end time at the end.
// Payloads lie apart, so that a change of state does not write them again. JSON is TEXT, and bytes a BLOB.
// `alone` holds a task's isolation. groups.ts and starts.ts explain their tables.
export const MIGRATIONS = [
  `CREATE TABLE tasks (
     seq INTEGER PRIMARY KEY,
     tag INTEGER NOT NULL,
     pool TEXT NOT NULL,
     state TEXT NOT NULL,
     rank INTEGER NOT NULL,
     name TEXT NOT NULL,
     priority INTEGER NOT NULL,
     key TEXT,
     payload_bytes INTEGER NOT NULL,
     created_ms INTEGER NOT NULL,
     started_ms INTEGER,
     attempts INTEGER NOT NULL DEFAULT 0,
     fence INTEGER NOT NULL DEFAULT 0,
     alone INTEGER NOT NULL DEFAULT 0,
     worker TEXT,
     failure TEXT,
     result BLOB
   );
   CREATE INDEX tasks_in_line ON tasks (pool, state, rank);
   CREATE INDEX tasks_by_age ON tasks (pool);
   CREATE UNIQUE INDEX tasks_by_key ON tasks (pool, key) WHERE key IS NOT NULL;
   CREATE TABLE payloads (seq INTEGER PRIMARY KEY, payload BLOB);
   CREATE TABLE requests (
     seq INTEGER PRIMARY KEY,
     pool TEXT NOT NULL,
     id TEXT NOT NULL,
     created_ms INTEGER NOT NULL,
     task_ids TEXT NOT NULL,
     UNIQUE (pool, id)
   )`,
  "CREATE TABLE places (pool TEXT PRIMARY KEY, url TEXT NOT NULL)",
  `CREATE TABLE records (pool TEXT PRIMARY KEY, record TEXT NOT NULL);
   ALTER TABLE requests ADD COLUMN digest TEXT`,
  `ALTER TABLE tasks ADD COLUMN suspected INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE tasks ADD COLUMN group_name TEXT;
   ALTER TABLE tasks ADD COLUMN postponed_ms INTEGER;
   ALTER TABLE tasks ADD COLUMN checkpoint_bytes INTEGER;
   CREATE INDEX tasks_in_group ON tasks (pool, group_name, rank) WHERE group_name IS NOT NULL AND state = 'queued';
   CREATE INDEX tasks_postponed ON tasks (pool, postponed_ms) WHERE postponed_ms IS NOT NULL;
   CREATE TABLE checkpoints (seq INTEGER PRIMARY KEY, checkpoint BLOB);
   CREATE TABLE groups (
     pool TEXT NOT NULL,
     name TEXT NOT NULL,
     queued INTEGER NOT NULL,
     active INTEGER NOT NULL,
     retrying INTEGER NOT NULL,
     blocked INTEGER NOT NULL,
     rank INTEGER,
     turn INTEGER NOT NULL,
     PRIMARY KEY (pool, name)
   );
   CREATE INDEX groups_in_line ON groups (pool, rank, turn) WHERE rank IS NOT NULL;
   CREATE TABLE starts (pool TEXT NOT NULL, at_ms INTEGER NOT NULL, number INTEGER NOT NULL, PRIMARY KEY (pool, at_ms, number))`,
];

export const SCHEMA = {
  migrations: MIGRATIONS,
  holds: "tasks",
  afterSalvage: `DELETE FROM tasks WHERE state IN ('queued', 'delayed', 'running', 'dead') AND seq NOT IN (SELECT seq FROM payloads);
    DELETE FROM payloads WHERE seq NOT IN (SELECT seq FROM tasks);
    DELETE FROM records WHERE NOT json_valid(record);
    DELETE FROM checkpoints WHERE seq NOT IN (SELECT seq FROM tasks WHERE checkpoint_bytes IS NOT NULL);
    UPDATE tasks SET checkpoint_bytes = NULL WHERE checkpoint_bytes IS NOT NULL AND seq NOT IN (SELECT seq FROM checkpoints);
    DELETE FROM groups;
    INSERT INTO groups
      SELECT pool, group_name, sum(state = 'queued' AND alone = 0), sum(state = 'running' OR alone > 0),
        sum(state = 'delayed' AND alone = 0 AND fence > 0), 0, min(iif(state = 'queued' AND alone = 0, -priority, NULL)), 0
      FROM tasks WHERE group_name IS NOT NULL AND (state IN ('queued', 'running') OR (state = 'delayed' AND fence > 0))
      GROUP BY pool, group_name`,
};

/** A row's number can be used again once it is pruned, so an id also holds a random tag. */
export interface RowKey {
  readonly pool: string;
  readonly seq: number;
  readonly tag: number;
}

export function taskId(pool: string, seq: number, tag: number): string {
  // In two halves, since a number past 32 bits is many times slower to spell.
  const [high, low] = [Math.floor(tag / 36 ** 5) | 0, (tag % 36 ** 5) | 0];
  return `${pool}.${seq}.${high.toString(36)}${low.toString(36).padStart(5, "0")}`;
}

export function leaseId(task: string, fence: number): string {
  return `${task}.${fence}`;
}

const ID = /^([\w-]+)\.([1-9]\d{0,14})\.([1-9a-z][\da-z]{0,9})(?:\.([1-9]\d{0,14}))?$/;

/** Takes a task's id or a lease's apart. Any other text gives a key that matches no row. */
export function keyOf(id: string): RowKey & { readonly fence: number } {
  const [, pool = "", seq = "0", tag = "0", fence = "0"] = ID.exec(id) ?? [];
  return { pool, seq: Number(seq), tag: Number.parseInt(tag, 36), fence: Number(fence) };
}

/** The columns of a TaskRow, but for the result. One JSON array crosses from SQLite far faster than ten values. */
export const TASK_FIELDS =
  "json_array(seq, tag, state, rank, name, priority, key, attempts, created_ms, started_ms, json(failure), group_name) AS fields";

export interface TaskRow {
  readonly fields: string;
  readonly result?: Encoded | null;
}

type Fields = [
  number,
  number,
  State,
  number,
  string,
  number,
  string | null,
  number,
  number,
  number | null,
  Failure | null,
  string | null,
];

/** The driver stores empty bytes as NULL. */
export function dataOf(column: Encoded | null): Encoded {
  return column ?? new Uint8Array();
}

export function taskOf(
  pool: string,
  { fields, result }: TaskRow,
): StoredTask & { seq: number; rank: number } {
  const [seq, tag, state, rank, name, priority, key, attempts, createdAtMs, startedAtMs, failure, group] =
    JSON.parse(fields) as Fields;
  return {
    seq,
    rank,
    id: taskId(pool, seq, tag),
    pool,
    name,
    state,
    priority,
    key: key ?? undefined,
    group: group ?? undefined,
    attempts,
    result: state === "succeeded" && result !== undefined ? dataOf(result) : undefined,
    failure: failure ?? undefined,
    createdAtMs,
    dueAtMs: state === "delayed" ? rank : undefined,
    startedAtMs: startedAtMs ?? undefined,
    endedAtMs: isEnd(state) ? rank : undefined,
  };
}
