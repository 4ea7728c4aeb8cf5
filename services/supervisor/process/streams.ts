import { closeSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import type { InputPipe, OutputPipe, ProcessHost } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";
import { withSuffix } from "../logs/files.ts";
import type { LogTarget } from "../logs/log-file.ts";
import type { Bridge } from "./bridge.ts";

const TAIL = { bytes: 4096, lines: 20 } as const;

export function logTargetOf(
  folder: StateFolder,
  { path, program, replica, folder: base }: Recipe,
): LogTarget {
  const { file, maxSizeBytes, maxFiles } = program.logs;
  if (file === null) return { file: join(folder.logsFolder, `${path}.log`), maxSizeBytes, maxFiles };
  const plain = program.replicas === null || file.startsWith("/dev/");
  return {
    file: plain ? resolve(base, file) : withSuffix(resolve(base, file), `.${replica}`),
    maxSizeBytes,
    maxFiles,
    shared: true,
  };
}

function pipeName(folder: StateFolder, path: string, stream: string): string {
  return join(folder.pipesFolder, `${path}.${stream}`);
}

/** For a child that has left the tree. */
export function removePipes(folder: StateFolder, path: string): void {
  for (const stream of ["in", "out", "err"]) rmSync(pipeName(folder, path, stream), { force: true });
}

/** A run's stdin, stdout and stderr. Text is latin1. */
export class Streams {
  /** Sees all that is logged. */
  readonly listeners = new Set<(text: string) => void>();
  readonly #log: (text: string) => void;
  readonly #outputs: OutputPipe[] = [];
  readonly #theirs: number[] = [];
  #input: InputPipe | undefined;
  #bridge: Bridge | undefined;
  #tail = "";
  #lastSource = "";

  constructor(log: (text: string) => void) {
    this.#log = log;
  }

  /**
   * Opens the pipes, or opens again those of an adopted run, and returns the child's descriptors. One
   * pipe for both outputs keeps their order; they are apart only where a client can attach.
   */
  open(host: ProcessHost, folder: StateFolder, { path, program }: Recipe): (number | null)[] {
    const named = (stream: string): string => pipeName(folder, path, stream);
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
    // With `attach`, stdout is a protocol's traffic, which is the client's alone and ends with the supervisor.
    const lasting = program.stdin === "open";
    const input = host.openInput(lasting ? named("in") : null);
    this.#input = input.ours;
    this.#theirs.push(input.theirs);
    const stdout = output(lasting ? named("out") : null, (bytes) => {
      if (lasting) this.write("out", bytes.toString("latin1"));
      this.#bridge?.push(bytes);
    });
    return [
      input.theirs,
      stdout,
      output(named("err"), (bytes) => this.write("err", bytes.toString("latin1"))),
    ];
  }

  closeTheirs(): void {
    for (const fd of this.#theirs.splice(0)) closeSync(fd);
  }

  get bridge(): Bridge | undefined {
    return this.#bridge;
  }

  attach(bridge: Bridge, run: number): void {
    const [stdout] = this.#outputs;
    this.#bridge = bridge;
    if (this.#input && stdout) bridge.connect(run, this.#input, stdout);
  }

  detach(): void {
    this.#bridge?.release();
    this.#bridge = undefined;
  }

  /** Logs text. A line that one source left open is ended before another writes. */
  write(source: string, text: string): void {
    if (source !== this.#lastSource && this.#lastSource !== "") this.#endLine();
    this.#lastSource = source;
    this.#log(text);
    this.remember(text);
    for (const listener of this.listeners) listener(text);
  }

  remember(text: string): void {
    // A slice would keep the whole of a large read alive.
    const end =
      text.length > TAIL.bytes ? Buffer.from(text.slice(-TAIL.bytes), "latin1").toString("latin1") : text;
    this.#tail = (this.#tail + end).slice(-TAIL.bytes);
  }

  get tail(): string {
    return this.#tail;
  }

  get lastLines(): string[] {
    const lines = Buffer.from(this.#tail, "latin1").toString().split(/\r?\n/);
    if (lines.at(-1) === "") lines.pop();
    if (this.#tail.length === TAIL.bytes && lines.length > 1) lines.shift();
    return lines.slice(-TAIL.lines);
  }

  /** Takes in what is left, so that a run's last lines are logged before its end is reported. */
  close(): void {
    this.closeTheirs();
    for (const output of this.#outputs) {
      output.drain();
      output.close();
    }
    this.#input?.close();
    this.#endLine();
  }

  #endLine(): void {
    if (this.#tail === "" || this.#tail.endsWith("\n")) return;
    this.#log("\n");
    this.remember("\n");
  }
}
