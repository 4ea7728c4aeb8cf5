import { closeSync, openSync, readSync } from "node:fs";

const MAX_FILE_BYTES = 4 * 1024 ** 2;
const CHUNK_BYTES = 64 * 1024;

/** Text that begins as a Windows path does, and whose backslashes are not doubled. */
export const WINDOWS_PATH = /^(?:[A-Za-z]:|\.\.?)\\[^\\"\s]{2}/;
/** As a word processor or a web page leaves a quoted value. */
export const CURLY_QUOTED = /^(?:\u201c.*\u201d|\u2018.*\u2019)$/s;

export class EncodingError extends Error {
  /** As "line:column". */
  readonly place: string;
  readonly problem: string;

  /** `before` is the text up to the fault. */
  constructor(before: string, problem: string) {
    const lines = before.split(/\r\n?|\n/);
    const column = (lines.at(-1)?.length ?? 0) + 1;
    super(`at line ${lines.length}, column ${column}, ${problem}`);
    this.place = `${lines.length}:${column}`;
    this.problem = problem;
  }
}

/** Decodes UTF-8, or the UTF-16 that a byte-order mark announces, and makes every line end in LF. */
export function decodeText(bytes: Uint8Array): string {
  const encoding =
    { fffe: "utf-16le", feff: "utf-16be" }[Buffer.from(bytes.subarray(0, 2)).toString("hex")] ?? "utf-8";
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const [before = ""] = new TextDecoder(encoding).decode(bytes).split("\ufffd", 1);
    throw new EncodingError(before, "it is not UTF-8 or UTF-16 text; save it as UTF-8");
  }
  if (text.includes("\0")) {
    const problem =
      "it has a zero byte, as UTF-16 does with no byte-order mark, or when PowerShell's >> adds it to a file; save it as UTF-8";
    throw new EncodingError(text.slice(0, text.indexOf("\0")), problem);
  }
  return text.replace(/\r\n?/g, "\n");
}

/** It counts what it reads, since a device or a pipe has no size to ask for. */
export function readText(file: string): string {
  const fd = openSync(file, "r");
  try {
    const chunks: Buffer[] = [];
    for (let total = 0; total <= MAX_FILE_BYTES; ) {
      const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
      const length = readSync(fd, chunk);
      if (length === 0) return decodeText(Buffer.concat(chunks));
      chunks.push(chunk.subarray(0, length));
      total += length;
    }
    throw new Error("it is larger than 4 MB");
  } finally {
    closeSync(fd);
  }
}
