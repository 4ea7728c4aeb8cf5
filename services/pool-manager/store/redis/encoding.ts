// How tasks, leases and outcomes cross to the scripts and back.
import type { Encoded } from "../../../../lib/tasks/data.ts";
import type { Failure } from "../../core/attempts.ts";
import { isEnd, type OpenLease, type Settlement, type State, type StoredTask, stateAfter } from "../store.ts";

const ID = /^([\w-]+)\.(\d{12}-[\da-f]{12})(?:\.([1-9]\d{0,14}))?$/;

/** A task's id followed by TASK_FIELDS. All are null if there is no such task. */
export type TaskFields = readonly [id: string, ...fields: (string | null)[]];

/** A task's id followed by LEASE_FIELDS. */
export type LeaseFields = readonly [id: string, ...fields: (string | null)[]];

export type Packed = [form: string, data: string] | [null, null];

/** Whether this id of a task or a lease has the form that those in Redis have. */
export function isRedisId(id: string): boolean {
  return ID.test(id);
}

/** Takes a lease's id apart. Any other text gives a key that matches no task. */
export function leaseKey(lease: string): { pool: string; id: string; fence: string } {
  const [, pool = "", id = "none", fence = ""] = ID.exec(lease) ?? [];
  return { pool, id, fence };
}

/** The same for a task's id. */
export function taskKey(task: string): { pool: string; id: string } {
  const { pool, id, fence } = leaseKey(task);
  return { pool, id: fence === "" ? id : "none" };
}

/** A script takes only JSON, so bytes become a string of base64. */
export function pack(value: Encoded): { form: string; data: string } {
  if (typeof value === "string") return { form: "json", data: value };
  const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return { form: "base64", data: `"${bytes.toString("base64")}"` };
}

export function unpack([form, data]: Packed): Encoded | undefined {
  if (form === null) return undefined;
  return form === "json" ? data : new Uint8Array(Buffer.from(data.slice(1, -1), "base64"));
}

export function packSettlement({ lease, disposition }: Settlement) {
  const { id, fence } = leaseKey(lease);
  const state = stateAfter(disposition);
  if (disposition.kind === "succeeded") return { id, fence, state, ...pack(disposition.result) };
  const failure = "failure" in disposition ? JSON.stringify(disposition.failure) : undefined;
  return { id, fence, state, free: disposition.kind === "requeue", ...disposition, failure };
}

export function leaseOf(pool: string, fields: LeaseFields): OpenLease {
  const [id, fence, attempts, isolation, suspected, postponedAt, worker, startedAt] = fields;
  return {
    id: `${pool}.${id}.${fence}`,
    taskId: `${pool}.${id}`,
    attempt: Number(attempts),
    isolation: Number(isolation),
    suspected: suspected === "1",
    postponedAtMs: postponedAt ? Number(postponedAt) : undefined,
    pool,
    worker: worker ?? "",
    startedAtMs: Number(startedAt),
  };
}

export function taskOf(pool: string, fields: TaskFields, result?: Encoded): StoredTask {
  const [id, name, state, priority, key, attempts, failure, created, due, started, ended, group] = fields;
  return {
    id: `${pool}.${id}`,
    pool,
    name: name ?? "",
    state: state as State,
    priority: Number(priority),
    key: key ?? undefined,
    group: group ?? undefined,
    attempts: Number(attempts),
    result,
    failure: failure ? (JSON.parse(failure) as Failure) : undefined,
    createdAtMs: Number(created),
    dueAtMs: state === "delayed" ? Number(due) : undefined,
    startedAtMs: started ? Number(started) : undefined,
    endedAtMs: isEnd(state as State) ? Number(ended) : undefined,
  };
}
