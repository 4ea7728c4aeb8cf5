import { timestampFromDate, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import type { LogLine, ReadLogsResponse } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Connection } from "../connection.ts";
import { follow } from "../supervisor.ts";
import { hasColour, inert, paint, type Style } from "./terminal.ts";
import { shortTime } from "./time.ts";

const PATH_STYLES: readonly Style[] = ["cyan", "green", "yellow", "magenta", "blue"];
const NEWLINE = Buffer.from("\n");

export interface LogQuery {
  readonly path: string;
  readonly lines: number | undefined;
  readonly since: Date | undefined;
  readonly until?: Date;
  readonly grep?: string;
  readonly ignoreCase?: boolean;
}

/** The bytes as the child wrote them. A line that one child has left open is ended before another's begins. */
export class RawLines {
  #openPath: string | undefined;

  lines(lines: readonly LogLine[]): Buffer {
    const parts: Uint8Array[] = [];
    for (const { path, data, partial } of lines) {
      if (this.#openPath !== undefined && this.#openPath !== path) parts.push(NEWLINE);
      parts.push(data);
      if (!partial) parts.push(NEWLINE);
      this.#openPath = partial ? path : undefined;
    }
    return Buffer.concat(parts);
  }
}

/** A child may colour its lines on a terminal, but no more than that. */
export function tamed(text: string): string {
  const line = text.replace(/\r$/, "");
  if (!line.includes("\x1b")) return inert(line);
  // biome-ignore lint/suspicious/noControlCharactersInRegex: it looks for colour codes
  const pieces = line.split(/(\x1b\[[\d;]*m)/);
  const colours = hasColour(process.stdout);
  const kept = pieces.map((piece, index) => (index % 2 === 0 ? inert(piece) : colours ? piece : "")).join("");
  return colours && pieces.length > 1 ? `${kept}\x1b[0m` : kept;
}

/** Puts the time and the child's path before each line, in a column that widens as needed. */
export class Prefixer {
  readonly #styles = new Map<string, Style>();
  /** The children whose last line has no newline yet. */
  readonly #unfinished = new Set<string>();
  /** The one among them whose line the output ends in. */
  #openPath: string | undefined;
  #width: number;

  constructor(width = 0) {
    this.#width = width;
  }

  line(time: LogLine["time"], path: string, text: string, style?: Style): string {
    if (!this.#styles.has(path) && !style)
      this.#styles.set(path, PATH_STYLES[this.#styles.size % PATH_STYLES.length] ?? "cyan");
    this.#width = Math.max(this.#width, path.length);
    const end = this.#openPath === undefined ? "" : "\n";
    this.#openPath = undefined;
    return `${end}${paint("dim", shortTime(time))} ${paint(style ?? this.#styles.get(path), `${inert(path).padEnd(this.#width)} |`)} ${text}\n`;
  }

  lines(lines: readonly LogLine[]): string {
    for (const { path } of lines) this.#width = Math.max(this.#width, path.length);
    return lines.map((line) => this.#part(line)).join("");
  }

  /** The rest of a line follows its beginning, or gets a prefix of its own if something has come between. */
  #part({ time, path, data, partial }: LogLine): string {
    const text = tamed(Buffer.from(data).toString());
    const isRest = this.#unfinished.delete(path);
    if (partial) this.#unfinished.add(path);
    if (isRest && text === "" && this.#openPath !== path) return "";
    const whole = this.#openPath === path ? `${text}\n` : this.line(time, path, text);
    this.#openPath = partial ? path : undefined;
    return partial ? whole.slice(0, -1) : whole;
  }
}

export function reportSkipped({ skippedBytes }: ReadLogsResponse): void {
  if (skippedBytes > 0)
    console.error(`heartwood: ${skippedBytes} bytes came too fast to show; the log files have them`);
}

/** Follows the logs, and goes on from the same line when the supervisor is replaced. */
export function followLogs(
  connection: Connection,
  query: LogQuery,
  onBatch: (batch: ReadLogsResponse) => Promise<void>,
  signal?: AbortSignal,
): Promise<void> {
  // `counts` has the bytes shown of each child's lines of that time, since a line may have been shown only in part.
  let newest: { wallMs: number; counts: Map<string, number> } | undefined;
  return follow(
    connection,
    async (supervisor) => {
      const resumed = newest && { wallMs: newest.wallMs, counts: new Map(newest.counts) };
      const sinceMs = resumed?.wallMs ?? query.since?.getTime();
      const request = {
        path: query.path,
        grep: query.grep,
        ignoreCase: query.ignoreCase,
        until: query.until && timestampFromDate(query.until),
        follow: true,
        lines: resumed ? undefined : query.lines,
        since: sinceMs === undefined ? undefined : timestampFromMs(sinceMs),
      };
      const openedAtMs = Date.now();
      try {
        for await (const batch of supervisor.readLogs(request, { signal })) {
          const lines = batch.lines.flatMap((line) => {
            const { path, time, data, partial } = line;
            const wallMs = time ? timestampMs(time) : 0;
            const bytes = data.length + (partial ? 0 : 1);
            const unskipped = wallMs === resumed?.wallMs ? (resumed.counts.get(path) ?? 0) : 0;
            const repeated = Math.min(unskipped, bytes);
            if (repeated > 0) resumed?.counts.set(path, unskipped - repeated);
            if (repeated === bytes) return [];
            if (!newest || wallMs > newest.wallMs) newest = { wallMs, counts: new Map() };
            if (wallMs === newest.wallMs)
              newest.counts.set(path, (newest.counts.get(path) ?? 0) + bytes - repeated);
            return repeated === 0 ? line : { ...line, data: data.subarray(repeated) };
          });
          await onBatch({ ...batch, lines });
        }
      } finally {
        if (query.lines !== undefined) newest ??= { wallMs: openedAtMs, counts: new Map() };
      }
    },
    signal,
  );
}
