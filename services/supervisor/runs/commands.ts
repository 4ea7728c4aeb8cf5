import { closeSync } from "node:fs";
import { Notifier } from "../../../lib/async/notifier.ts";
import type { Exit, FamilyHead, ProcessHost, ProcessId, SpawnRequest } from "../../../lib/os/os.ts";
import type { CommandRequest } from "../../../lib/os/run-command.ts";
import type { Families } from "./family.ts";

/** Each command gets a run id from this number up, so that none collides with an id that the tree gives out. */
export const FIRST_COMMAND_RUN = 2 ** 31;
const OUTPUT_BYTES = 256 * 1024;

export type Launch = Pick<SpawnRequest, "argv" | "cwd" | "env" | "user">;

interface Options {
  readonly stdin?: number;
  /** Gets the output as it comes, as latin1, in place of the result. */
  readonly onOutput?: (text: string) => void;
  /** When the abort signal fires, the family is sent SIGTERM and has this long before it is killed. */
  readonly graceMs?: number;
}

export interface CommandResult {
  /** Undefined if the command was killed because the abort signal fired. */
  readonly exit: Exit | undefined;
  /** Its stdout and stderr, as latin1. */
  readonly output: string;
}

/** Runs short commands: probes, hooks, stop commands, the login shell. Like a child, none leaves a process behind. */
export class CommandRunner {
  readonly #host: ProcessHost;
  readonly #families: Families;
  readonly #running = new Set<number>();
  /** It begins at random, so that what an earlier supervisor's command has left is not taken for part of ours. */
  #count = Math.floor(Math.random() * FIRST_COMMAND_RUN);

  constructor(host: ProcessHost, families: Families) {
    this.#host = host;
    this.#families = families;
  }

  isRunning(run: number): boolean {
    return this.#running.has(run);
  }

  /** As `run`, for a command that reads its stdin. */
  async runWithInput(
    { command, cwd, env, input }: CommandRequest,
    signal: AbortSignal,
  ): Promise<CommandResult> {
    const argv = typeof command === "string" ? this.#host.shellCommand(command) : command;
    const { ours, theirs } = this.#host.openInput(null);
    void ours.write(Buffer.from(input)).then(() => ours.close());
    try {
      return await this.run({ argv, cwd, env, stdin: theirs }, signal);
    } finally {
      closeSync(theirs);
      ours.close();
    }
  }

  /** Kills the command when the signal fires. Throws a SpawnError if it cannot start. */
  async run(
    { stdin, onOutput, graceMs, ...launch }: Launch & Options,
    signal: AbortSignal,
    onSurvivors?: (head: FamilyHead, members: readonly ProcessId[]) => void,
  ): Promise<CommandResult> {
    const run = FIRST_COMMAND_RUN + (this.#count++ % FIRST_COMMAND_RUN);
    const exited = new Notifier();
    let exit: Exit | undefined;
    let output = "";
    const pipe = this.#host.openOutput(null, (bytes) => {
      if (onOutput) onOutput(bytes.toString("latin1"));
      else output = (output + bytes.toString("latin1")).slice(-OUTPUT_BYTES);
    });
    this.#running.add(run);
    try {
      const main = this.#host.spawn(
        { ...launch, run, stdio: [stdin ?? null, pipe.theirs, pipe.theirs] },
        (how) => {
          exit = how;
          exited.notify();
        },
      );
      const finished = await exited.until(() => exit !== undefined, signal);
      if (!finished && graceMs !== undefined) await this.#askToEnd({ run, main }, graceMs);
      const survivors = await this.#families.kill({ run, main });
      if (survivors.length > 0) onSurvivors?.({ run, main }, survivors);
      pipe.ours.drain();
      return { exit: finished ? exit : undefined, output };
    } finally {
      this.#running.delete(run);
      closeSync(pipe.theirs);
      pipe.ours.close();
    }
  }

  async #askToEnd(head: FamilyHead, graceMs: number): Promise<void> {
    await this.#families.untilGone(head, undefined, (members, waitedMs) => {
      if (waitedMs === 0) this.#families.signal(members, "SIGTERM");
      return waitedMs < graceMs;
    });
  }
}
