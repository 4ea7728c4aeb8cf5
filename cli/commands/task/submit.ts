import { SubmitTasksResponseSchema } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import { submitInBatches } from "../../../lib/tasks/client.ts";
import { CommandError, EXIT, exitCodeOf } from "../../exit.ts";
import { print, printJson } from "../../output/terminal.ts";
import { withPoolClient } from "./client.ts";
import { type InputOptions, readSubmissions } from "./input.ts";
import { printResults, type ResultOptions } from "./results.ts";

interface SubmitOptions extends InputOptions, ResultOptions {
  readonly wait?: boolean;
}

/** Every task is submitted, even if the reader of the ids has gone. */
function printIds(ids: readonly string[]): void {
  if (ids.length > 0) print(ids.join("\n"));
}

export async function submit(pool: string, name: string, options: SubmitOptions): Promise<void> {
  if (options.raw && !options.wait) throw new CommandError("--raw needs --wait", EXIT.usage);
  const submissions = await readSubmissions(name, options);
  await withPoolClient(options, async (client, retry) => {
    const ids: string[] = [];
    const printsIdsAtOnce = !options.wait && !options.json;
    try {
      for await (const batch of submitInBatches(client, pool, submissions, retry)) {
        ids.push(...batch);
        if (printsIdsAtOnce) printIds(batch);
      }
    } catch (error) {
      if (ids.length === 0) throw error;
      // These tasks will run, so their ids must not be lost with the error.
      if (options.json) printJson(SubmitTasksResponseSchema, { ids });
      else if (!printsIdsAtOnce) printIds(ids);
      const accepted = `the first ${ids.length} of ${submissions.length} tasks were accepted, and their ids are on stdout`;
      throw new CommandError(`${messageOf(error)}\n${accepted}`, exitCodeOf(error));
    }
    if (options.wait) await printResults(client, ids, options, retry);
    else if (options.json) printJson(SubmitTasksResponseSchema, { ids });
  });
}
