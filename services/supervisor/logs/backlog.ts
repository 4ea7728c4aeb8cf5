// Reads back what the log files hold, a block at a time, so that memory stays flat.
import { STAMP_LENGTH } from "./files.ts";
import { readBlock, type Segment, segmentsByPath } from "./segments.ts";
import { segmentsUntil } from "./spans.ts";

const BLOCK_BYTES = 32 * 1024;

/** Some of a child's output, as latin1. A line's last piece ends in a newline. */
export interface Piece {
  readonly path: string;
  readonly wallMs: number;
  readonly text: string;
}

export interface BacklogRequest {
  readonly lines: number | null;
  readonly sinceWallMs: number | null;
  readonly untilWallMs?: number | null;
}

/** Null marks a place where the reader should let other work run. */
export type Backlog = Generator<Piece | null>;

/** Where the last `lines` lines begin: a segment's index, and an offset in it. */
function* findStart(segments: readonly Segment[], lines: number): Generator<null, [number, number]> {
  let wanted = lines;
  for (const [index, segment] of [...segments.entries()].reverse()) {
    if (wanted === 0) return [index + 1, 0];
    // The newline that ends the file begins no line.
    for (let end = segment.sizeBytes - 1; end > 0; end -= BLOCK_BYTES) {
      const start = Math.max(end - BLOCK_BYTES, 0);
      const block = readBlock(segment, start, end);
      for (let at = block.lastIndexOf("\n"); at >= 0; at = at === 0 ? -1 : block.lastIndexOf("\n", at - 1)) {
        if (--wanted === 0) return [index, start + at + 1];
      }
      yield null;
    }
    if (segment.sizeBytes > 0) wanted -= 1;
  }
  return [0, 0];
}

function* readChild(
  path: string,
  all: readonly Segment[],
  { lines, sinceWallMs, untilWallMs = null }: BacklogRequest,
): Backlog {
  const segments = segmentsUntil(all, untilWallMs);
  const [first, firstOffset] = lines === null ? [0, 0] : yield* findStart(segments, lines);
  let [stamp, wallMs] = ["", 0];
  for (const [index, segment] of segments.slice(first).entries()) {
    let atLineStart = true;
    for (let offset = index === 0 ? firstOffset : 0; offset < segment.sizeBytes; ) {
      const block = readBlock(segment, offset, Math.min(offset + BLOCK_BYTES, segment.sizeBytes));
      if (block === "") break;
      // Whole lines where there are any, so that no stamp is cut in two.
      const usable = block.lastIndexOf("\n") + 1 || block.length;
      for (let start = 0; start < usable; ) {
        const end = block.indexOf("\n", start) + 1 || usable;
        let text = block.slice(start, end);
        if (atLineStart && text[STAMP_LENGTH - 2] === "Z") {
          if (!text.startsWith(stamp) || stamp === "") {
            stamp = text.slice(0, STAMP_LENGTH);
            wallMs = Date.parse(stamp.trimEnd()) || wallMs;
          }
          text = text.slice(STAMP_LENGTH);
        }
        if (wallMs >= (sinceWallMs ?? 0)) yield { path, wallMs, text };
        atLineStart = text.endsWith("\n");
        start = end;
      }
      offset += usable;
      yield null;
    }
  }
}

/** What a source gives between its pieces. The reader awaits a promise before it reads on. */
export type Pause = null | Promise<void>;

export function isPiece(item: Piece | Pause): item is Piece {
  return item !== null && !(item instanceof Promise);
}

/** Puts the sources' pieces in one order, by default that of time, and passes their pauses on. */
export function* merge<Item extends Piece | Pause>(
  sources: readonly Generator<Item>[],
  isSooner = (a: Piece, b: Piece): boolean => a.wallMs <= b.wallMs,
): Generator<Item> {
  // The next piece to give is at the end.
  const heads: { piece: Item & Piece; source: Generator<Item> }[] = [];
  function* advance(source: Generator<Item>): Generator<Item> {
    for (let next = source.next(); !next.done; next = source.next()) {
      const piece = next.value;
      if (isPiece(piece)) {
        const place = heads.findLastIndex((head) => isSooner(piece, head.piece)) + 1;
        heads.splice(place, 0, { piece, source });
        return;
      }
      yield piece;
    }
  }
  for (const source of sources.toReversed()) yield* advance(source);
  for (let head = heads.pop(); head; head = heads.pop()) {
    yield head.piece;
    yield* advance(head.source);
  }
}

/** The children's stored output up to this very moment, merged by time. `files` maps paths to log files. */
export function readBacklog(files: ReadonlyMap<string, string>, request: BacklogRequest): Backlog {
  return merge(segmentsByPath(files).map(([path, segments]) => readChild(path, segments, request)));
}
