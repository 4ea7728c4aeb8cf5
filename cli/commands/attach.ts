import { type Command, InvalidArgumentError } from "commander";
import type { Exit } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sequenceOf } from "../../lib/terminal/keys.ts";
import type { ConnectOptions } from "../connection.ts";
import { CommandError, EXIT } from "../exit.ts";
import { withConnectOptions } from "../options.ts";
import { write } from "../output/terminal.ts";
import { type Supervisor, withSupervisor } from "../supervisor.ts";
import type { SessionOptions } from "./terminal/session.ts";

async function* requests(path: string): AsyncGenerator<{ path?: string; stdin?: Uint8Array }> {
  yield { path };
  for await (const stdin of process.stdin) yield { stdin };
}

async function joinPipes(supervisor: Supervisor, path: string): Promise<Exit | undefined> {
  for await (const { message } of supervisor.attach(requests(path))) {
    if (message.case === "stdout") await write(message.value);
    if (message.case === "exit") return message.value;
  }
  return undefined;
}

function requireSuccess(path: string, exit: Exit | "unknown"): void {
  const how = exit === "unknown" ? undefined : exit.how;
  if (how?.case === "code" && how.value === 0) return;
  const end =
    how?.case === "code"
      ? `exited with code ${how.value}`
      : how?.case === "signal"
        ? `was killed by ${how.value}`
        : "ended";
  throw new CommandError(`${path} ${end}`);
}

/** Any other key is something that people type, or the beginning of what other keys send. */
function controlKey(name: string): string {
  if (/^C-.$/i.test(name) && ![undefined, "\x1b", "\r"].includes(sequenceOf(name))) return name;
  throw new InvalidArgumentError("It must be Ctrl with one key, such as C-q.");
}

export function attachCommand(program: Command): void {
  const command = program
    .command("attach")
    .description("work in a child's terminal, or join this command's stdin and stdout to a child's")
    .argument("<path>", "a child with `tty`, `stdin: attach` or `stdin: open`")
    .option("--read-only", "only watch its terminal")
    .option("--detach-key <key>", "the key that leaves its terminal", controlKey, "C-]");
  withConnectOptions(command).action((path: string, options: ConnectOptions & SessionOptions) =>
    withSupervisor(options, async (supervisor, connection) => {
      try {
        const [child] = (await supervisor.listChildren({ path, pageSize: 1 })).children;
        const isTerminal = child?.tty || options.readOnly;
        if (!isTerminal && command.getOptionValueSource("detachKey") === "cli")
          throw new CommandError("--detach-key is only for a child with `tty`", EXIT.usage);
        const exit = isTerminal
          ? await (await import("./terminal/session.ts")).showTerminal(connection, path, options)
          : await joinPipes(supervisor, path);
        if (exit) requireSuccess(path, exit);
      } finally {
        process.stdin.destroy();
      }
    }),
  );
}
