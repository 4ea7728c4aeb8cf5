/** The second argument of a task module's functions. */
export interface TaskContext {
  /** The task's id, the same in every attempt: use it to make the task's effects idempotent. */
  readonly id: string;
  readonly name: string;
  readonly pool: string;
  /** From 1. An attempt that a shutdown cut short is repeated with the same number. */
  readonly attempt: number;
  /** Fires when the task times out or is cancelled. In a thread pool the thread is terminated instead. */
  readonly signal: AbortSignal;
  /** In a thread pool, 1 MiB that all the threads share for as long as their process lives. */
  readonly shared: SharedArrayBuffer | undefined;
  /** Reports how far the task has come, from 0 to 1. It is cheap: only the latest report is sent. */
  progress(fraction: number, message?: string): void;
}

/**
 * What a task module exports. Bytes arrive as a Buffer, and may be returned as one; all else is JSON.
 * Throwing fails the attempt, and an error whose `permanent` property is true is not retried.
 */
export type TaskFunction<Payload = unknown, Result = unknown> = (
  payload: Payload,
  context: TaskContext,
) => Result | Promise<Result>;
