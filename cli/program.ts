import { Command } from "commander";
import { VERSION } from "../lib/instance/installation.ts";
import { poolsCommand } from "./commands/pools.ts";
import { registerSend } from "./commands/send.ts";
import { taskCommand } from "./commands/task/task.ts";

/** In the order of the help. */
const COMMANDS: readonly ((program: Command) => void)[] = [taskCommand, poolsCommand, registerSend];

export function createProgram(): Command {
  const program = new Command("heartwood")
    .description("Erlang/OTP's supervision for ordinary programs")
    .version(VERSION)
    .showHelpAfterError("(add --help for usage)")
    .exitOverride();
  for (const register of COMMANDS) register(program);
  return program;
}
