import { type Task, TaskState, WaitTasksResponseSchema } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { type PoolClient, type RetryOptions, waitForTasks } from "../../../lib/tasks/client.ts";
import { fromData } from "../../../lib/tasks/data.ts";
import { CommandError, EXIT } from "../../exit.ts";
import type { ClientOptions } from "../../options.ts";
import { inert, printJson, write } from "../../output/terminal.ts";
import { withPoolClient } from "./client.ts";
import { jsonLine, progressText, stateName } from "./format.ts";
import { ProgressBar } from "./progress-bar.ts";
import { explainStalls } from "./stall.ts";

export interface ResultOptions extends ClientOptions {
  readonly raw?: boolean;
}

function reasonOf(task: Task): string {
  return task.state === TaskState.CANCELLED ? "it was cancelled" : (task.error?.message ?? "");
}

/** A task that did not succeed still has its line, so that each line matches its input. */
function outputOf(task: Task, raw: boolean): string | Uint8Array {
  if (task.state !== TaskState.SUCCEEDED) {
    const error = { task: task.id, state: stateName(task), message: reasonOf(task) };
    return raw ? "" : `${jsonLine(JSON.stringify({ error }))}\n`;
  }
  const result = fromData(task.result);
  if (raw && typeof result !== "string") return result;
  if (raw && typeof result === "string" && result.trimStart().startsWith('"'))
    return `${JSON.parse(result)}\n`;
  return `${jsonLine(result)}\n`;
}

/** Prints each task's result in the order of the ids, and fails if any task did not succeed. */
export async function printResults(
  client: PoolClient,
  ids: readonly string[],
  options: ResultOptions,
  retry: RetryOptions,
): Promise<void> {
  const bar = ProgressBar.start(ids.length);
  const onEnd = (task: Task): void => bar?.countEnd(task.state === TaskState.SUCCEEDED);
  const onProgress =
    bar && ids.length === 1
      ? (task: Task) => bar.report(task.progress?.fraction ?? 0, progressText(task))
      : undefined;
  const tell = (text: string): void => {
    bar?.erase();
    console.error(`heartwood: ${inert(text)}`);
  };
  const over = new AbortController();
  void explainStalls(client, ids, options, tell, over.signal);
  const tasks: Task[] = [];
  let failed = 0;
  try {
    for await (const task of waitForTasks(client, ids, { ...retry, onEnd, onProgress })) {
      if (process.stdout.isTTY) bar?.erase();
      if (options.json) tasks.push(task);
      else await write(outputOf(task, options.raw === true));
      if (task.state === TaskState.SUCCEEDED) continue;
      failed += 1;
      tell(`task ${task.id} did not succeed: ${reasonOf(task)}`);
    }
  } finally {
    over.abort();
    bar?.stop();
  }
  if (options.json) printJson(WaitTasksResponseSchema, { tasks });
  if (failed > 0 && ids.length > 1)
    throw new CommandError(`${failed} of ${ids.length} tasks did not succeed`);
  if (failed > 0) process.exitCode = EXIT.failed;
}

export function wait(ids: readonly string[], options: ResultOptions): Promise<void> {
  return withPoolClient(options, (client, retry) => printResults(client, ids, options, retry));
}
