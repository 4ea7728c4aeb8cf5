import type { Command } from "commander";
import { SignalChildResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { inert, print, printJson } from "../output/terminal.ts";
import { withSupervisor } from "../supervisor.ts";

export function signalCommand(program: Command): void {
  const command = program
    .command("signal")
    .description("send a signal to a child's main process")
    .argument("<path>", "a child, a replica or a subtree")
    .argument("<signal>", "such as HUP or SIGUSR1");
  withClientOptions(command).action((path: string, signal: string, options: ClientOptions) =>
    withSupervisor(options, async (supervisor) => {
      const response = await supervisor.signalChild({ path, signal });
      if (options.json) printJson(SignalChildResponseSchema, response);
      else for (const signalled of response.paths) print(`${inert(signalled)}: signalled`);
    }),
  );
}
