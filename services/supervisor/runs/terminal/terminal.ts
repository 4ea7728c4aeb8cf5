import { StringDecoder } from "node:string_decoder";
import { Notifier } from "../../../../lib/async/notifier.ts";
import type { PseudoTerminal } from "../../../../lib/os/os.ts";
import { allowedSize, type TerminalSize } from "../../../../lib/terminal/size.ts";
import type { Emulator } from "./emulator.ts";
import { textAt } from "./rows.ts";
import { ScreenFile } from "./screen-file.ts";
import { snapshotOf } from "./snapshot.ts";
import { Transcript } from "./transcript.ts";

const SETTLE_EVERY_MS = 250;
const MEND_EVERY_MS = 1000;
/** The most input that may wait for a program that does not read. */
export const MOST_WAITING_BYTES = 256 * 1024;

/** Where a terminal's text goes. It is given as UTF-8 in latin1, as a pipe's is. */
export interface TerminalOutput {
  log(text: string): void;
  /** Whether something waits for the program to print a certain text, and must be shown all that it draws. */
  isWatched(): boolean;
  show(text: string, source: string): void;
}

export interface TerminalParts {
  readonly emulator: Emulator;
  /** The size that it has while nobody is attached. */
  readonly size: TerminalSize;
  /** Where its screen is saved. */
  readonly file: string;
  /** The output that an earlier supervisor saved, which has been logged and answered already. */
  readonly saved?: string;
  readonly output: TerminalOutput;
  readonly open: (onData: (bytes: Buffer) => void) => PseudoTerminal;
  readonly onClose: () => void;
}

function latin1Of(text: string): string {
  return Buffer.from(text).toString("latin1");
}

/** One run's terminal. It joins the system's pseudo-terminal to the emulator, the log and whoever types. */
export class Terminal {
  readonly emulator: Emulator;
  /** Notifies when `version` has risen, or the terminal has closed. */
  readonly changed = new Notifier();
  version = 0;
  /** Rises whenever text is logged, which a redraw of the same text does not cause. */
  logWrites = 0;
  isClosed = false;
  watchers = 0;
  /** The bytes of input that the program has yet to take. */
  waitingBytes = 0;
  readonly #parts: TerminalParts;
  readonly #pty: PseudoTerminal;
  readonly #transcript: Transcript;
  readonly #file: ScreenFile;
  readonly #decoder = new StringDecoder();
  /** The size of each attached client's own terminal. The last to have been active comes last. */
  readonly #sizes = new Map<object, TerminalSize>();
  readonly #mender: NodeJS.Timeout;
  #settler: NodeJS.Timeout | undefined;
  #nowMs = performance.now();

  constructor(parts: TerminalParts) {
    const { emulator, file, saved, open } = parts;
    this.#parts = parts;
    this.emulator = emulator;
    this.#transcript = new Transcript(emulator, () => this.#nowMs);
    if (saved) {
      emulator.write(saved);
      // The last supervisor has logged all but the last moment of it.
      this.#transcript.around(() => {});
      this.#transcript.take();
    }
    this.#pty = open((bytes) => this.#onData(bytes));
    this.#file = new ScreenFile(file, () => ({ size: emulator.size, output: snapshotOf(emulator) }));
    this.#file.rewrite();
    this.#mender = setInterval(() => this.#file.mend(), MEND_EVERY_MS).unref();
    this.#applySize();
  }

  get device(): PseudoTerminal["device"] {
    return this.#pty.device;
  }

  get master(): number | undefined {
    return this.#pty.master;
  }

  /** The rows of its screen, as UTF-8 in latin1. */
  get text(): string {
    const { screen, size } = this.emulator;
    return latin1Of(Array.from({ length: size.rows }, (_, row) => `${textAt(screen, row)}\n`).join(""));
  }

  /** What it shows and the log lacks, as it would be logged. */
  get unlogged(): string {
    return this.isClosed ? "" : latin1Of(this.#transcript.rest.map((line) => `${line}\n`).join(""));
  }

  /** Resolves once the terminal has taken the bytes, or has closed. */
  async type(bytes: Uint8Array): Promise<void> {
    if (bytes.includes(0x0d)) this.#transcript.onEnter();
    this.waitingBytes += bytes.length;
    try {
      await this.#pty.write(bytes);
    } finally {
      this.waitingBytes -= bytes.length;
    }
  }

  /** Gives the terminal this client's size. With none, it goes back to the size that it would have without the client. */
  sizeFor(client: object, size: TerminalSize | undefined): void {
    this.#sizes.delete(client);
    if (size) this.#sizes.set(client, allowedSize(size));
    this.#applySize();
  }

  /** A program that draws a whole screen does so again when its size changes. The change must last until it has looked. */
  askForRedraw(): void {
    const { columns, rows } = this.emulator.size;
    this.#pty.resize({ columns: columns - 1, rows });
    setTimeout(() => this.isClosed || this.#pty.resize(this.emulator.size), SETTLE_EVERY_MS).unref();
  }

  close(): void {
    if (this.isClosed) return;
    this.#pty.close();
    const rest = this.unlogged;
    this.isClosed = true;
    clearInterval(this.#mender);
    clearTimeout(this.#settler);
    if (rest !== "") this.#parts.output.log(rest);
    this.#file.remove();
    this.#parts.onClose();
    this.changed.notify();
  }

  #applySize(): void {
    const size = [...this.#sizes.values()].at(-1) ?? this.#parts.size;
    const { columns, rows } = this.emulator.size;
    if (this.isClosed || (size.columns === columns && size.rows === rows)) return;
    this.#nowMs = performance.now();
    this.#transcript.around(() => this.emulator.resize(size));
    this.#file.rewrite();
    this.#pty.resize(size);
    this.#afterChange();
  }

  #onData(bytes: Buffer): void {
    const { output } = this.#parts;
    const text = this.#decoder.write(bytes);
    this.#file.append(text);
    this.#nowMs = performance.now();
    const answers = this.emulator.write(text);
    if (answers !== "" && this.waitingBytes < MOST_WAITING_BYTES)
      this.type(Buffer.from(answers)).catch(() => {});
    this.#afterChange();
    this.#file.compactIfLong();
    if (!output.isWatched()) return;
    // The output has what has scrolled past already, and the screen has what was drawn in pieces.
    output.show(bytes.toString("latin1"), "terminal");
    output.show(this.text, "screen");
  }

  #afterChange(): void {
    this.#log();
    this.#settleSoon();
    this.version += 1;
    this.changed.notify();
  }

  #log(): void {
    const text = this.#transcript.take();
    if (text === "") return;
    this.logWrites += 1;
    this.#parts.output.log(latin1Of(text));
  }

  #settleSoon(): void {
    this.#settler ??= setTimeout(() => {
      this.#settler = undefined;
      this.#nowMs = performance.now();
      if (this.#transcript.settle()) this.#settleSoon();
      this.#log();
    }, SETTLE_EVERY_MS).unref();
  }
}
