/** The variable in which the supervisor gives Heartwood's own worker its WorkerLaunch, as JSON. */
export const WORKER_LAUNCH_VARIABLE = "HEARTWOOD_WORKER";

/**
 * What a pool's worker process runs. A command is ready to spawn: a shell string is already wrapped.
 * `python` is the interpreter, for a module that is written in Python.
 */
export interface WorkerLaunch {
  readonly pool: string;
  readonly type: "prefork" | "thread" | "async";
  readonly source:
    | { readonly module: string; readonly python?: string }
    | { readonly exec: readonly string[] };
}
