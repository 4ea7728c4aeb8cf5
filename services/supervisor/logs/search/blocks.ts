// Cuts a log file into blocks of whole lines.
import { readBytes, type Segment } from "../segments.ts";

/** A longer line is searched as several of this length. */
export const LONGEST_LINE_BYTES = 1024 ** 2;
export const NEWLINE = 0x0a;

/** Whole lines of one file, from `start` to just before `end`. */
export interface Range {
  readonly segment: Segment;
  readonly start: number;
  readonly end: number;
}

/** The first whole lines of the range. Empty if rotation has removed the file. */
export function firstBlockOf({ segment, start, end }: Range, size: number, scratch?: Buffer): Buffer {
  const bytes = readBytes(segment, start, Math.min(start + size, end), scratch);
  if (start + size >= end) return bytes;
  const length = bytes.lastIndexOf(NEWLINE) + 1;
  if (length > 0) return bytes.subarray(0, length);
  if (size >= LONGEST_LINE_BYTES) return bytes;
  return firstBlockOf({ segment, start, end }, Math.min(2 * size, LONGEST_LINE_BYTES), scratch);
}

/** As `firstBlockOf`, for the last lines. */
export function lastBlockOf({ segment, start, end }: Range, size: number, scratch?: Buffer): Buffer {
  const bytes = readBytes(segment, Math.max(end - size, start), end, scratch);
  if (end - size <= start) return bytes;
  const first = bytes.indexOf(NEWLINE) + 1;
  if (first > 0 && first < bytes.length) return bytes.subarray(first);
  if (size >= LONGEST_LINE_BYTES) return bytes;
  return lastBlockOf({ segment, start, end }, Math.min(2 * size, LONGEST_LINE_BYTES), scratch);
}
