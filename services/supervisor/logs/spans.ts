// Walks the lines of a log file in either direction, and finds a moment in a child's files by halving.
import { STAMP_LENGTH, timeOf } from "./files.ts";
import { readBlock, type Segment } from "./segments.ts";

const BLOCK_BYTES = 16 * 1024;
/** The rest of a longer line is passed over. */
const LINE_BYTES = 1024 ** 2;

/** A line with its stamp and without its newline. It takes up the bytes from `start` to just before `end`. */
export interface Span {
  readonly text: string;
  readonly start: number;
  readonly end: number;
}

export function* spansAfter(segment: Segment, offset: number): Generator<Span> {
  let [start, text] = [offset, ""];
  for (let at = offset; at < segment.sizeBytes; ) {
    const block = readBlock(segment, at, Math.min(at + BLOCK_BYTES, segment.sizeBytes));
    if (block === "") return;
    let from = 0;
    for (let newline = block.indexOf("\n"); newline !== -1; newline = block.indexOf("\n", from)) {
      yield { text: text + block.slice(from, newline), start, end: at + newline + 1 };
      [from, start, text] = [newline + 1, at + newline + 1, ""];
    }
    if (text.length < LINE_BYTES) text += block.slice(from);
    at += block.length;
  }
  if (start < segment.sizeBytes) yield { text, start, end: segment.sizeBytes };
}

export function* spansBefore(segment: Segment, offset: number): Generator<Span> {
  let end = offset;
  let parts: string[] = [];
  for (let at = offset; at > 0; at -= BLOCK_BYTES) {
    const blockStart = Math.max(at - BLOCK_BYTES, 0);
    const read = readBlock(segment, blockStart, at);
    if (read === "") return;
    let rest = at === offset && read.endsWith("\n") ? read.slice(0, -1) : read;
    for (let newline = rest.lastIndexOf("\n"); newline !== -1; newline = rest.lastIndexOf("\n")) {
      const start = blockStart + newline + 1;
      yield { text: rest.slice(newline + 1) + parts.join(""), start, end };
      [end, parts, rest] = [start, [], rest.slice(0, newline)];
    }
    parts = [rest, ...parts].slice(0, LINE_BYTES / BLOCK_BYTES);
  }
  if (end > 0) yield { text: parts.join(""), start: 0, end };
}

export function firstStampOf(segment: Segment): number {
  return timeOf(readBlock(segment, 0, STAMP_LENGTH));
}

/** Where the first line that is later than `wallMs` begins, or else the file's end. */
function offsetAfter(segment: Segment, wallMs: number): number {
  let [low, high] = [0, segment.sizeBytes];
  while (high - low > BLOCK_BYTES) {
    const middle = Math.floor((low + high) / 2);
    // The first is the end of the line that the middle falls in.
    const [, next] = spansAfter(segment, middle);
    if (next && timeOf(next.text) <= wallMs) low = next.end;
    else high = middle;
  }
  for (const { text, start } of spansAfter(segment, low)) if (timeOf(text) > wallMs) return start;
  return segment.sizeBytes;
}

/** Where a child's first line that is later than `wallMs` begins: a segment's index, and an offset in it. */
export function placeAfter(segments: readonly Segment[], wallMs: number): [number, number] {
  const index = segments.findLastIndex((each) => each.sizeBytes > 0 && !(firstStampOf(each) > wallMs));
  const segment = segments[index];
  if (!segment) return [0, 0];
  return [index, wallMs === Number.MAX_SAFE_INTEGER ? segment.sizeBytes : offsetAfter(segment, wallMs)];
}

/** A child's files as if they ended with the last line from `wallMs` or before. Null leaves them whole. */
export function segmentsUntil(segments: readonly Segment[], wallMs: number | null): readonly Segment[] {
  if (wallMs === null) return segments;
  const [last, sizeBytes] = placeAfter(segments, wallMs);
  return segments.slice(0, last + 1).map((each, index) => (index === last ? { ...each, sizeBytes } : each));
}
