import { setImmediate as nextTurn } from "node:timers/promises";
import { Bell } from "../../../lib/async/bell.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import { type BacklogRequest, type Piece, readBacklog } from "./backlog.ts";
import { LogFile, type LogTarget } from "./log-file.ts";

/** What one follower may have waiting. Past it, new output is skipped for that follower alone. */
const FOLLOWER_BYTES = 4 * 1024 ** 2;
/** Roughly what a piece costs besides its text. */
const PIECE_BYTES = 64;
const LINE_BYTES = 64 * 1024;
const BATCH = { lines: 1000, bytes: 256 * 1024 } as const;

export interface Line extends Piece {
  /** Whether the line goes on. `text` has no newline either way. */
  readonly partial: boolean;
}

export interface Batch {
  readonly lines: readonly Line[];
  readonly skippedBytes: number;
}

interface Follower {
  readonly wants: (path: string) => boolean;
  readonly queue: Piece[];
  readonly bell: Bell;
  queuedBytes: number;
  skippedBytes: number;
}

/** Joins each child's pieces into lines, so that two children's lines never mix. */
class Lines {
  readonly #open = new Map<string, Piece>();

  *of({ path, wallMs, text }: Piece): Generator<Line> {
    for (let start = 0; start < text.length; ) {
      const newline = text.indexOf("\n", start);
      const end = newline === -1 ? text.length : newline;
      const before = this.#open.get(path);
      const line = {
        path,
        wallMs: before?.wallMs ?? wallMs,
        text: (before?.text ?? "") + text.slice(start, end),
      };
      this.#open.delete(path);
      if (newline !== -1 || line.text.length >= LINE_BYTES) yield { ...line, partial: newline === -1 };
      else this.#open.set(path, line);
      start = end + 1;
    }
  }

  /** The lines that have begun and not ended. */
  flush(): Line[] {
    const lines = [...this.#open.values()].map((piece) => ({ ...piece, partial: false }));
    this.#open.clear();
    return lines;
  }
}

/** Every child's output: to its file, and to whoever follows it. */
export class Logs {
  droppedBytes = 0;
  readonly #files = new Map<string, LogFile>();
  /** The files whose last write failed, with the cause. */
  readonly #failing = new Map<string, string>();
  readonly #followers = new Set<Follower>();

  /** `text` is latin1. It never throws: what cannot be stored is counted. */
  append(path: string, target: LogTarget, text: string): void {
    const wallMs = Date.now();
    let file = this.#files.get(path);
    if (
      file?.target.file !== target.file ||
      file.target.maxSizeBytes !== target.maxSizeBytes ||
      file.target.maxFiles !== target.maxFiles
    ) {
      file?.close();
      file = new LogFile(target);
      this.#files.set(path, file);
    }
    try {
      file.append(text, wallMs);
      this.#failing.delete(path);
    } catch (error) {
      this.droppedBytes += text.length;
      this.#failing.set(path, codeOf(error) === "ENOSPC" ? "the disk is full" : messageOf(error));
    }
    for (const follower of this.#followers) {
      if (!follower.wants(path)) continue;
      if (follower.skippedBytes > 0 || follower.queuedBytes > FOLLOWER_BYTES)
        follower.skippedBytes += text.length;
      else {
        follower.queue.push({ path, wallMs, text });
        follower.queuedBytes += text.length + PIECE_BYTES;
      }
      follower.bell.ring();
    }
  }

  get warnings(): string[] {
    return [...new Set(this.#failing.values())].map((cause) => {
      const paths = [...this.#failing].filter(([, own]) => own === cause).map(([path]) => path);
      const who = paths.length > 3 ? `${paths.length} children` : paths.join(", ");
      return `the output of ${who} is being dropped: ${cause} (${this.droppedBytes} bytes in all so far)`;
    });
  }

  /** Call it every second. It closes the files, forgets children that are gone, and retries what failed. */
  tidy(exists: (path: string) => boolean): void {
    for (const [path, file] of this.#files) {
      try {
        if (this.#failing.has(path)) file.noteGap(Date.now());
        this.#failing.delete(path);
      } catch {
        // It still cannot be written.
      }
      file.close();
      if (exists(path)) continue;
      this.#files.delete(path);
      this.#failing.delete(path);
    }
  }

  /** The stored lines of `files`; then, if `follow` is given, the new lines of every path that it accepts. */
  async *read(
    files: ReadonlyMap<string, string>,
    request: BacklogRequest,
    follow: ((path: string) => boolean) | null,
    signal: AbortSignal,
  ): AsyncGenerator<Batch> {
    // Both begin in the same turn, so no line is missed and none comes twice.
    const backlog = readBacklog(files, request);
    const follower: Follower = {
      wants: follow ?? (() => false),
      queue: [],
      bell: new Bell(),
      queuedBytes: 0,
      skippedBytes: 0,
    };
    this.#followers.add(follower);
    const lines = new Lines();
    function* queued(): Generator<Piece> {
      for (let piece = follower.queue.shift(); piece; piece = follower.queue.shift()) {
        follower.queuedBytes -= piece.text.length + PIECE_BYTES;
        yield piece;
      }
    }
    try {
      yield* batches(backlog, lines, signal);
      if (!follow) yield { lines: lines.flush(), skippedBytes: 0 };
      // What is queued when the signal fires is still sent: a shutdown's last lines matter.
      while (
        follow &&
        (await follower.bell.until(() => follower.queue.length > 0 || follower.skippedBytes > 0, signal))
      ) {
        yield* batches(queued(), lines, undefined);
        const { skippedBytes } = follower;
        if (skippedBytes === 0 || follower.queue.length > 0) continue;
        follower.skippedBytes = 0;
        lines.flush();
        yield { lines: [], skippedBytes };
      }
    } finally {
      this.#followers.delete(follower);
    }
  }
}

async function* batches(
  pieces: Iterable<Piece | null>,
  lines: Lines,
  signal: AbortSignal | undefined,
): AsyncGenerator<Batch> {
  let batch: Line[] = [];
  let bytes = 0;
  for (const piece of pieces) {
    if (signal?.aborted) return;
    if (piece === null) await nextTurn();
    for (const line of piece ? lines.of(piece) : []) {
      batch.push(line);
      bytes += line.text.length;
      if (batch.length < BATCH.lines && bytes < BATCH.bytes) continue;
      yield { lines: batch, skippedBytes: 0 };
      [batch, bytes] = [[], 0];
      await nextTurn();
    }
  }
  if (batch.length > 0) yield { lines: batch, skippedBytes: 0 };
}
