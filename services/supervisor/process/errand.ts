import { closeSync } from "node:fs";
import { Bell } from "../../../lib/async/bell.ts";
import type { Exit, ProcessHost, SpawnRequest } from "../../../lib/os/os.ts";
import type { Families } from "./family.ts";

/** Errands are marked with run ids from here up, where the tree's never reach. */
export const FIRST_ERRAND_RUN = 2 ** 31;
const OUTPUT_BYTES = 256 * 1024;

export type Launch = Pick<SpawnRequest, "argv" | "cwd" | "env" | "user">;

export interface ErrandResult {
  /** Undefined if it was cut short. */
  readonly exit: Exit | undefined;
  /** Its stdout and stderr, as latin1. */
  readonly output: string;
}

/** Runs short commands: probes, stop commands, the login shell. Like a child, none leaves a process behind. */
export class Errands {
  readonly #host: ProcessHost;
  readonly #families: Families;
  #count = 0;

  constructor(host: ProcessHost, families: Families) {
    this.#host = host;
    this.#families = families;
  }

  /** Kills the command when the signal fires. Throws a SpawnError if it cannot start. */
  async run(launch: Launch, signal: AbortSignal): Promise<ErrandResult> {
    const run = FIRST_ERRAND_RUN + (this.#count++ % FIRST_ERRAND_RUN);
    const exited = new Bell();
    let exit: Exit | undefined;
    let output = "";
    const pipe = this.#host.openOutput(null, (bytes) => {
      output = (output + bytes.toString("latin1")).slice(-OUTPUT_BYTES);
    });
    try {
      const main = this.#host.spawn({ ...launch, run, stdio: [null, pipe.theirs, pipe.theirs] }, (how) => {
        exit = how;
        exited.ring();
      });
      const finished = await exited.until(() => exit !== undefined, signal);
      await this.#families.kill({ run, main });
      pipe.ours.drain();
      return { exit: finished ? exit : undefined, output };
    } finally {
      closeSync(pipe.theirs);
      pipe.ours.close();
    }
  }
}
