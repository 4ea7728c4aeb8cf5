// Tries a user's pattern on a block of lines. It may take for ever, so only the search thread calls it.
import { isAscii } from "node:buffer";
import { stripVTControlCharacters } from "node:util";
import { STAMP_LENGTH } from "../files.ts";
import { firstBlockOf, LONGEST_LINE_BYTES, lastBlockOf, NEWLINE, type Range } from "./blocks.ts";

/** It changes no answer, and makes a search take time by the square of the line's length. */
const LEADING_WILDCARD = /^\.\*\??/;
/**
 * Anchors, look-arounds, and what can match a newline. A pattern with none of them can be tried on a whole block first,
 * which it matches whenever it matches one of the lines.
 */
const NEEDS_LINES = /[$^]|\(\?<?[=!]|\\[^dwbS\W]/;
/** V8 gives a longer string pages of its own, which costs more than searching it. */
const SLICE_BYTES = 64 * 1024;
/** Then the other searches have their turn. */
const SKIP_MS = 100;

export interface Pattern {
  readonly source: string;
  readonly ignoreCase: boolean;
}

export interface MatchRequest {
  readonly pattern: Pattern;
  /** Lines in UTF-8. The last need not end in a newline. */
  readonly bytes: Uint8Array;
  /** Whether the lines begin with their stamps, which the pattern must not see. */
  readonly stamped: boolean;
}

export interface SkipRequest {
  readonly pattern: Pattern;
  readonly range: Range;
  readonly from: "start" | "end";
}

/** The numbers of the lines that match, from 0. */
export function matchingLines({ pattern, bytes, stamped }: MatchRequest): number[] {
  const source = pattern.source.replace(LEADING_WILDCARD, "");
  const expression = new RegExp(source, pattern.ignoreCase ? "i" : "");
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const text = buffer.toString(isAscii(buffer) ? "latin1" : "utf8");
  const hasEscapes = buffer.includes(0x1b);
  if (!hasEscapes && !NEEDS_LINES.test(source) && !expression.test(text)) return [];
  const found: number[] = [];
  for (let start = 0, number = 0; start < text.length; number++) {
    const newline = text.indexOf("\n", start);
    const end = newline === -1 ? text.length : newline;
    const hasStamp = stamped && end - start >= STAMP_LENGTH && text[start + STAMP_LENGTH - 2] === "Z";
    const line = text.slice(hasStamp ? start + STAMP_LENGTH : start, text[end - 1] === "\r" ? end - 1 : end);
    if (expression.test(hasEscapes && line.includes("\x1b") ? stripVTControlCharacters(line) : line))
      found.push(number);
    start = end + 1;
  }
  return found;
}

function slicesOf(block: Buffer): Buffer[] {
  const slices: Buffer[] = [];
  for (let start = 0; start < block.length; ) {
    const end = block.indexOf(NEWLINE, start + SLICE_BYTES) + 1 || block.length;
    slices.push(block.subarray(start, end));
    start = end;
  }
  return slices;
}

/**
 * How many bytes at one end of the range are known to hold no match. Most of a search is spent here, where nothing
 * is copied between threads. `scratch` must hold LONGEST_LINE_BYTES.
 */
export function bytesWithoutMatch({ pattern, range, from }: SkipRequest, scratch: Buffer): number {
  const endMs = performance.now() + SKIP_MS;
  for (let skipped = 0; ; ) {
    const slices =
      from === "start"
        ? slicesOf(firstBlockOf({ ...range, start: range.start + skipped }, LONGEST_LINE_BYTES, scratch))
        : slicesOf(
            lastBlockOf({ ...range, end: range.end - skipped }, LONGEST_LINE_BYTES, scratch),
          ).reverse();
    if (slices.length === 0) return skipped;
    for (const bytes of slices) {
      if (performance.now() > endMs || matchingLines({ pattern, bytes, stamped: true }).length > 0)
        return skipped;
      skipped += bytes.length;
    }
  }
}
