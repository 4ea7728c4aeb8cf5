import type { SpendOptions } from "../spend/report.ts";

/** The second argument of a task module's functions. */
export interface TaskContext {
  /** The task's id, the same in every attempt: use it to make the task's effects idempotent. */
  readonly id: string;
  readonly name: string;
  readonly pool: string;
  /** The group that it was submitted with, if any. */
  readonly group: string | undefined;
  /** From 1. An attempt that cost nothing, such as one that was told to wait, is repeated with the same number. */
  readonly attempt: number;
  /** Fires when the task times out or is cancelled. In a thread pool the thread is terminated instead. */
  readonly signal: AbortSignal;
  /** In a thread pool, 1 MiB that all the threads share for as long as their process lives. */
  readonly shared: SharedArrayBuffer | undefined;
  /** Reports how far the task has come, from 0 to 1. It is cheap: only the latest report is sent. */
  progress(fraction: number, message?: string): void;
  /** What an earlier attempt last saved. Undefined if none has. */
  readonly saved: unknown;
  /**
   * Stores a checkpoint for the next attempt, and resolves once it is on disk. It rejects if this attempt no longer
   * counts. The value is bytes or anything that JSON can hold, of at most 4 MiB.
   */
  save(value: unknown): Promise<void>;
  /**
   * Counts an amount toward the pool's spending limits, and resolves once it is on disk. The attempt does not end before
   * that, even if the task does not wait. A bad argument is thrown at once.
   */
  spend(meter: string, amount: number, options?: SpendOptions): Promise<void>;
}

/**
 * What a task module exports. Bytes arrive as a Buffer, and may be returned as one; all else is JSON.
 * Throwing fails the attempt, and an error whose `permanent` property is true is not retried. An error with a
 * `retryAfter` duration, or with a `status` of 429, 503 or 529, delays the task and costs it no attempt.
 */
export type TaskFunction<Payload = unknown, Result = unknown> = (
  payload: Payload,
  context: TaskContext,
) => Result | Promise<Result>;
