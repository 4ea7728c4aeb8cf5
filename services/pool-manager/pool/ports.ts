import type { Encoded } from "../../../lib/tasks/data.ts";
import type { Disposition, Ending } from "../core/attempts.ts";
import type { Worker } from "../core/leases.ts";
import type { PoolRecords } from "../store/records.ts";
import type { Lease, TaskStore } from "../store/store.ts";
import type { Outbox } from "./outbox.ts";

/** An outside worker's id begins with this, which no incarnation does. */
export const OUTSIDE = "outside:";

export function workerWithId(id: string): Worker {
  return { id, spawned: !id.startsWith(OUTSIDE) };
}

export interface Progress {
  readonly fraction: number;
  readonly message: string;
}

/** One message from a worker. */
export interface WorkerReport {
  readonly outcomes: readonly { readonly lease: string; readonly ending: Ending }[];
  readonly progress: readonly (Progress & { readonly lease: string })[];
  readonly checkpoints: readonly ({ readonly lease: string } & (
    | { readonly value: Encoded }
    | { readonly refusal: string }
  ))[];
  readonly capacity: number | undefined;
  readonly ahead: number | undefined;
}

/** A worker's open stream. */
export interface WorkerStream {
  readonly worker: Worker;
  readonly outbox: Outbox;
  /** The most tasks that it has offered to hold. */
  offered: number;
  /** How many leases it has asked for ahead. */
  ahead: number;
  /** The priority of the last lease that it was sent ahead, until those are recalled. */
  aheadPriority: number | undefined;
}

/** One attempt, after its outcome was stored. */
export interface Recorded {
  readonly taskId: string;
  readonly ending: Ending;
  readonly disposition: Disposition;
  readonly ranMs: number;
}

/** What a pool tells the rest of the service. */
export interface PoolEvents {
  /** Its wanted workers, or whether it is drained, may have changed. */
  changed(): void;
  leased(pool: string, leases: readonly Lease[]): void;
  recorded(pool: string, attempt: Recorded): void;
  progressed(taskId: string): void;
  startFailed(pool: string, reason: string): void;
}

export interface PoolContext {
  readonly store: TaskStore;
  readonly records: Pick<PoolRecords, "get" | "update" | "save">;
  readonly events: PoolEvents;
  /** Whether a partition may lie between us and the supervisor's workers. */
  readonly isCutOff: () => boolean;
}
