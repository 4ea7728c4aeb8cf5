import { randomInt } from "node:crypto";
import type { Database } from "../../../../lib/storage/database.ts";
import { type Encoded, sizeOf } from "../../../../lib/tasks/data.ts";
import { batchLength } from "../../../../lib/tasks/limits.ts";
import { workDigest } from "../digest.ts";
import {
  isEnd,
  keyReused,
  type NewTask,
  queueFull,
  REQUEST_MEMORY_MS,
  requestIdReused,
  type Settlement,
  type State,
  type SubmitOptions,
  stateAfter,
} from "../store.ts";
import type { TaskCounts } from "./counts.ts";
import { type Groups, partOf } from "./groups.ts";
import { dataOf, GROUPED_RANK, ISOLATED_RANK, keyOf, ROWS_AT_ONCE, SHORT_TEXT, taskId } from "./schema.ts";

const REQUESTS_AT_ONCE = 100;
const PRUNED = ["succeeded", "cancelled"] as const;

/** What a change of state needs to know of a task. */
interface Row {
  readonly seq: number;
  readonly state: State;
  readonly isolation: number;
  readonly priority: number;
  readonly fence: number;
  readonly groupName: string | null;
}

const ROW = "seq, state, alone AS isolation, priority, fence, group_name AS groupName";

function queueRank(priority: number, isolation: number, group: string | null): number {
  return isolation > 0 ? ISOLATED_RANK : (group === null ? 0 : GROUPED_RANK) - priority;
}

interface Keyed {
  readonly id: string;
  readonly name: string;
  readonly payload: Encoded;
}

interface Fresh {
  readonly task: NewTask;
  readonly seq: number;
  readonly tag: number;
}

const isShortText = (payload: Encoded): boolean =>
  typeof payload === "string" && payload.length <= SHORT_TEXT;

/** Splits tasks into runs that differ only in short text payloads. One statement stores a whole run. */
function runsOf(fresh: readonly Fresh[]): [Fresh, ...Fresh[]][] {
  const runs: [Fresh, ...Fresh[]][] = [];
  const isAlike = (a: NewTask, b: NewTask): boolean =>
    a.name === b.name &&
    a.priority === b.priority &&
    a.delayMs === b.delayMs &&
    a.key === b.key &&
    a.group === b.group &&
    isShortText(a.payload) &&
    isShortText(b.payload);
  for (const each of fresh) {
    const run = runs.at(-1);
    if (run && isAlike(run[0].task, each.task)) run.push(each);
    else runs.push([each]);
  }
  return runs;
}

function prepare(database: Database) {
  const leased = "WHERE seq = ? AND tag = ? AND fence = ? AND state = 'running'";
  // A bare parameter that the planner looks at makes SQLite compile the query again at each call; "+?" does not.
  const inLine = "FROM tasks INDEXED BY tasks_in_line WHERE pool = +? AND state = +? AND rank <= +?";
  return {
    request: database.prepare<{ ids: string; digest: string | null }>(
      "SELECT task_ids AS ids, digest FROM requests WHERE pool = ? AND id = ?",
    ),
    addRequest: database.prepare(
      "INSERT INTO requests (pool, id, created_ms, task_ids, digest) VALUES (?, ?, ?, ?, ?)",
    ),
    pruneRequests: database.prepare(
      "DELETE FROM requests WHERE seq < (SELECT min(seq) FROM requests) + ? AND created_ms <= ?",
    ),
    withKey: database.prepare<{ seq: number; tag: number; name: string; payload: Encoded | null }>(
      "SELECT seq, tag, name, payload FROM tasks JOIN payloads USING (seq) WHERE pool = ? AND key = ?",
    ),
    lastSeq: database.prepare<{ seq: number | null }>("SELECT max(seq) AS seq FROM tasks"),
    // A failure rolls the whole transaction back, so OR FAIL spares SQLite a journal for each statement.
    add: database.prepare(
      `INSERT OR FAIL INTO tasks (seq, tag, pool, state, rank, name, priority, key, group_name, payload_bytes, created_ms)
       SELECT seq, tags.value, ?, ?, ?, ?, ?, ?, ?, ifnull(octet_length(payload), 0), ?
       FROM json_each(?) AS tags CROSS JOIN payloads ON seq = ? + tags.key`,
    ),
    addPayload: database.prepare("INSERT INTO payloads VALUES (?, ?)"),
    addPayloads: database.prepare("INSERT OR FAIL INTO payloads SELECT ? + key, value FROM json_each(?)"),
    // Most tasks have no group, checkpoint or postponement to tidy up, and one statement ends them.
    succeedPlainly: database.prepare(
      `UPDATE tasks SET state = 'succeeded', rank = ?, failure = NULL, result = ?, worker = NULL ${leased}
       AND group_name IS NULL AND checkpoint_bytes IS NULL AND postponed_ms IS NULL`,
    ),
    setResult: database.prepare(
      "UPDATE tasks SET result = ?, failure = NULL, checkpoint_bytes = NULL WHERE seq = ?",
    ),
    setFailure: database.prepare("UPDATE tasks SET failure = ? WHERE seq = ?"),
    setPostponed: database.prepare("UPDATE tasks SET postponed_ms = ? WHERE seq = ?"),
    refund: database.prepare("UPDATE tasks SET attempts = attempts - ?, suspected = ? WHERE seq = ?"),
    revive: database.prepare("UPDATE tasks SET attempts = 0, suspected = 0 WHERE seq = ?"),
    move: database.prepare("UPDATE tasks SET state = ?, rank = ?, alone = ?, worker = NULL WHERE seq = ?"),
    leased: database.prepare<Row>(`SELECT ${ROW} FROM tasks ${leased}`),
    find: database.prepare<Row>(`SELECT ${ROW} FROM tasks WHERE seq = ? AND tag = ? AND pool = ?`),
    upTo: database.prepare<Row & { bytes: number }>(
      `SELECT ${ROW}, payload_bytes + ifnull(octet_length(result), 0) + ifnull(checkpoint_bytes, 0) AS bytes
       ${inLine} ORDER BY rank, seq LIMIT ${ROWS_AT_ONCE}`,
    ),
    setCheckpoint: database.prepare("REPLACE INTO checkpoints VALUES (?, ?)"),
    setCheckpointBytes: database.prepare("UPDATE tasks SET checkpoint_bytes = ? WHERE seq = ?"),
    removeCheckpoint: database.prepare("DELETE FROM checkpoints WHERE seq = ?"),
    place: database.prepare<{ url: string }>("SELECT url FROM places WHERE pool = ?"),
    setPlace: database.prepare("REPLACE INTO places VALUES (?, ?)"),
    setRecord: database.prepare("REPLACE INTO records VALUES (?, ?)"),
    removeRecord: database.prepare("DELETE FROM records WHERE pool = ?"),
    remove: database.prepare("DELETE FROM tasks WHERE seq = ?"),
    removePayload: database.prepare("DELETE FROM payloads WHERE seq = ?"),
  };
}

/** The changes of state. Each runs inside a transaction, and keeps the counts in step. */
export class Writes {
  readonly #sql: ReturnType<typeof prepare>;
  readonly #counts: TaskCounts;
  readonly #groups: Groups;

  constructor(database: Database, counts: TaskCounts, groups: Groups) {
    this.#groups = groups;
    this.#sql = prepare(database);
    this.#counts = counts;
  }

  add(
    pool: string,
    tasks: readonly NewTask[],
    { maxQueued, requestId, requestDigest }: SubmitOptions,
    nowMs: number,
  ): string[] {
    const earlier = requestId && this.#sql.request.get(pool, requestId);
    if (earlier) {
      const ids = earlier.ids.split(" ");
      if (ids.length === tasks.length && (earlier.digest === null || earlier.digest === requestDigest))
        return ids;
      throw requestIdReused();
    }
    const byKey = new Map<string, Keyed>();
    const fresh: Fresh[] = [];
    let seq = this.#sql.lastSeq.get()?.seq ?? 0;
    const ids = tasks.map((task) => {
      const kept =
        task.key === undefined ? undefined : (byKey.get(task.key) ?? this.#withKey(pool, task.key));
      if (kept && workDigest(kept) !== workDigest(task)) throw keyReused(pool, task.key);
      if (kept) return kept.id;
      const tag = randomInt(36 ** 9, 2 ** 48);
      const id = taskId(pool, ++seq, tag);
      fresh.push({ task, seq, tag });
      if (task.key !== undefined) byKey.set(task.key, { ...task, id });
      return id;
    });
    this.#needRoom(pool, fresh.length, maxQueued);
    for (const run of runsOf(fresh)) {
      const [{ task, seq: first }] = run;
      const { name, payload, priority, key = null, group = null, delayMs } = task;
      const state = delayMs > 0 ? "delayed" : "queued";
      const rank = delayMs > 0 ? Math.ceil(nowMs + delayMs) : queueRank(priority, 0, group);
      if (run.length === 1) this.#sql.addPayload.run(first, payload);
      else this.#sql.addPayloads.run(first, JSON.stringify(run.map((each) => each.task.payload)));
      const tags = JSON.stringify(run.map(({ tag }) => tag));
      this.#sql.add.run(pool, state, rank, name, priority, key, group, nowMs, tags, first);
      this.#counts.add(pool, state, false, run.length);
      if (group !== null && state === "queued")
        this.#groups.move(pool, group, undefined, "queued", run.length);
    }
    for (const { task, seq } of fresh) if (task.checkpoint !== undefined) this.#save(seq, task.checkpoint);
    if (requestId) this.#sql.addRequest.run(pool, requestId, nowMs, ids.join(" "), requestDigest ?? null);
    return ids;
  }

  settle({ lease, disposition }: Settlement, nowMs: number): boolean {
    const { pool, seq, tag, fence } = keyOf(lease);
    if (
      disposition.kind === "succeeded" &&
      this.#sql.succeedPlainly.run(nowMs, disposition.result, seq, tag, fence).changes
    ) {
      this.#counts.add(pool, "running", false, -1);
      this.#counts.add(pool, "succeeded", false, 1);
      return true;
    }
    const row = this.#sql.leased.get(seq, tag, fence);
    if (!row) return false;
    if ("failure" in disposition && disposition.failure)
      this.#sql.setFailure.run(JSON.stringify(disposition.failure), seq);
    if (disposition.kind === "succeeded") {
      this.#sql.setResult.run(disposition.result, seq);
      this.#sql.removeCheckpoint.run(seq);
    }
    if (disposition.kind === "succeeded" || disposition.kind === "dead") {
      this.#move(pool, row, disposition.kind, 0, nowMs);
      return true;
    }
    const retry = disposition.kind === "retry" ? disposition : undefined;
    this.#sql.refund.run(Number(retry?.free ?? true), Number(disposition.suspected), seq);
    if (retry) this.#sql.setPostponed.run(retry.postponedAtMs ?? null, seq);
    this.#move(pool, row, stateAfter(disposition), disposition.isolation, nowMs + (retry?.delayMs ?? 0));
    return true;
  }

  save(lease: string, checkpoint: Encoded): boolean {
    const { seq, tag, fence } = keyOf(lease);
    if (!this.#sql.leased.get(seq, tag, fence)) return false;
    this.#save(seq, checkpoint);
    return true;
  }

  cancel(id: string, nowMs: number): State | undefined {
    const { pool, row } = this.#find(id);
    if (row && !isEnd(row.state)) this.#move(pool, row, "cancelled", 0, nowMs);
    return row?.state;
  }

  retry(id: string, maxQueued: number): State | undefined {
    const { pool, seq, row } = this.#find(id);
    if (row?.state === "dead" || row?.state === "cancelled") {
      if (row.state === "cancelled") this.#needRoom(pool, 1, maxQueued);
      this.#sql.revive.run(seq);
      this.#move(pool, row, "queued", 0, 0);
    }
    return row?.state;
  }

  discard(id: string): State | undefined {
    const { pool, seq, row } = this.#find(id);
    if (row?.state === "dead") this.#remove(pool, seq, "dead");
    return row?.state;
  }

  /** Queues some of the delayed tasks that are due. */
  promote(pool: string, nowMs: number): void {
    for (const row of this.#sql.upTo.all(pool, "delayed", nowMs))
      this.#move(pool, row, "queued", row.isolation, 0);
  }

  prune(pool: string, retentionMs: number, nowMs: number): boolean {
    let more =
      Number(this.#sql.pruneRequests.run(REQUESTS_AT_ONCE, nowMs - REQUEST_MEMORY_MS).changes) ===
      REQUESTS_AT_ONCE;
    for (const state of PRUNED) {
      const rows = this.#sql.upTo.all(pool, state, nowMs - retentionMs);
      const length = batchLength(rows, ({ bytes }) => bytes, ROWS_AT_ONCE);
      more ||= length < rows.length || length === ROWS_AT_ONCE;
      for (const { seq } of rows.slice(0, length)) this.#remove(pool, seq, state);
    }
    return more;
  }

  swapPlace(pool: string, url: string): string {
    const before = this.#sql.place.get(pool)?.url ?? "";
    if (before !== url) this.#sql.setPlace.run(pool, url);
    return before;
  }

  setRecord(pool: string, record: string | undefined): void {
    if (record === undefined) this.#sql.removeRecord.run(pool);
    else this.#sql.setRecord.run(pool, record);
  }

  /** `atMs` is when a delayed task is due, or when one ended. */
  #move(pool: string, row: Row, state: State, isolation: number, atMs: number): void {
    const { seq, priority, fence, groupName } = row;
    this.#sql.move.run(
      state,
      state === "queued" ? queueRank(priority, isolation, groupName) : atMs,
      isolation,
      seq,
    );
    if (isEnd(state)) this.#sql.setPostponed.run(null, seq);
    this.#counts.add(pool, row.state, row.isolation > 0, -1);
    this.#counts.add(pool, state, isolation > 0, 1);
    if (groupName !== null)
      this.#groups.move(
        pool,
        groupName,
        partOf(row.state, row.isolation, fence > 0),
        partOf(state, isolation, fence > 0),
      );
  }

  #save(seq: number, checkpoint: Encoded): void {
    this.#sql.setCheckpoint.run(seq, checkpoint);
    this.#sql.setCheckpointBytes.run(sizeOf(checkpoint), seq);
  }

  #remove(pool: string, seq: number, state: State): void {
    this.#sql.remove.run(seq);
    this.#sql.removePayload.run(seq);
    if (state !== "succeeded") this.#sql.removeCheckpoint.run(seq);
    this.#counts.add(pool, state, false, -1);
  }

  #find(id: string) {
    const { pool, seq, tag, fence } = keyOf(id);
    return { pool, seq, row: fence === 0 ? this.#sql.find.get(seq, tag, pool) : undefined };
  }

  #withKey(pool: string, key: string): Keyed | undefined {
    const row = this.#sql.withKey.get(pool, key);
    return row && { id: taskId(pool, row.seq, row.tag), name: row.name, payload: dataOf(row.payload) };
  }

  #needRoom(pool: string, count: number, maxQueued: number): void {
    const { queued, delayed, dead } = this.#counts.of(pool);
    if (count > 0 && queued + delayed + dead + count > maxQueued)
      throw queueFull(pool, queued + delayed, dead, count, maxQueued);
  }
}
