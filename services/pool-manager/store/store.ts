import type { Encoded } from "../../../lib/tasks/data.ts";
import type { Disposition, Failure } from "../core/attempts.ts";
import type { LeasedAttempt } from "../core/leases.ts";
import type { Rate } from "../core/settings.ts";

export const STATES = ["queued", "delayed", "running", "succeeded", "dead", "cancelled"] as const;

export type State = (typeof STATES)[number];

/** Of the queued tasks, some are `isolated`, and others are `blocked` because their group has no room for them. */
export const COUNTED = [...STATES, "isolated", "blocked"] as const;
export type Counts = Record<(typeof COUNTED)[number], number>;
/** How long a store remembers a submit's request id. */
export const REQUEST_MEMORY_MS = 3_600_000;

export interface NewTask {
  readonly name: string;
  readonly payload: Encoded;
  readonly priority: number;
  readonly key: string | undefined;
  readonly delayMs: number;
  readonly group?: string;
  /** A task that is moved from another pool brings its checkpoint. */
  readonly checkpoint?: Encoded;
}

/** Times are wall-clock milliseconds, since they outlive the process. */
export interface StoredTask {
  readonly id: string;
  readonly pool: string;
  readonly name: string;
  readonly state: State;
  readonly priority: number;
  readonly key: string | undefined;
  readonly group: string | undefined;
  readonly attempts: number;
  readonly result: Encoded | undefined;
  readonly failure: Failure | undefined;
  readonly createdAtMs: number;
  readonly dueAtMs: number | undefined;
  readonly startedAtMs: number | undefined;
  readonly endedAtMs: number | undefined;
}

export interface Lease extends LeasedAttempt {
  readonly name: string;
  readonly payload: Encoded;
  readonly priority: number;
  readonly group: string | undefined;
  readonly checkpoint: Encoded | undefined;
  /** How long ago the task was submitted. */
  readonly ageMs: number;
}

export interface OpenLease extends LeasedAttempt {
  readonly pool: string;
  readonly worker: string;
  /** When it was granted, by the wall clock. */
  readonly startedAtMs: number;
}

export interface SubmitOptions {
  readonly maxQueued: number;
  readonly requestId?: string;
  /** Stands for the request's tasks. A repeat of the request id with another digest is refused. */
  readonly requestDigest?: string;
  /** Whether a Redis that may lose tasks is good enough. */
  readonly allowVolatile?: boolean;
  /** Whether the caller will wait for the outcomes too, so that the submit may share their sync. */
  readonly callerWaits?: boolean;
}

export interface Claim {
  readonly worker: string;
  readonly count: number;
  /** Whether to take isolated tasks, as many as their isolation lets share a process, or the others. */
  readonly isolated: boolean;
  /** No more are leased than this allows, and those that are count against it. */
  readonly rate?: Rate;
  /**
   * For a breaker's trial: take the one task, isolated or not, that is this far back in the queue, from 0 to 1. If its group runs in
   * order, that group's first is taken. If its group has no room, the next task is taken as usual.
   */
  readonly position?: number;
}

/** What a rate leaves for now. */
export interface Allowance {
  readonly room: number;
  /** How long it is until the oldest start stops counting. */
  readonly waitMs: number;
}

export interface Settlement {
  readonly lease: string;
  readonly disposition: Disposition;
}

export interface PageQuery {
  readonly state: State | undefined;
  readonly size: number;
  /** Empty for the first page. */
  readonly token: string;
}

export interface StoreListener {
  /** Tasks may have joined the pool's queue. */
  queued?(pool: string): void;
  /** The task has ended, durably. */
  ended?(id: string): void;
  /** A lease of this host's no longer counts: another host cancelled its task, or took this one for dead. */
  voided?(lease: string): void;
  /** Any of the pool's tasks may have changed untold. */
  missed?(pool: string): void;
  /** One other host has stopped renewing these leases. This is told again and again until they are settled. */
  orphaned?(pool: string, leases: readonly OpenLease[]): void;
  /** Asks which tasks may still be running here after an abort, so that no other host starts them. */
  stopping?(pool: string): readonly string[];
}

export type Refusal =
  | "QUEUE_FULL"
  | "QUEUE_VOLATILE"
  | "DISK_FULL"
  | "KEY_REUSED"
  | "REQUEST_ID_REUSED"
  | "BAD_PAGE_TOKEN"
  | "QUEUE_UNREACHABLE"
  | "STORE_FAILED";

/** The operation changed nothing, unless its message says that this is not known. */
export class StoreError extends Error {
  readonly reason: Refusal;

  constructor(reason: Refusal, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** Dead tasks count toward the limit, since nothing else bounds them. */
export function queueFull(
  pool: string,
  waiting: number,
  dead: number,
  more: number,
  maxQueued: number,
): StoreError {
  const held = `${waiting} tasks waiting${dead > 0 ? ` and ${dead} dead` : ""}`;
  const remedy =
    dead > 0 ? `; retry the dead ones, or run \`heartwood task discard --pool ${pool} --all\`` : "";
  const message = `pool ${pool} has ${held}, and ${more} more would pass its max_queued of ${maxQueued}${remedy}`;
  return new StoreError("QUEUE_FULL", message);
}

/** It says nothing of the task that has the key, which the caller may have no right to read. */
export function keyReused(pool: string, key: string | undefined): StoreError {
  const message = `the key ${JSON.stringify(key)} belongs to a task of pool ${pool} with another name or payload; use another key`;
  return new StoreError("KEY_REUSED", message);
}

export function requestIdReused(): StoreError {
  return new StoreError("REQUEST_ID_REUSED", "request_id was already used for other tasks");
}

export function badPageToken(): StoreError {
  return new StoreError("BAD_PAGE_TOKEN", "page_token is not one that this call returned");
}

/** For `catch`, where a store that is out of reach is shown elsewhere. */
export function ignoreRefusal(error: unknown): undefined {
  if (!(error instanceof StoreError)) throw error;
}

/**
 * Where tasks are kept. Each operation is atomic, and what a promise or a read reports survives a power
 * cut, except for `claim`. A store moves delayed tasks to the queue by itself. contract.test.ts tests all this.
 */
export interface TaskStore {
  listen(listener: StoreListener): void;
  /** Returns an id for each task; every id begins with the pool's name and a dot. */
  add(pool: string, tasks: readonly NewTask[], terms: SubmitOptions): Promise<string[]>;
  /**
   * Leases the next tasks, and no more than one batch's bytes. Priority goes first. Then groups take turns, with the
   * tasks that have no group as one more, and each gives its tasks in order of arrival. It does not
   * wait for the disk: a lease survives a killed process, and after a power cut its task is just queued.
   */
  claim(pool: string, claim: Claim): Promise<Lease[]>;
  /** Applies each disposition whose lease is still its task's current one, and says which were. All are of one pool. */
  settle(settlements: readonly Settlement[]): Promise<boolean[]>;
  /** Stores a checkpoint if the lease is still its task's current one, and says whether it was. */
  save(lease: string, checkpoint: Encoded): Promise<boolean>;
  /** Sets how many tasks of one group may run at once, where 0 is no limit. With 1, a task that waits for a retry counts. */
  limitGroups(pool: string, maxPerGroup: number): Promise<void>;
  allowance(pool: string, rate: Rate): Promise<Allowance>;
  /** How many unfinished tasks were first told to try later at least this long ago. */
  countPostponed(pool: string, forMs: number): Promise<number>;
  /** Every lease of this host's that is not settled. */
  openLeases(pool: string): Promise<OpenLease[]>;
  /** Cancels a task unless it has ended. Returns the state that it was in, or undefined if it is unknown. */
  cancel(id: string): Promise<State | undefined>;
  /** Queues a dead or cancelled task with all its attempts. Returns the state that it was in, or undefined if it is unknown. */
  retry(id: string, maxQueued: number): Promise<State | undefined>;
  /** Forgets a task if it is dead. Returns the state that it was in, or undefined if it is unknown. */
  discard(id: string): Promise<State | undefined>;
  /** Reads the first of these tasks: at least one, and as many as make one batch. Unknown ones are undefined. */
  read(ids: readonly string[]): Promise<(StoredTask | undefined)[]>;
  payload(id: string): Promise<Encoded | undefined>;
  /** What was last saved for a task that has not succeeded. */
  checkpoint(id: string): Promise<Encoded | undefined>;
  /** A page of tasks without their results. The token is empty after the last. */
  list(pool: string, query: PageQuery): Promise<{ tasks: StoredTask[]; token: string }>;
  /** The dead tasks that died last, oldest first. */
  lastDead(pool: string, count: number): Promise<StoredTask[]>;
  counts(pool: string): Promise<Counts>;
  /** Every pool that has a task. */
  pools(): Promise<string[]>;
  /** Forgets some tasks that succeeded or were cancelled at least this long ago. True if there may be more. */
  prune(pool: string, retentionMs: number): Promise<boolean>;
  close(): Promise<void>;
}

export function isEnd(state: State): boolean {
  return state === "succeeded" || state === "dead" || state === "cancelled";
}

export function stateAfter({ kind }: Disposition): State {
  return kind === "requeue" ? "queued" : kind === "retry" ? "delayed" : kind;
}

/** The queued tasks that a claim could take, other than isolated ones. */
export function startable({ queued, isolated, blocked }: Counts): number {
  return Math.max(queued - isolated - blocked, 0);
}

/** Gives a lease back at no cost to its task. */
export function requeued({ id, suspected, isolation }: LeasedAttempt): Settlement {
  return { lease: id, disposition: { kind: "requeue", suspected, isolation } };
}
