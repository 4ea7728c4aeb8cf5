// Searches the log files a block at a time. Only the lines that match are ever taken apart.
import { type BacklogRequest, merge, type Pause, type Piece } from "../backlog.ts";
import { STAMP_LENGTH, timeOf } from "../files.ts";
import { LINE_BYTES } from "../lines.ts";
import { readBlock, type Segment, segmentsByPath } from "../segments.ts";
import { placeAfter, segmentsUntil } from "../spans.ts";
import { firstBlockOf, lastBlockOf, type Range } from "./blocks.ts";
import type { LineFilter } from "./filter.ts";

/** The merge holds a block for each child, so the blocks shrink as the children grow in number. */
const BLOCK_BYTES = { least: 16 * 1024, most: 256 * 1024, ofAllChildren: 8 * 1024 ** 2 } as const;

interface Search extends BacklogRequest {
  readonly filter: LineFilter;
  readonly blockBytes: number;
}

/** Has the reader wait for the promise. */
function* awaited<T>(promise: Promise<T>): Generator<Pause, T> {
  let result: T | undefined;
  yield promise.then((value) => {
    result = value;
  });
  return result as T;
}

/** The block's matching lines, each with its stamp and newline, and its offset in the block. */
function* matchesIn(bytes: Buffer, { filter }: Search): Generator<Pause, { at: number; text: string }[]> {
  const numbers = yield* awaited(filter.match(bytes, true));
  const block = numbers.length > 0 ? bytes.toString("latin1") : "";
  let [at, number] = [0, 0];
  return numbers.map((wanted) => {
    for (; number < wanted; number++) at = block.indexOf("\n", at) + 1;
    return { at, text: block.slice(at, block.indexOf("\n", at) + 1 || block.length) };
  });
}

/** Narrows the ranges to the stretches that hold their last `count` matches, reading from the end. */
function* lastMatches(ranges: readonly Range[], count: number, search: Search): Generator<Pause, Range[]> {
  const found: Range[] = [];
  let wanted = count;
  for (const range of ranges.toReversed()) {
    for (let { end } = range; end > range.start && wanted > 0; ) {
      end -= yield* awaited(search.filter.skip({ ...range, end }, "end"));
      const bytes = lastBlockOf({ ...range, end }, search.blockBytes);
      if (bytes.length === 0) break;
      end -= bytes.length;
      const matches = (yield* matchesIn(bytes, search)).slice(-wanted);
      const [first, last] = [matches[0], matches.at(-1)];
      if (first && last)
        found.push({ ...range, start: end + first.at, end: end + last.at + last.text.length });
      wanted -= matches.length;
    }
  }
  return found.reverse();
}

function rangesOf(all: readonly Segment[], { sinceWallMs, untilWallMs = null }: BacklogRequest): Range[] {
  const segments = segmentsUntil(all, untilWallMs);
  const [first, offset] = sinceWallMs === null ? [0, 0] : placeAfter(segments, sinceWallMs - 1);
  return segments
    .slice(first)
    .map((segment, index) => ({ segment, start: index === 0 ? offset : 0, end: segment.sizeBytes }));
}

function* searchChild(path: string, segments: readonly Segment[], search: Search): Generator<Piece | Pause> {
  yield null;
  const all = rangesOf(segments, search);
  let wallMs = search.sinceWallMs ?? 0;
  for (const range of search.lines === null ? all : yield* lastMatches(all, search.lines, search)) {
    for (let { start } = range; start < range.end; ) {
      start += yield* awaited(search.filter.skip({ ...range, start }, "start"));
      const bytes = firstBlockOf({ ...range, start }, search.blockBytes);
      if (bytes.length === 0) break;
      start += bytes.length;
      // A line with no stamp of its own is given the time of one near it.
      wallMs = timeOf(bytes.toString("latin1", 0, STAMP_LENGTH)) || wallMs;
      for (const { text } of yield* matchesIn(bytes, search)) {
        const ownMs = timeOf(text);
        wallMs = ownMs || wallMs;
        const line = Number.isNaN(ownMs) ? text : text.slice(STAMP_LENGTH);
        yield { path, wallMs, text: line.endsWith("\n") ? line : `${line}\n` };
      }
    }
  }
}

/** Takes a last line that has no newline yet off the files, and hands it to `keep`. */
function withoutOpenLine(path: string, segments: Segment[], keep: (piece: Piece) => void): Segment[] {
  const last = segments.at(-1);
  if (!last?.sizeBytes || readBlock(last, last.sizeBytes - 1, last.sizeBytes) === "\n") return segments;
  const end = readBlock(last, Math.max(last.sizeBytes - LINE_BYTES, 0), last.sizeBytes);
  const line = end.slice(end.lastIndexOf("\n") + 1);
  if (Number.isNaN(timeOf(line))) return segments;
  keep({ path, wallMs: timeOf(line), text: line.slice(STAMP_LENGTH) });
  return segments.with(-1, { ...last, sizeBytes: last.sizeBytes - line.length });
}

/**
 * As `readBacklog`, but only the lines that the filter wants, each whole. A follower passes `onOpenLine`, and is given
 * the beginning of each line that is still being written, since that can be judged only with its end.
 */
export function searchBacklog(
  files: ReadonlyMap<string, string>,
  request: BacklogRequest,
  filter: LineFilter,
  onOpenLine?: (piece: Piece) => void,
): Generator<Piece | Pause> {
  const children = segmentsByPath(files).filter(([, segments]) => segments.length > 0);
  const { least, most, ofAllChildren } = BLOCK_BYTES;
  const blockBytes = Math.min(Math.max(Math.floor(ofAllChildren / children.length), least), most);
  const search = { ...request, filter, blockBytes };
  return merge(
    children.map(([path, segments]) =>
      searchChild(path, onOpenLine ? withoutOpenLine(path, segments, onOpenLine) : segments, search),
    ),
  );
}
