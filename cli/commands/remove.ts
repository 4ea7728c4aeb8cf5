import type { Command } from "commander";
import { RemoveChildResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { awaitChange, reportOutcome } from "../change.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { inert, print, printJson } from "../output/terminal.ts";
import { UNTIL_DONE, withSupervisor } from "../supervisor.ts";

export function removeCommand(program: Command): void {
  const command = program
    .command("remove")
    .description("stop and forget a child that was added")
    .argument("<path>", "the path that `add` was given");
  withClientOptions(command).action((path: string, options: ClientOptions) =>
    withSupervisor(options, async (supervisor) => {
      const response = await awaitChange(supervisor, [path], supervisor.removeChild({ path }, UNTIL_DONE));
      if (options.json) printJson(RemoveChildResponseSchema, response);
      else print(`${inert(path)}: removed`);
      reportOutcome(response.outcome);
    }),
  );
}
