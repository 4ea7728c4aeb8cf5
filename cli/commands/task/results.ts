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

const WRITE_CHARACTERS = 64 * 1024;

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

/** Joins the texts that follow each other, up to a length that is worth a write of its own. */
function joinTexts(outputs: readonly (string | Uint8Array)[]): (string | Uint8Array)[] {
  const joined: (string | Uint8Array)[] = [];
  for (const output of outputs) {
    const last = joined.at(-1);
    if (typeof last === "string" && typeof output === "string" && last.length < WRITE_CHARACTERS)
      joined[joined.length - 1] = last + output;
    else joined.push(output);
  }
  return joined;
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
    for await (const batch of waitForTasks(client, ids, { ...retry, onEnd, onProgress })) {
      // A write costs more than a short task, so lines wait for the end of the batch or for a message on stderr.
      const outputs: (string | Uint8Array)[] = [];
      for (const [index, task] of batch.entries()) {
        if (options.json) tasks.push(task);
        else outputs.push(outputOf(task, options.raw === true));
        const hasSucceeded = task.state === TaskState.SUCCEEDED;
        if (hasSucceeded && index < batch.length - 1) continue;
        if (process.stdout.isTTY) bar?.erase();
        for (const output of joinTexts(outputs.splice(0))) await write(output);
        if (hasSucceeded) continue;
        failed += 1;
        tell(`task ${task.id} did not succeed: ${reasonOf(task)}`);
      }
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
