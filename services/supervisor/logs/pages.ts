// Reads stored output a page at a time, in either direction. Lines are ordered by time, then by path, and then by
// their place in their files. A moment is found by halving, so a page costs the same however much is stored.
import { setImmediate as nextTurn } from "node:timers/promises";
import { merge, type Piece } from "./backlog.ts";
import { STAMP_LENGTH, timeOf } from "./files.ts";
import { type Segment, segmentsByPath } from "./segments.ts";
import { firstStampOf, placeAfter, type Span, spansAfter, spansBefore } from "./spans.ts";

/** What one page may hold, and what may be read to fill it. */
const PAGE = { characters: 1024 ** 2, readBytes: 32 * 1024 ** 2 } as const;
/** Other work runs after this much has been read. */
const TURN_BYTES = 128 * 1024;
/** Roughly what a line costs besides its text. */
const LINE_COST_BYTES = 64;

/** A place between two lines. With no `line`, it follows every line from `wallMs` or before. */
export interface Position {
  readonly wallMs: number;
  /** Where one of those two lines begins or ends. */
  readonly line?: { readonly path: string; readonly inode: string; readonly offset: number };
}

export interface PageRequest {
  readonly from: Position;
  readonly forward: boolean;
  readonly size: number;
  /** Takes a line as latin1, and returns what is to be shown of it, if it is wanted. */
  readonly select: (text: string) => string | undefined;
}

export interface Page {
  /** Oldest first, as `select` returned them. */
  readonly lines: readonly Piece[];
  /** Undefined if the files were read up to that end. */
  readonly earlier?: Position;
  readonly later?: Position;
}

interface Stored extends Span, Piece {
  readonly inode: bigint;
}

/** A position within one child's files: a segment's index, and an offset in it. */
function locate(path: string, segments: readonly Segment[], { wallMs, line }: Position): [number, number] {
  if (line?.path === path) {
    // A file that rotation has removed may have passed its inode on to a newer one.
    const index = segments.findIndex(
      (each) =>
        String(each.inode) === line.inode && line.offset <= each.sizeBytes && !(firstStampOf(each) > wallMs),
    );
    if (index !== -1) return [index, line.offset];
  }
  return placeAfter(segments, line && path >= line.path ? wallMs - 1 : wallMs);
}

function* linesOf(
  path: string,
  segments: readonly Segment[],
  { from, forward }: PageRequest,
): Generator<Stored | null> {
  yield null;
  const [first, offset] = locate(path, segments, from);
  const wanted = forward ? segments.slice(first) : segments.slice(0, first + 1).reverse();
  let [stamp, wallMs] = ["", Math.min(from.wallMs, Date.now())];
  for (const [index, segment] of wanted.entries()) {
    const spans = forward
      ? spansAfter(segment, index === 0 ? offset : 0)
      : spansBefore(segment, index === 0 ? offset : segment.sizeBytes);
    for (const { text, start, end } of spans) {
      const ownMs = stamp !== "" && text.startsWith(stamp) ? wallMs : timeOf(text);
      const isStamped = !Number.isNaN(ownMs);
      if (isStamped) [stamp, wallMs] = [text.slice(0, STAMP_LENGTH), ownMs];
      yield {
        path,
        wallMs,
        text: isStamped ? text.slice(STAMP_LENGTH) : text,
        start,
        end,
        inode: segment.inode,
      };
    }
  }
}

/** `files` maps paths to log files. A `from` of Number.MAX_SAFE_INTEGER is their end. */
export async function readPage(
  files: ReadonlyMap<string, string>,
  request: PageRequest,
  signal: AbortSignal,
): Promise<Page> {
  const { from, forward, size, select } = request;
  const isSooner = (a: Piece, b: Piece): boolean =>
    (a.wallMs === b.wallMs ? a.path < b.path : a.wallMs < b.wallMs) === forward;
  const sources = segmentsByPath(files).map(([path, segments]) => linesOf(path, segments, request));
  const lines: Piece[] = [];
  let [first, last]: (Stored | undefined)[] = [];
  let [characters, readBytes, turnBytes] = [0, 0, 0];
  let hasMore = false;
  for (const line of merge(sources, isSooner)) {
    if (line) {
      hasMore = lines.length >= size || characters >= PAGE.characters || readBytes >= PAGE.readBytes;
      if (hasMore) break;
      [first, last] = [first ?? line, line];
      const text = select(line.text);
      if (text !== undefined) lines.push({ path: line.path, wallMs: line.wallMs, text });
      characters += text?.length ?? 0;
      readBytes += line.end - line.start + LINE_COST_BYTES;
      if (readBytes - turnBytes < TURN_BYTES) continue;
    }
    turnBytes = readBytes;
    await nextTurn();
    if (signal.aborted) break;
  }
  const beside = (line: Stored | undefined, side: "start" | "end"): Position =>
    line
      ? { wallMs: line.wallMs, line: { path: line.path, inode: String(line.inode), offset: line[side] } }
      : from;

  if (forward)
    return { lines, earlier: beside(first, "start"), later: hasMore ? beside(last, "end") : undefined };
  return {
    lines: lines.reverse(),
    earlier: hasMore ? beside(last, "start") : undefined,
    later: from.wallMs === Number.MAX_SAFE_INTEGER ? undefined : beside(first, "end"),
  };
}
