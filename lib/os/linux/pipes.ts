import {
  closeSync,
  constants,
  existsSync,
  fchmodSync,
  mkdirSync,
  openSync,
  readSync,
  writeSync,
} from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../../errors.ts";
import type { InputPipe, OutputPipe, Pipe } from "../os.ts";
import { type Libc, O_CLOEXEC, poll } from "./libc.ts";

/** A pipe holds 64 KB unless its writer enlarges it, which without privilege stops at 1 MB. */
export const READ_BYTES = 64 * 1024;
const MOST_READS_IN_A_DRAIN = 16;

/**
 * Both ends are opened for reading and writing, so the child gets no SIGPIPE and no end of input while
 * the supervisor is away.
 */
function openFifo(libc: Libc, name: string): Pipe<number> {
  if (!existsSync(name)) {
    mkdirSync(dirname(name), { recursive: true, mode: 0o700 });
    libc.must("int mkfifo(const char *, int)", name, 0o600);
  }
  const ours = openSync(name, constants.O_RDWR | constants.O_NONBLOCK);
  try {
    // Its folder keeps others out, and a child that runs as another user can still open /dev/stdout.
    fchmodSync(ours, 0o666);
    return { ours, theirs: openSync(name, constants.O_RDWR) };
  } catch (error) {
    closeSync(ours);
    throw error;
  }
}

export function plainPipe(libc: Libc): { reader: number; writer: number } {
  const ends = new Int32Array(2);
  libc.must("int pipe2(void *, int)", ends, O_CLOEXEC);
  const [reader = -1, writer = -1] = ends;
  return { reader, writer };
}

function openEnds(libc: Libc, name: string | null, weRead: boolean): Pipe<number> {
  try {
    if (name !== null) return openFifo(libc, name);
  } catch (error) {
    // On a full disk a child still starts, though its output would not outlive the supervisor.
    if (!["ENOSPC", "EDQUOT", "EROFS"].includes(codeOf(error) ?? "")) throw error;
  }
  const { reader, writer } = plainPipe(libc);
  return weRead ? { ours: reader, theirs: writer } : { ours: writer, theirs: reader };
}

/** One read in each turn of the event loop, so that a flood from one child starves nothing else. */
export function openOutput(
  libc: Libc,
  name: string | null,
  scratch: Buffer,
  onData: (bytes: Buffer) => void,
): Pipe<OutputPipe> {
  const { ours: fd, theirs } = openEnds(libc, name, true);
  let closed = false;
  const read = (): boolean => {
    let size: number;
    try {
      size = closed ? 0 : readSync(fd, scratch);
    } catch (error) {
      if (codeOf(error) === "EAGAIN") return false;
      throw error;
    }
    if (size === 0) poller.stop();
    else onData(scratch.subarray(0, size));
    return size > 0;
  };
  const poller = poll(fd, "readable", read);
  const ours: OutputPipe = {
    drain() {
      for (let reads = 0; reads < MOST_READS_IN_A_DRAIN && read(); reads++);
    },
    pause: () => poller.stop(),
    resume: () => poller.start(),
    close() {
      if (closed) return;
      closed = true;
      poller.close();
      closeSync(fd);
    },
  };
  return { ours, theirs };
}

export function openInput(libc: Libc, name: string | null): Pipe<InputPipe> {
  const { ours: fd, theirs } = openEnds(libc, name, false);
  let closed = false;
  let wake = (): void => {};
  const poller = poll(fd, "writable", () => {
    poller.stop();
    wake();
  });
  poller.stop();
  const writeAll = async (bytes: Uint8Array): Promise<void> => {
    for (let offset = 0; offset < bytes.length && !closed; ) {
      try {
        offset += writeSync(fd, bytes, offset);
      } catch (error) {
        if (codeOf(error) === "EPIPE") return;
        if (codeOf(error) !== "EAGAIN") throw error;
        await new Promise<void>((resolve) => {
          wake = resolve;
          poller.start();
        });
      }
    }
  };
  let last = Promise.resolve();
  const ours: InputPipe = {
    write(bytes) {
      const next = (): Promise<void> => writeAll(bytes);
      last = last.then(next, next);
      return last;
    },
    close() {
      if (closed) return;
      closed = true;
      poller.close();
      closeSync(fd);
      wake();
    },
  };
  return { ours, theirs };
}
