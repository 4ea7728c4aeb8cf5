import { Notifier } from "../../../lib/async/notifier.ts";
import { RESET_INPUT_MODES } from "../../../lib/terminal/modes.ts";
import type { TerminalSize } from "../../../lib/terminal/size.ts";
import { restoreAtEnd } from "../../output/terminal.ts";

const ENTER = "\x1b[?1049h";
const LEAVE = `${RESET_INPUT_MODES}\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l`;

const BRIEF_NOTE_MS = 2500;
/** With this much waiting to be sent, stdin is not read. */
const MOST_WAITING_BYTES = 1024 ** 2;

/** The user's own terminal, for as long as it shows a child's. It is given back however the process ends. */
export class OwnTerminal {
  /** Notifies when there is input, or the size has changed. */
  readonly changed = new Notifier();
  /** It is a new object whenever the screen must be drawn afresh. */
  size: TerminalSize | undefined;
  readonly #detached = new AbortController();
  readonly #detachKeys: readonly Buffer[];
  #input: Buffer[] = [];
  #waitingBytes = 0;
  #isTaken = false;

  constructor(detachKeys: readonly string[]) {
    this.#detachKeys = detachKeys.map((key) => Buffer.from(key));
    this.#measure();
  }

  /** Fires when the user has pressed a key that detaches, or the terminal has gone. */
  get detached(): AbortSignal {
    return this.#detached.signal;
  }

  /** Begins to read keys and shows the alternate screen, unless it has done so. */
  take(keepsInput: boolean): void {
    if (this.#isTaken) return;
    this.#isTaken = true;
    const { stdin, stdout } = process;
    restoreAtEnd(() => this.giveBack());
    if (stdin.isTTY) stdin.setRawMode(true).on("end", () => this.#detached.abort());
    stdin
      .on("data", (bytes: Buffer) => this.#read(bytes, keepsInput))
      .on("error", () => this.#detached.abort());
    stdout.on("resize", () => this.#measure());
    if (stdout.isTTY) stdout.write(ENTER);
  }

  giveBack(): void {
    if (!this.#isTaken) return;
    this.#isTaken = false;
    process.stdout.write(LEAVE);
    if (process.stdin.isTTY) process.stdin.setRawMode(false);
  }

  /** The next piece of what has been typed. */
  nextInput(): Buffer | undefined {
    const bytes = this.#input.shift();
    this.#waitingBytes -= bytes?.length ?? 0;
    if (bytes && this.#waitingBytes < MOST_WAITING_BYTES) process.stdin.resume();
    return bytes;
  }

  /** Covers the top right corner. It stays until the screen is drawn afresh, which a brief note asks for by itself. */
  showNote(text: string, isBrief = false): void {
    if (!this.size || !this.#isTaken) return;
    const shown = ` ${text} `.slice(0, this.size.columns);
    process.stdout.write(`\x1b7\x1b[1;${this.size.columns - shown.length + 1}H\x1b[0;7m${shown}\x1b[0m\x1b8`);
    if (isBrief) setTimeout(() => this.#measure(), BRIEF_NOTE_MS).unref();
  }

  #measure(): void {
    const { columns, rows } = process.stdout;
    this.size = columns && rows ? { columns, rows } : undefined;
    this.changed.notify();
  }

  #read(bytes: Buffer, keepsInput: boolean): void {
    if (this.detached.aborted) return;
    const end = Math.min(
      ...this.#detachKeys.map((key) => bytes.indexOf(key)).filter((at) => at >= 0),
      bytes.length,
    );
    if (keepsInput && end > 0) {
      this.#input.push(bytes.subarray(0, end));
      this.#waitingBytes += end;
      if (this.#waitingBytes >= MOST_WAITING_BYTES) process.stdin.pause();
    }
    if (end < bytes.length) this.#detached.abort();
    this.changed.notify();
  }
}
