import { writeSync } from "node:fs";
import { Writable } from "node:stream";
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
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    const stream = new Writable({
      write(bytes: Buffer, _encoding, done) {
        writeAll(fd, bytes);
        done();
      },
    });
    Object.defineProperty(process, name, { value: stream, configurable: true });
  }
}
