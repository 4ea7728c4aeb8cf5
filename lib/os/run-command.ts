// Runs a short command to its end, for a process that has no ProcessHost.
import { randomUUID } from "node:crypto";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { childController, sleep } from "../async/wait.ts";
import { loadOperatingSystem } from "./load.ts";
import type { Exit, Group, OperatingSystem } from "./os.ts";
import { shellCommand as posixShellCommand } from "./posix/shell.ts";
import { MARK_VARIABLE, Subprocesses } from "./subprocesses.ts";
import { shellCommand as windowsShellCommand } from "./windows/command-line.ts";
import { systemProgram } from "./windows/program.ts";

const OUTPUT_CHARACTERS = 16_384;
/** How long a descendant that could not be found may hold the output open. */
const LINGER_MS = 1000;

export interface CommandRequest {
  /** A string is for the shell. */
  readonly command: string | readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  /** Its stdin, which is closed after this. */
  readonly input: string;
}

/**
 * Resolves when the command and all that it started are gone. The signal kills it, and `exit` is then undefined.
 * `output` is the end of its stdout and stderr. It rejects if the command cannot be started.
 */
export type RunCommand = (
  request: CommandRequest,
  signal: AbortSignal,
) => Promise<{ readonly exit: Exit | undefined; readonly output: string }>;

function argvOf({ command }: CommandRequest): readonly string[] {
  if (typeof command !== "string") return command;
  return process.platform === "win32"
    ? windowsShellCommand(systemProgram("cmd.exe"), command)
    : posixShellCommand(command);
}

/** Runs each command in a process group of its own, or on Windows in a job. */
export class GroupRunner {
  readonly #subprocesses = new Subprocesses();
  readonly #groups = new Set<Group>();
  /** Loaded for the first command, since it brings native code with it. */
  #os: Promise<OperatingSystem> | undefined;

  /** The commands that are running. Node.js reaps these itself. */
  get pids(): number[] {
    return [...this.#groups].flatMap(({ pid }) => pid ?? []);
  }

  readonly run: RunCommand = async (request, signal) => {
    this.#os ??= loadOperatingSystem();
    const os = await this.#os;
    if (signal.aborted) return { exit: undefined, output: "" };
    const mark = randomUUID();
    const sockets: Socket[] = [];
    try {
      const { group, stdin, stdout } = this.#start(os, request, mark, sockets);
      let output = "";
      const lingering = childController();
      stdout.setEncoding("utf8").on("close", () => lingering.abort());
      stdout.on("data", (text: string) => {
        output = (output + text).slice(-OUTPUT_CHARACTERS);
      });
      // Ending a pipe does not close it, and only a close tells the command that its input is complete.
      stdin.write(request.input, () => stdin.destroy());
      const exit = await this.#untilEnded(group, signal);
      await this.#subprocesses.end({ mark, pids: [] });
      await sleep(LINGER_MS, lingering.signal);
      return { exit, output };
    } finally {
      for (const socket of sockets) socket.destroy();
    }
  };

  /** Our ends of the pipes are added to `sockets`, also if it throws. */
  #start(os: OperatingSystem, request: CommandRequest, mark: string, sockets: Socket[]) {
    const theirs: number[] = [];
    const open = (readable: boolean): Socket => {
      const pipe = os.pipe(readable);
      theirs.push(pipe.theirs);
      // A command need not read its input, so a broken pipe is no error.
      const socket = new Socket({ fd: pipe.ours, readable, writable: !readable }).on("error", () => {});
      sockets.push(socket);
      return socket;
    };
    // With this process's own mark, the supervisor ends the command if this process is killed.
    const { HEARTWOOD_MARK } = process.env;
    const env = { ...request.env, ...(HEARTWOOD_MARK && { HEARTWOOD_MARK }), [MARK_VARIABLE]: mark };
    try {
      const [stdin, stdout] = [open(false), open(true)];
      const stdio = [...theirs, ...theirs.slice(1)];
      return { group: os.startGroup({ argv: argvOf(request), cwd: request.cwd, env, stdio }), stdin, stdout };
    } finally {
      for (const fd of theirs) closeSync(fd);
    }
  }

  async #untilEnded(group: Group, signal: AbortSignal): Promise<Exit | undefined> {
    const kill = (): void => group.kill();
    signal.addEventListener("abort", kill);
    this.#groups.add(group);
    try {
      const exit = await group.ended;
      return signal.aborted ? undefined : exit;
    } finally {
      signal.removeEventListener("abort", kill);
      this.#groups.delete(group);
    }
  }
}
