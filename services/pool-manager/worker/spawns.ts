// Learns which subprocesses a task starts. Node.js's own hook, a diagnostics channel, comes too late to add to a
// child's environment and misses the synchronous calls, so the public functions of child_process are wrapped.
import { ChildProcess } from "node:child_process";
import { createRequire, syncBuiltinESMExports } from "node:module";
import { promisify } from "node:util";
import { MARK_VARIABLE } from "../../../lib/os/subprocesses.ts";

const FUNCTIONS = ["spawn", "spawnSync", "exec", "execSync", "execFile", "execFileSync", "fork"] as const;

type Spawner = ((...args: unknown[]) => unknown) & { [promisify.custom]?: Spawner };

export interface SpawnWatcher {
  /** Called before each spawn. It returns the mark for the child. */
  before(): string;
  /** Called straight after, unless the spawn was synchronous or failed. */
  after(child: ChildProcess, pid: number): void;
}

/** Each of the functions takes a command, and then any of an array, options and a callback, in that order. */
function withMark([command, ...rest]: unknown[], mark: string): unknown[] {
  const given = rest.filter((each) => each !== undefined && each !== null);
  const options = given.find((each) => typeof each === "object" && !Array.isArray(each)) as
    | { env?: object }
    | undefined;
  const marked = { ...options, env: { ...(options?.env ?? process.env), [MARK_VARIABLE]: mark } };
  const others = given.filter((each) => each !== options);
  const callbacks = others.filter((each) => typeof each === "function");
  return [command, ...others.filter((each) => typeof each !== "function"), marked, ...callbacks];
}

/** Watches every spawn that this thread makes from now on. */
export function watchSpawns(watcher: SpawnWatcher): void {
  const wrap = (original: Spawner): Spawner => {
    const wrapped: Spawner = (...args) => {
      const result = original(...withMark(args, watcher.before()));
      const child = result instanceof Promise && "child" in result ? result.child : result;
      if (child instanceof ChildProcess && child.pid !== undefined) watcher.after(child, child.pid);
      return result;
    };
    const promising = original[promisify.custom];
    if (promising && promising !== original) wrapped[promisify.custom] = wrap(promising);
    return wrapped;
  };
  // An import may be a stand-in of the bundle's, and it is the tasks' own module that has to change.
  const functions = createRequire(import.meta.url)("node:child_process") as Record<
    (typeof FUNCTIONS)[number],
    Spawner
  >;
  for (const name of FUNCTIONS) functions[name] = wrap(functions[name]);
  syncBuiltinESMExports();
}
