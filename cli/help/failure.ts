import { CommanderError } from "commander";
import { codeOf, messageOf } from "../../lib/errors.ts";
import { NO_ANSWER, RpcError } from "../../lib/rpc/errors.ts";
import { inert } from "../output/terminal.ts";
import { pointerFor } from "./equivalents.ts";

const TOKEN = "`heartwood token`, run in the instance's own folder, prints one to give as --token";
const SILENCE =
  "`heartwood status system` shows the services, and launcher.log in the state folder a supervisor's crash";
const FOLDER =
  "Run the command as the user who owns that folder, or choose another state folder with --state-dir";
const NOT_A_FOLDER =
  "A file is where a folder should be. Move it, or choose another state folder with --state-dir";

/** What to do next, by an RPC's reason or a system call's code, where the message cannot know it. */
const ADVICE: Readonly<Record<string, string>> = {
  NO_TOKEN: "Give it as --token, or set HEARTWOOD_TOKEN",
  BAD_TOKEN: TOKEN,
  EXPIRED_TOKEN: TOKEN,
  REVOKED_TOKEN: TOKEN,
  NO_SUCH_TOKEN: "`heartwood tokens` lists them",
  WRONG_SCOPE: TOKEN,
  WRONG_POOL: TOKEN,
  NO_SUCH_POOL: "`heartwood pools` shows the pools",
  UNKNOWN_TARGET:
    "`heartwood status` lists the children; one takes messages once its program has connected for them",
  NO_SUCH_TASK: "`heartwood task list POOL` lists a pool's tasks",
  NO_SUCH_RUN: "`heartwood why PATH` lists a child's runs",
  [NO_ANSWER.unreachable]: SILENCE,
  [NO_ANSWER.timedOut]: SILENCE,
  [NO_ANSWER.breakerOpen]: SILENCE,
  EACCES: FOLDER,
  EPERM: FOLDER,
  EROFS: "Choose a state folder that can be written, with --state-dir",
  ENOTDIR: NOT_A_FOLDER,
  EEXIST: NOT_A_FOLDER,
  ENOSPC: "Free some space on that disk",
};

function sentence(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

/** What a failed command says: the cause, and what to do next. `name` is the command that was reached. */
export function failureText(error: unknown, args: readonly string[], name: string): string {
  const code = (error instanceof RpcError ? error.reason : codeOf(error)) ?? "";
  const pointer = pointerFor(args, code);
  let lines = messageOf(error).split("\n");
  let advice = pointer ?? ADVICE[code];
  if (error instanceof CommanderError) {
    // The parser's guess at a misspelling is on a second line, and is dropped when we know the equivalent command.
    lines = error.message.replace(/^error: /, "").split("\n", pointer ? 1 : undefined);
    if (name === "add" && error.code === "commander.unknownOption" && !args.includes("--"))
      advice ??=
        "if the option is your program's, put `--` before the program, as in `heartwood add web -- node server.js --port 8080`";
    advice ??= name
      ? `\`heartwood ${name} --help\` shows how it is used`
      : "`heartwood --help` lists the commands";
  }
  return `heartwood: ${[...lines, ...(advice ? [sentence(advice)] : [])].map(inert).join("\n")}`;
}
