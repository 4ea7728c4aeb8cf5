import { logPrefixOf } from "../../../lib/tasks/id.ts";

const NEWLINE = 0x0a;

/** Begins each line that a task writes with its id. One serves both stdout and stderr, which share a log. */
export class TaskOutput {
  /** Whose line has no newline yet. */
  #openLine: { readonly task: string | undefined } | undefined;

  /** What to write for a chunk of a task's output, or of the worker's own. Another's open line is ended first. */
  tag(task: string | undefined, chunk: Uint8Array): Uint8Array {
    if (chunk.length === 0) return chunk;
    const continues = this.#openLine !== undefined && this.#openLine.task === task;
    const parts: Uint8Array[] = this.#openLine && !continues ? [Uint8Array.of(NEWLINE)] : [];
    const prefix = Buffer.from(task === undefined ? "" : logPrefixOf(task));
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
      if (start > 0 || !continues) parts.push(prefix);
      parts.push(chunk.subarray(start, end));
      start = end;
    }
    this.#openLine = chunk.at(-1) === NEWLINE ? undefined : { task };
    return Buffer.concat(parts);
  }
}

/** Tags all that this thread writes to stdout and stderr from now on with the task that is writing. */
export function tagStandardStreams(currentTask: () => string | undefined): void {
  const output = new TaskOutput();
  for (const stream of [process.stdout, process.stderr]) {
    const write = stream.write.bind(stream) as (chunk: unknown, ...rest: unknown[]) => boolean;
    stream.write = (chunk: unknown, ...rest: unknown[]): boolean => {
      const encoding = typeof rest[0] === "string" ? (rest[0] as BufferEncoding) : undefined;
      const bytes = typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk;
      return write(bytes instanceof Uint8Array ? output.tag(currentTask(), bytes) : bytes, ...rest);
    };
  }
}
