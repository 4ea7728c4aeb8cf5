import { closeSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { resolveIn } from "../../../lib/config/paths.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import type { InputPipe, OutputPipe, ProcessHost, ProcessId } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";
import { withSuffix } from "../logs/files.ts";
import { LastLines } from "../logs/last-lines.ts";
import type { LogTarget } from "../logs/log-file.ts";
import type { Attachment } from "./attachment.ts";
import type { Terminal, TerminalOutput } from "./terminal/terminal.ts";

export function logTargetOf(
  folder: StateFolder,
  { path, program, replica, folder: base }: Recipe,
): LogTarget {
  const { file, maxSizeBytes, maxFiles } = program.logs;
  if (file === null) return { file: join(folder.logsFolder, `${path}.log`), maxSizeBytes, maxFiles };
  const plain = program.replicas === null || file.startsWith("/dev/");
  return {
    file: plain ? resolveIn(base, file) : withSuffix(resolveIn(base, file), `.${replica}`),
    maxSizeBytes,
    maxFiles,
    shared: true,
  };
}

function pipeName(folder: StateFolder, path: string, stream: string): string {
  return join(folder.pipesFolder, `${path}.${stream}`);
}

export function outputPipesOf(folder: StateFolder, path: string): string[] {
  return ["out", "err"].map((stream) => pipeName(folder, path, stream));
}

export function pipesOf(folder: StateFolder, path: string): string[] {
  return ["in", "out", "err"].map((stream) => pipeName(folder, path, stream));
}

/** Removes the named pipes of a child that has left the tree, or of a run that had its own. */
export function removePipes(folder: StateFolder, path: string): void {
  for (const name of pipesOf(folder, path)) rmSync(name, { force: true });
}

/** A run's stdin, stdout and stderr. Text is latin1. */
export class Streams {
  /** Each listener is called with every piece of text that is logged. */
  readonly listeners = new Set<(text: string, source: string) => void>();
  /** Takes the place of the pipes, for a child with `tty`. */
  terminal: Terminal | undefined;
  /** Those of the child's other run, which writes to the same log. */
  other: Streams | undefined;
  readonly #stem: string;
  readonly #log: (text: string) => void;
  readonly #outputs: OutputPipe[] = [];
  readonly #theirs: number[] = [];
  readonly #last = new LastLines();
  #input: InputPipe | undefined;
  #attachment: Attachment | undefined;
  #lastSource = "";
  #isClosed = false;

  constructor(stem: string, log: (text: string) => void) {
    this.#stem = stem;
    this.#log = log;
  }

  /**
   * Opens the pipes, or opens again those of an adopted run, and returns the child's descriptors. One
   * pipe for both outputs keeps their order; they are apart only where a client can attach.
   */
  open(host: ProcessHost, folder: StateFolder, { program }: Recipe, adopted?: ProcessId): (number | null)[] {
    if (program.tty) return [null, null, null];
    const named = (stream: string): string => {
      const name = pipeName(folder, this.#stem, stream);
      return (adopted && host.findRemovedPipe?.(adopted, basename(name))) ?? name;
    };
    const output = (name: string | null, onData: (bytes: Buffer) => void): number => {
      const { ours, theirs } = host.openOutput(name, onData);
      this.#outputs.push(ours);
      this.#theirs.push(theirs);
      return theirs;
    };
    if (program.stdin === "closed") {
      const both = output(named("out"), (bytes) => this.write("out", bytes.toString("latin1")));
      return [null, both, both];
    }
    // With `stdin: attach`, stdout carries a protocol for the client alone. So it is not logged, and its pipe has no
    // name, since it need not outlive the supervisor.
    const lasting = program.stdin === "open";
    const input = host.openInput(lasting ? named("in") : null);
    this.#input = input.ours;
    this.#theirs.push(input.theirs);
    const stdout = output(lasting ? named("out") : null, (bytes) => {
      if (lasting) this.write("out", bytes.toString("latin1"));
      this.#attachment?.push(bytes);
    });
    return [
      input.theirs,
      stdout,
      output(named("err"), (bytes) => this.write("err", bytes.toString("latin1"))),
    ];
  }

  get terminalOutput(): TerminalOutput {
    return {
      log: (text) => this.write("out", text),
      isWatched: () => this.listeners.size > 0,
      show: (text, source) => {
        for (const listener of this.listeners) listener(text, source);
      },
    };
  }

  closeTheirs(): void {
    for (const fd of this.#theirs.splice(0)) closeSync(fd);
  }

  get attachment(): Attachment | undefined {
    return this.#attachment;
  }

  attach(attachment: Attachment, run: number): void {
    const [stdout] = this.#outputs;
    this.#attachment = attachment;
    if (this.#input && stdout) attachment.connect(run, this.#input, stdout);
  }

  detach(): void {
    this.#attachment?.release();
    this.#attachment = undefined;
  }

  /** Logs text. A line that one source left open is ended before another writes. */
  write(source: string, text: string): void {
    if (source !== this.#lastSource && this.#lastSource !== "") this.#endLine();
    if (this.other) this.other.#endLine();
    this.#lastSource = source;
    this.#log(text);
    this.remember(text);
    for (const listener of this.listeners) listener(text, source);
  }

  /** Logs whole lines that are no part of the run's output, such as a hook's. */
  writeAside(lines: string): void {
    if (!this.#isClosed) this.#endLine();
    this.#log(lines);
  }

  remember(text: string): void {
    this.#last.add(text);
  }

  get tail(): string {
    return this.#lastWithScreen.text;
  }

  get lastLines(): string[] {
    return this.#lastWithScreen.lines;
  }

  get #lastWithScreen(): LastLines {
    const unlogged = this.terminal?.unlogged;
    if (!unlogged) return this.#last;
    const all = new LastLines();
    all.add(this.#last.text + unlogged);
    return all;
  }

  /**
   * Reads what is left in the pipes and closes them, so that a run's last lines are logged before its end is
   * reported.
   */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.closeTheirs();
    for (const output of this.#outputs) {
      output.drain();
      output.close();
    }
    this.#input?.close();
    this.terminal?.close();
    this.#endLine();
    if (this.other?.other === this) this.other.other = undefined;
    this.other = undefined;
  }

  #endLine(): void {
    if (!this.#last.isLineOpen) return;
    this.#log("\n");
    this.remember("\n");
  }
}
