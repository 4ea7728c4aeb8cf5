import { randomUUID } from "node:crypto";
import { Worker } from "node:worker_threads";
import { messageOf } from "../../../../lib/errors.ts";
import { loadOperatingSystem } from "../../../../lib/os/load.ts";
import type { OperatingSystem } from "../../../../lib/os/os.ts";
import { Subprocesses } from "../../../../lib/os/subprocesses.ts";
import { failure, failureFrom, type Reporter } from "../runner.ts";
import type { Thread, ThreadEvents } from "../thread-pool.ts";
import { type FromThread, movable, type ThreadSetup, type ToThread } from "./protocol.ts";

const SHARED_BYTES = 1024 * 1024;

/** Returns what starts a worker thread for a JavaScript module's tasks. `entry` is the bundle that a thread runs. */
export function workerThreads(entry: string, module: string, pool: string): (events: ThreadEvents) => Thread {
  const shared = new SharedArrayBuffer(SHARED_BYTES);
  const subprocesses = new Subprocesses();
  let os: Promise<OperatingSystem> | undefined;

  return (events) => {
    const mark = randomUUID();
    const worker = new Worker(entry, { workerData: { module, pool, shared, mark } satisfies ThreadSetup });
    /** Its living children. Undefined until it has started one. */
    let children: readonly number[] | undefined;
    /** That of the task that it holds. */
    let reporter: Reporter | undefined;
    let thrown: { error: unknown } | undefined;

    worker.on("message", (message: FromThread) => {
      if (message.kind === "progress") reporter?.progress(message.fraction, message.message);
      else if (message.kind === "children") children = message.pids;
      else if (message.kind === "save") {
        const answer = (error?: string): void =>
          worker.postMessage({ kind: "saved", number: message.number, error } satisfies ToThread);
        reporter?.save(message.value).then(
          () => answer(),
          (error) => answer(messageOf(error)),
        );
      } else if (message.kind === "ready") events.ready();
      else if (message.kind === "ended") {
        reporter = undefined;
        events.finished(message.result);
      }
    });
    worker.on("error", (error) => {
      thrown = { error };
    });
    worker.on("exit", (code) => {
      const exited = `its thread exited with code ${code}`;
      events.died({
        startError: thrown?.error ?? exited,
        idleError: thrown?.error,
        async cleanUp() {
          // Nothing else would ever reap its children.
          if (children) await subprocesses.end({ mark, pids: children });
          for (const pid of children ?? []) {
            os ??= loadOperatingSystem();
            (await os).reap(pid);
          }
          return thrown ? failureFrom(thrown.error) : failure(exited);
        },
      });
    });

    return {
      run(input, ofTask) {
        reporter = ofTask;
        const { data, transfer } = movable(input.payload);
        worker.postMessage({ kind: "task", input: { ...input, payload: data } } satisfies ToThread, transfer);
      },
      end() {
        void worker.terminate();
        // A thread that waits in execSync cannot be terminated until its child has ended.
        if (children) void subprocesses.end({ mark, pids: [] });
      },
    };
  };
}
