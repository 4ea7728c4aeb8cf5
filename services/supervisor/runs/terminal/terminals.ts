import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../../lib/errors.ts";
import type { StateFolder } from "../../../../lib/instance/state-folder.ts";
import type { ProcessHost, ProcessId, TerminalRequest, User } from "../../../../lib/os/os.ts";
import type { TerminalSize } from "../../../../lib/terminal/size.ts";
import type { DescriptorStore } from "../descriptor-store.ts";
import { Emulator } from "./emulator.ts";
import { readScreen, type SavedScreen } from "./screen-file.ts";
import { Terminal, type TerminalOutput } from "./terminal.ts";
import { createXterm } from "./xterm.ts";

const PREFIX = "terminal/";

/** Opens the runs' terminals, and keeps what the next supervisor needs of them: each one's master, and its screen. */
export class Terminals {
  /** By run. */
  readonly open = new Map<number, Terminal>();
  readonly #host: ProcessHost;
  readonly #folder: StateFolder;
  readonly #descriptors: DescriptorStore;

  constructor(host: ProcessHost, folder: StateFolder, descriptors: DescriptorStore) {
    this.#host = host;
    this.#folder = folder;
    this.#descriptors = descriptors;
  }

  create(run: number, size: TerminalSize, user: User | undefined, output: TerminalOutput): Terminal {
    const terminal = this.#open({ run, size, user }, output);
    try {
      if (terminal.master !== undefined) this.#descriptors.put(PREFIX + run, terminal.master);
    } catch (error) {
      terminal.close();
      throw error;
    }
    return terminal;
  }

  /** Undefined if the run's terminal has closed, because none of Heartwood's processes was left to hold it. */
  reopen(
    run: number,
    size: TerminalSize,
    output: TerminalOutput,
    notice: (text: string) => void,
  ): Terminal | undefined {
    const master = this.#descriptors.get(PREFIX + run);
    if (master === undefined && !this.#host.hasTerminal?.(run)) return undefined;
    const saved = readScreen(this.#fileOf(run));
    const terminal = this.#open({ run, size, master }, output, saved);
    if (!saved) {
      notice("was adopted without its saved screen, so `screen` shows only what it draws from now on");
      terminal.askForRedraw();
    }
    return terminal;
  }

  /** Closes the last supervisor's terminals that were not opened again, and removes their screens. */
  removeUnused(): void {
    for (const name of this.#descriptors.names(PREFIX))
      if (!this.open.has(Number(name.slice(PREFIX.length)))) this.#descriptors.remove(name);
    const folder = this.#folder.screensFolder;
    for (const name of attempt(() => readdirSync(folder)) ?? [])
      if (/^\d+(\.new)?$/.test(name) && !this.open.has(Number(name)))
        attempt(() => rmSync(join(folder, name)));
  }

  /**
   * Sends SIGHUP to those of the processes that SIGTERM will not stop. An interactive shell is one. It may catch
   * SIGTERM and do nothing, but it always ignores the two signals of job control.
   */
  hangUp(members: readonly ProcessId[]): void {
    for (const member of members) {
      const ignores = (signal: NodeJS.Signals): boolean =>
        this.#host.ignoresSignal?.(member, signal) ?? false;
      if (ignores("SIGTERM") || (ignores("SIGTTOU") && ignores("SIGTSTP")))
        this.#host.signal(member, "SIGHUP");
    }
  }

  #fileOf(run: number): string {
    return join(this.#folder.screensFolder, String(run));
  }

  #open(request: TerminalRequest, output: TerminalOutput, saved?: SavedScreen): Terminal {
    const { run } = request;
    const terminal = new Terminal({
      emulator: new Emulator(createXterm, saved?.size ?? request.size),
      size: request.size,
      file: this.#fileOf(run),
      saved: saved?.output,
      output,
      open: (onData) => this.#host.openTerminal(request, onData),
      onClose: () => {
        this.open.delete(run);
        this.#descriptors.remove(PREFIX + run);
      },
    });
    this.open.set(run, terminal);
    return terminal;
  }
}
