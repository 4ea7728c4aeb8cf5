// Delivers a notification by running a command with the JSON on its stdin.
import { childController } from "../async/wait.ts";
import { formatDuration } from "../config/units.ts";
import { codeOf, messageOf } from "../errors.ts";
import { describeExit } from "../os/exit.ts";
import { SpawnError } from "../os/os.ts";
import type { RunCommand } from "../os/run-command.ts";
import { clip } from "../tasks/limits.ts";
import { type Attempt, failed } from "./attempt.ts";
import type { Notification } from "./notification.ts";
import type { CommandTarget } from "./sink.ts";

/** EX_DATAERR of sysexits.h. The command says that it will never take this delivery. */
const REFUSAL_EXIT_CODE = 65;
const MAX_QUOTED_CHARACTERS = 200;

export interface CommandTools {
  readonly run: RunCommand;
  /** Hides secrets in the command's output. Without it, the output is not quoted. */
  readonly mask?: (text: string) => string;
}

export async function runCommandSink(
  { command, cwd, env, timeoutMs }: CommandTarget,
  { body }: Notification,
  { run, mask }: CommandTools,
  signal: AbortSignal,
): Promise<Attempt> {
  const attempt = childController(signal);
  const timer = setTimeout(() => attempt.abort(), timeoutMs);
  try {
    const { exit, output } = await run({ command, cwd, env, input: `${body}\n` }, attempt.signal);
    if (!exit) return failed(`its command did not end in ${formatDuration(timeoutMs)}, and was killed`);
    const code = exit.kind === "code" ? exit.code : undefined;
    if (code === 0) return { outcome: "delivered" };
    const lastLine = mask?.(output).trim().split("\n").at(-1)?.trim();
    const problem = `its command ${describeExit(exit)}${lastLine ? `: ${clip(lastLine, MAX_QUOTED_CHARACTERS)}` : ""}`;
    return { outcome: code === REFUSAL_EXIT_CODE ? "refused" : "failed", problem, retryAfterMs: 0 };
  } catch (error) {
    // Any other error's message may quote the command, which may hold a secret.
    const why =
      error instanceof SpawnError
        ? `its ${error.part === "cwd" ? "folder" : "program"} ${messageOf(error)}`
        : (codeOf(error) ?? "the system refused it");
    return failed(`its command could not be started: ${why}`);
  } finally {
    clearTimeout(timer);
    attempt.abort();
  }
}
