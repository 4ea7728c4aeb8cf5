export const WORKER_PROCESSES = 2;

/** One queue with its workers, ready for tasks that return their input. */
export interface Contender {
  /** Resolves once the batch is acknowledged. */
  submit(payloads: readonly unknown[]): Promise<void>;
  /** Submits tasks from a new process, which waits for them and prints their results. */
  readonly runFromCommand?: (payloads: readonly unknown[]) => Promise<void>;
  /** How many results are stored. */
  finished(): Promise<number>;
  /** Submits one task, and returns its result. */
  run(payload: unknown): Promise<unknown>;
  /** The queue's and the workers' processes. */
  pids(): Promise<number[]>;
  stop(): Promise<void>;
}

/** Starts a contender in an empty folder, with this many tasks at once in each worker process. */
export type StartContender = (folder: string, atOnce: number) => Promise<Contender>;
