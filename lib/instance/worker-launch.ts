/** The variable in which the supervisor gives Heartwood's own worker its WorkerLaunch, as JSON. */
export const WORKER_LAUNCH_VARIABLE = "HEARTWOOD_WORKER";

/** What a pool's worker process runs. A command is ready to spawn: a shell string is already wrapped. */
export interface WorkerLaunch {
  readonly pool: string;
  readonly type: "prefork" | "thread" | "async";
  readonly source: { readonly module: string } | { readonly exec: readonly string[] };
}

/** The pool that a child works for, if its path is a worker's. */
export function poolOfWorker(path: string): string | undefined {
  return /^pools\/([^/]+)\/worker\.\d+$/.exec(path)?.[1];
}
