// start, stop and restart, which differ only in their RPC.
import type { Command } from "commander";
import {
  RestartChildResponseSchema,
  StartChildResponseSchema,
  StopChildResponseSchema,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { printOutcome, throwIfAnyFailed } from "../output/children.ts";
import { printJson } from "../output/terminal.ts";
import { UNTIL_DONE, withSupervisor } from "../supervisor.ts";

const RESPONSES = {
  start: StartChildResponseSchema,
  stop: StopChildResponseSchema,
  restart: RestartChildResponseSchema,
} as const;

function define(command: Command, verb: keyof typeof RESPONSES): void {
  command.argument("<path>", "a child, a replica, a subtree, pools/NAME, or / for the whole tree");
  withClientOptions(command).action((path: string, options: ClientOptions & { rolling?: boolean }) =>
    withSupervisor(options, async (supervisor) => {
      const request = { path, rolling: options.rolling };
      const { children } = await supervisor[`${verb}Child`](request, UNTIL_DONE);
      if (options.json) printJson(RESPONSES[verb], { children });
      else printOutcome(children);
      if (verb !== "stop") throwIfAnyFailed(children);
    }),
  );
}

export function controlCommands(program: Command): void {
  define(program.command("start").description("start what is stopped, parked or backing off"), "start");
  define(program.command("stop").description("stop a child, and keep it stopped"), "stop");
  const restart = program
    .command("restart")
    .description("stop and start a child, touching no sibling and no budget");
  define(
    restart.option("--rolling", "one replica at a time; one that does not become ready halts the roll"),
    "restart",
  );
}
