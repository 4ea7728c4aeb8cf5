import {
  closeSync,
  constants,
  fstatSync,
  mkdirSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  writeSync,
} from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../../../lib/errors.ts";
import { rotatedName, rotatedSequences, stampOf } from "./files.ts";

/** A line is kept whole, in one file, up to this length or the file's own limit. */
const WHOLE_LINE_BYTES = 1024 ** 2;
/** Without waiting: a device or a FIFO that nobody reads must not hang the supervisor. */
const OPEN_FLAGS = constants.O_RDWR | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;

/** False if another program has the file open, which on Windows can forbid renaming and removing it. */
function unlessInUse(change: () => void): boolean {
  try {
    change();
    return true;
  } catch (error) {
    if (codeOf(error) === "EBUSY" || (codeOf(error) === "EPERM" && process.platform === "win32"))
      return false;
    throw error;
  }
}

export interface LogTarget {
  readonly file: string;
  readonly maxSizeBytes: number;
  readonly maxFiles: number;
  /** Whether other users may read it, as they usually may a file that the config names. */
  readonly shared?: boolean;
}

/**
 * Stamps, stores and rotates one child's output. Text is latin1, one character for each byte. Nothing
 * is held back, not even half a line, so a killed supervisor takes no output with it.
 */
export class LogFile {
  readonly target: LogTarget;
  #fd: number | undefined;
  #sizeBytes = 0;
  #rotates = true;
  /** The length of the file's last line while that is unfinished, else 0. */
  #openLineBytes = 0;
  #sequences: number[] | undefined;
  #droppedBytes = 0;

  constructor(target: LogTarget) {
    this.target = target;
  }

  get isOpen(): boolean {
    return this.#fd !== undefined;
  }

  /** Throws if the text could not all be stored. */
  append(text: string, wallMs: number): void {
    try {
      this.noteGap(wallMs);
      const stamp = stampOf(wallMs);
      const complete = text.endsWith("\n");
      const body = (complete ? text.slice(0, -1) : text).replaceAll("\n", `\n${stamp}`);
      this.#store(`${this.#openLineBytes > 0 ? "" : stamp}${body}${complete ? "\n" : ""}`, stamp);
    } catch (error) {
      this.#droppedBytes += text.length;
      this.#sequences = undefined;
      this.close();
      throw error;
    }
  }

  /** Says in the file that output was dropped, if any was. Throws if it still cannot be written. */
  noteGap(wallMs: number): void {
    this.#open();
    if (this.#droppedBytes === 0) return;
    const stamp = stampOf(wallMs);
    const gap = `[heartwood] up to ${this.#droppedBytes} bytes of output were dropped here: this file could not be written`;
    this.#store(`${this.#openLineBytes > 0 ? "\n" : ""}${stamp}${gap}\n`, stamp);
    this.#droppedBytes = 0;
  }

  /** The next append opens the file again, and so notices if it was removed, moved or emptied. */
  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #open(): number {
    if (this.#fd !== undefined) return this.#fd;
    const { file } = this.target;
    mkdirSync(dirname(file), { recursive: true });
    this.#fd = openSync(file, OPEN_FLAGS, this.target.shared ? 0o644 : 0o600);
    const stats = fstatSync(this.#fd);
    this.#rotates = stats.isFile() && !file.startsWith("/dev/");
    if (!stats.isFile()) return this.#fd;
    this.#sizeBytes = stats.size;
    const last = Buffer.from("\n");
    if (stats.size > 0) readSync(this.#fd, last, 0, 1, stats.size - 1);
    this.#openLineBytes = last.toString() === "\n" ? 0 : Math.max(this.#openLineBytes, 1);
    return this.#fd;
  }

  #store(stamped: string, stamp: string): void {
    const { maxSizeBytes } = this.target;
    for (let text = stamped; text !== ""; ) {
      const room = this.#rotates ? maxSizeBytes - this.#sizeBytes : Number.POSITIVE_INFINITY;
      let end = text.length <= room ? text.length : room > 0 ? text.lastIndexOf("\n", room - 1) + 1 : 0;
      if (end === 0) {
        if (this.#openLineBytes === 0 && this.#sizeBytes > 0) {
          // One that cannot be rotated grows on, and is tried again when it is next opened.
          if (!this.#rotate()) this.#rotates = false;
          continue;
        }
        if (this.#openLineBytes > Math.max(maxSizeBytes, WHOLE_LINE_BYTES) && !text.startsWith("\n")) {
          text = `\n${stamp}${text}`;
        }
        end = text.indexOf("\n") + 1 || text.length;
      }
      this.#write(text.slice(0, end));
      text = text.slice(end);
    }
  }

  #write(text: string): void {
    const fd = this.#open();
    for (let rest = text; rest !== ""; ) rest = rest.slice(writeSync(fd, rest, null, "latin1"));
    this.#sizeBytes += text.length;
    const lineStart = text.lastIndexOf("\n") + 1;
    this.#openLineBytes = lineStart > 0 ? text.length - lineStart : this.#openLineBytes + text.length;
  }

  #rotate(): boolean {
    const { file, maxFiles } = this.target;
    this.close();
    this.#sequences ??= rotatedSequences(file);
    const sequence = (this.#sequences.at(-1) ?? 0) + 1;
    const rotated = unlessInUse(() => renameSync(file, rotatedName(file, sequence)));
    if (rotated) this.#sequences.push(sequence);
    const old = this.#sequences.splice(0, this.#sequences.length - (maxFiles - 1));
    const remove = (each: number): boolean =>
      unlessInUse(() => rmSync(rotatedName(file, each), { force: true }));
    this.#sequences.unshift(...old.filter((each) => !remove(each)));
    this.#open();
    return rotated;
  }
}
