import { setImmediate as nextTurn } from "node:timers/promises";
import { Notifier } from "../../../lib/async/notifier.ts";
import { abortAfterWallTime } from "../../../lib/async/wait.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import { type BacklogRequest, isPiece, type Pause, type Piece, readBacklog } from "./backlog.ts";
import { type Line, Lines } from "./lines.ts";
import { LogFile, type LogTarget } from "./log-file.ts";
import type { LineFilter } from "./search/filter.ts";
import { searchBacklog } from "./search/search.ts";

/** What one follower may have waiting. Past it, new output is skipped for that follower alone. */
const FOLLOWER_BYTES = 4 * 1024 ** 2;
/** Roughly what a piece costs besides its text. */
const PIECE_BYTES = 64;
/** How long a follower waits for a line's newline, before it is given what there is. */
const NEWLINE_PATIENCE_MS = 300;
const BATCH = { lines: 1000, bytes: 256 * 1024 } as const;

export interface Batch {
  readonly lines: readonly Line[];
  readonly skippedBytes: number;
}

export interface ReadRequest extends BacklogRequest {
  /** With it, only whole lines are given. */
  readonly filter?: LineFilter;
}

interface Follower {
  readonly wants: (path: string, wallMs: number) => boolean;
  readonly queue: Piece[];
  readonly notifier: Notifier;
  queuedBytes: number;
  skippedBytes: number;
}

/** Every child's output: to its file, and to whoever follows it. */
export class Logs {
  droppedBytes = 0;
  readonly #files = new Map<string, LogFile>();
  /** The files whose last write failed, with the cause. */
  readonly #failing = new Map<string, string>();
  readonly #followers = new Set<Follower>();
  readonly #canKeepOpen: (files: number) => boolean;
  /** How many files have been left open since the last `tidy`. */
  #keptOpen = 0;

  /** A file that cannot be kept open is opened for each write. */
  constructor(canKeepOpen: (files: number) => boolean = () => true) {
    this.#canKeepOpen = canKeepOpen;
  }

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
      const wasOpen = file.isOpen;
      file.append(text, wallMs);
      if (!wasOpen && this.#canKeepOpen(this.#keptOpen + 1)) this.#keptOpen += 1;
      else if (!wasOpen) file.close();
      this.#failing.delete(path);
    } catch (error) {
      this.droppedBytes += text.length;
      this.#failing.set(path, codeOf(error) === "ENOSPC" ? "the disk is full" : messageOf(error));
    }
    for (const follower of this.#followers) {
      if (!follower.wants(path, wallMs)) continue;
      if (follower.skippedBytes > 0 || follower.queuedBytes > FOLLOWER_BYTES)
        follower.skippedBytes += text.length;
      else {
        follower.queue.push({ path, wallMs, text });
        follower.queuedBytes += text.length + PIECE_BYTES;
      }
      follower.notifier.notify();
    }
  }

  get warnings(): string[] {
    return [...new Set(this.#failing.values())].map((cause) => {
      const paths = [...this.#failing].filter(([, own]) => own === cause).map(([path]) => path);
      const who = paths.length > 3 ? `${paths.length} children` : paths.join(", ");
      return `the output of ${who} is being dropped: ${cause} (${this.droppedBytes} bytes in all so far)`;
    });
  }

  /** Whether no file has been left open. */
  get isIdle(): boolean {
    return this.#keptOpen === 0;
  }

  /** Call it at each tick. It closes the files, forgets children that are gone, and retries what failed. */
  tidy(exists: (path: string) => boolean): void {
    this.#keptOpen = 0;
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
    request: ReadRequest,
    follow: ((path: string) => boolean) | null,
    signal: AbortSignal,
  ): AsyncGenerator<Batch> {
    const { filter, sinceWallMs, untilWallMs = null } = request;
    const lines = new Lines();
    const openLines: Piece[] = [];
    // Both begin in the same turn, so no line is missed and none comes twice.
    const backlog = filter
      ? searchBacklog(files, request, filter, follow ? (piece) => openLines.push(piece) : undefined)
      : readBacklog(files, request);
    const following = follow ? abortAfterWallTime(signal, untilWallMs) : signal;
    // New output is judged only by a start that is still to come, or a clock that is set back would hide it.
    const notBeforeMs = sinceWallMs !== null && sinceWallMs > Date.now() ? sinceWallMs : 0;
    const isInTime = (wallMs: number, startMs: number | null): boolean =>
      wallMs >= (startMs ?? 0) && wallMs <= (untilWallMs ?? wallMs);
    const follower: Follower = {
      wants: (path, wallMs) => follow !== null && isInTime(wallMs, notBeforeMs) && follow(path),
      queue: [],
      notifier: new Notifier(),
      queuedBytes: 0,
      skippedBytes: 0,
    };
    this.#followers.add(follower);
    function* queued(): Generator<Piece> {
      yield* openLines.splice(0).filter(({ wallMs }) => isInTime(wallMs, sinceWallMs));
      for (let piece = follower.queue.shift(); piece; piece = follower.queue.shift()) {
        follower.queuedBytes -= piece.text.length + PIECE_BYTES;
        yield piece;
      }
    }
    let patience: NodeJS.Timeout | undefined;
    let isOverdue = false;
    const hasNews = (): boolean => follower.queue.length > 0 || follower.skippedBytes > 0 || isOverdue;
    try {
      yield* batches(backlog, lines, signal);
      if (!follow) yield* batchesOf(lines.flush());
      while (follow) {
        if (filter || !lines.hasUnfinished) {
          clearTimeout(patience);
          patience = undefined;
        } else {
          patience ??= setTimeout(() => {
            isOverdue = true;
            follower.notifier.notify();
          }, NEWLINE_PATIENCE_MS);
        }
        // What is queued when the signal fires is still sent: a shutdown's last lines matter.
        if (!(await follower.notifier.until(hasNews, following))) return;
        for await (const batch of batches(queued(), lines, undefined)) {
          const wanted = filter ? await filtered(batch.lines, filter) : batch.lines;
          if (wanted.length > 0) yield { ...batch, lines: wanted };
        }
        if (isOverdue) {
          [isOverdue, patience] = [false, undefined];
          yield* batchesOf(lines.unfinished());
        }
        const { skippedBytes } = follower;
        if (skippedBytes === 0 || follower.queue.length > 0) continue;
        follower.skippedBytes = 0;
        lines.flush();
        yield { lines: [], skippedBytes };
      }
    } finally {
      clearTimeout(patience);
      this.#followers.delete(follower);
    }
  }
}

/** Each part of a very long line counts as a line. */
async function filtered(lines: readonly Line[], filter: LineFilter): Promise<Line[]> {
  const found = new Set(
    await filter.match(Buffer.from(lines.map(({ text }) => `${text}\n`).join(""), "latin1"), false),
  );
  return lines.filter((_, number) => found.has(number)).map((line) => ({ ...line, partial: false }));
}

/** Each of a thousand children may have an unfinished line, which together would not fit one message. */
function* batchesOf(lines: readonly Line[]): Generator<Batch> {
  for (const line of lines) yield { lines: [line], skippedBytes: 0 };
}

async function* batches(
  pieces: Iterable<Piece | Pause>,
  lines: Lines,
  signal: AbortSignal | undefined,
): AsyncGenerator<Batch> {
  let batch: Line[] = [];
  let bytes = 0;
  for (const piece of pieces) {
    if (!isPiece(piece)) await (piece ?? nextTurn());
    if (signal?.aborted) return;
    for (const line of isPiece(piece) ? lines.of(piece) : []) {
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
