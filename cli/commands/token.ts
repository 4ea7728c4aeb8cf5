import { type Command, Option } from "commander";
import { CreateTokenResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { CommandError, EXIT } from "../exit.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { print, printJson } from "../output/terminal.ts";
import { withSupervisor } from "../supervisor.ts";

export function tokenCommand(program: Command): void {
  const command = program
    .command("token")
    .description("print a token for the API (default: an admin's)")
    .addOption(new Option("--read-only", "one that can only read").conflicts("pool"))
    .option("--pool <name>", "one that can only submit to, read and work for this pool");
  withClientOptions(command).action((options: ClientOptions & { readOnly?: boolean; pool?: string }) => {
    // An unset shell variable must not turn into an admin's token.
    if (options.pool === "") throw new CommandError("--pool needs a pool's name", EXIT.usage);
    return withSupervisor(options, async (supervisor) => {
      const response = await supervisor.createToken({ readOnly: options.readOnly, pool: options.pool });
      if (options.json) printJson(CreateTokenResponseSchema, response);
      else print(response.token);
    });
  });
}
