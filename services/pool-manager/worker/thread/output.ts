import { writeSync } from "node:fs";
import { codeOf } from "../../../../lib/errors.ts";

const FULL_PIPE_RETRY_MS = 2;

function writeAll(fd: number, bytes: Buffer): void {
  for (let offset = 0; offset < bytes.length; ) {
    try {
      offset += writeSync(fd, bytes, offset);
    } catch (error) {
      // Output that has nowhere to go is no reason to fail a task.
      if (codeOf(error) !== "EAGAIN") return;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, FULL_PIPE_RETRY_MS);
    }
  }
}

/**
 * Makes this thread write straight to the process's stdout and stderr. Node.js would queue its output for
 * the main thread, without a bound while a task computes, and drop that queue when the thread is terminated.
 */
export function writeOutputDirectly(): void {
  // The streams themselves must stay: if a preloaded module has printed, the console already holds them.
  for (const [index, stream] of [process.stdout, process.stderr].entries()) {
    stream._writev = (writes, done) => {
      for (const { chunk, encoding } of writes)
        writeAll(index + 1, typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
      done();
    };
  }
}
