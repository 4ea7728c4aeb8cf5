import { closeSync, constants, fchmodSync, mkdirSync, openSync, rmSync, statSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { codeOf } from "../../errors.ts";
import type { InputPipe, OutputPipe, Pipe } from "../os.ts";
import { type Libc, type Poller, poll } from "./libc.ts";
import { tick } from "./ticker.ts";

/** A pipe holds 64 KB unless its writer enlarges it, which without privilege stops at 1 MB. */
const READ_BYTES = 64 * 1024;
const MOST_READS_IN_A_DRAIN = 16;
/** These numbers are the same on Linux, macOS and the BSDs. */
const [F_SETFD, FD_CLOEXEC] = [2, 1];
const MKFIFO = "int mkfifo(const char *, int)";
/** How mkfifo fails on a file system that has none. FAT gives EPERM, 9p and SMB EOPNOTSUPP, and FUSE ENOSYS. */
const NO_FIFOS = ["EPERM", "ENOTSUP", "EOPNOTSUPP", "ENOSYS", "EINVAL"];
const SOCKET = { unix: 1, stream: 1, datagram: 2 } as const;
/** Descriptors that are kept free for databases, connections, probes and reading about processes. */
const SPARE_DESCRIPTORS = 80;
/**
 * Besides its pipes, a run has one descriptor set aside: to watch it by once it is adopted, or to keep its log open.
 * Both only save CPU time, so as many runs as this share of the limit may go without.
 */
const SHARE_WITHOUT = 0.01;
const MOST_PIPES_OF_A_RUN = 3;

interface Ends extends Pipe<number> {
  /** Calls back when our end may be ready. `onReady` says whether bytes have moved. */
  watch(onReady: () => boolean): Poller;
}

/**
 * Both ends are opened for reading and writing, so the child gets no SIGPIPE and no end of input while
 * the supervisor is away.
 */
function openFifo(libc: Libc, name: string): Pipe<number> {
  // The first try fails if its folder is missing, or if something else has its name.
  if (!statSync(name, { throwIfNoEntry: false })?.isFIFO() && libc.call(MKFIFO, name, 0o600) !== 0) {
    rmSync(name, { force: true });
    mkdirSync(dirname(name), { recursive: true, mode: 0o700 });
    libc.must(MKFIFO, name, 0o600);
  }
  const ours = openSync(name, constants.O_RDWR | constants.O_NONBLOCK);
  try {
    // The pipe is open to all, so that a child that runs as another user can open /dev/stdout. Its folder keeps
    // others out.
    fchmodSync(ours, 0o666);
    return { ours, theirs: openSync(name, constants.O_RDWR) };
  } catch (error) {
    closeSync(ours);
    throw error;
  }
}

export function lacksFifos(libc: Libc, folder: string): boolean {
  const probe = join(folder, "lock.fifo");
  const isLacking = libc.call(MKFIFO, probe, 0o600) !== 0 && NO_FIFOS.includes(libc.errno);
  rmSync(probe, { force: true });
  return isLacking;
}

/** fcntl is declared as variadic, because Apple's processors pass such arguments in another way. */
export function closeOnExec(libc: Libc, fd: number): void {
  libc.call("int fcntl(int, int, ...)", fd, F_SETFD, "int", FD_CLOEXEC);
}

/** macOS has no pipe2 and no SOCK_CLOEXEC. Only this thread spawns, so two steps leak nothing. */
function pairFrom(libc: Libc, signature: string, ...args: number[]): [number, number] {
  const ends = new Int32Array(2);
  libc.must(signature, ...args, ends);
  for (const fd of ends) closeOnExec(libc, fd);
  return [ends[0] ?? -1, ends[1] ?? -1];
}

export function plainPipe(libc: Libc, weRead: boolean): Pipe<number> {
  const [reader, writer] = pairFrom(libc, "int pipe(void *)");
  return weRead ? { ours: reader, theirs: writer } : { ours: writer, theirs: reader };
}

export function socketPair(libc: Libc, type: "stream" | "datagram" = "stream"): [number, number] {
  return pairFrom(libc, "int socketpair(int, int, int, void *)", SOCKET.unix, SOCKET[type], 0);
}

function openEnds(libc: Libc, name: string | null, weRead: boolean, pollsFifos: boolean): Ends {
  const polled = (ends: Pipe<number>): Ends => ({
    ...ends,
    watch: (onReady) => poll(ends.ours, weRead ? "readable" : "writable", onReady),
  });
  try {
    if (name !== null) {
      const fifo = openFifo(libc, name);
      return pollsFifos ? polled(fifo) : { ...fifo, watch: tick };
    }
  } catch (error) {
    // On a full disk a child still starts, though its output would not outlive the supervisor.
    if (!["ENOSPC", "EDQUOT", "EROFS", ...NO_FIFOS].includes(codeOf(error) ?? "")) throw error;
  }
  return polled(plainPipe(libc, weRead));
}

/** One read in each turn of the event loop, so that a flood from one child starves nothing else. */
function openOutput(
  libc: Libc,
  { ours: fd, theirs, watch }: Ends,
  scratch: Buffer,
  onData: (bytes: Buffer) => void,
): Pipe<OutputPipe> {
  let closed = false;
  const read = (): boolean => {
    // Node.js's own read would make an error, with its stack trace, of each empty pipe.
    const size = closed ? 0 : libc.call("long read(int, void *, size_t)", fd, scratch, scratch.length);
    if (size === -1 && ["EAGAIN", "EWOULDBLOCK", "EINTR"].includes(libc.errno)) return false;
    // A terminal tells of its end with EIO.
    if (size === -1 && libc.errno !== "EIO")
      throw new Error(`a child's output cannot be read: ${libc.errno}`);
    if (size <= 0) poller.stop();
    else onData(scratch.subarray(0, size));
    return size > 0;
  };
  const poller = watch(read);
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

function openInput({ ours: fd, theirs, watch }: Ends): Pipe<InputPipe> {
  let closed = false;
  let moved = false;
  let wake = (): void => {};
  const poller = watch(() => {
    poller.stop();
    wake();
    return moved;
  });
  poller.stop();
  const writeAll = async (bytes: Uint8Array): Promise<void> => {
    for (let offset = 0; offset < bytes.length && !closed; ) {
      try {
        offset += writeSync(fd, bytes, offset);
        moved = true;
      } catch (error) {
        if (codeOf(error) === "EPIPE" || codeOf(error) === "EIO") return;
        if (codeOf(error) !== "EAGAIN") throw error;
        await new Promise<void>((resolve) => {
          wake = resolve;
          poller.start();
        });
        moved = false;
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

/** A host's pipes, counted, because they are what uses up its descriptors. */
export class Pipes {
  readonly #libc: Libc;
  readonly #pollsFifos: boolean;
  readonly #scratch = Buffer.allocUnsafe(READ_BYTES);
  readonly #open = new Set<object>();

  /** On macOS, libuv refuses to poll a FIFO from version 1.49, because kqueue is unreliable with one. */
  constructor(libc: Libc, { pollsFifos } = { pollsFifos: true }) {
    this.#libc = libc;
    this.#pollsFifos = pollsFifos;
  }

  output(name: string | null, onData: (bytes: Buffer) => void): Pipe<OutputPipe> {
    return this.#counted(
      openOutput(this.#libc, openEnds(this.#libc, name, true, this.#pollsFifos), this.#scratch, onData),
    );
  }

  input(name: string | null): Pipe<InputPipe> {
    return this.#counted(openInput(openEnds(this.#libc, name, false, this.#pollsFifos)));
  }

  /** Takes over two descriptors that are open already, and whose far ends the child gets in some other way. */
  around(
    reader: number,
    writer: number,
    onData: (bytes: Buffer) => void,
  ): { output: OutputPipe; input: InputPipe } {
    const endsOf = (ours: number, direction: "readable" | "writable"): Ends => ({
      ours,
      theirs: -1,
      watch: (onReady) => poll(ours, direction, onReady),
    });
    return {
      output: this.#counted(openOutput(this.#libc, endsOf(reader, "readable"), this.#scratch, onData)).ours,
      input: this.#counted(openInput(endsOf(writer, "writable"))).ours,
    };
  }

  /** Throws unless there are descriptors for this many runs. */
  checkRoom(runs: number): void {
    const limit = this.#limit;
    if (this.#open.size + Math.max(runs - limit * SHARE_WITHOUT, 0) + SPARE_DESCRIPTORS < limit) return;
    throw new Error(
      `Heartwood's limit of ${limit} open files has no room for another child; raise it (ulimit -n, LimitNOFILE)`,
    );
  }

  /** Whether this many descriptors can be held beside the pipes, with room left for the pipes of runs still to be adopted. */
  canSpare(descriptors: number): boolean {
    const limit = this.#limit;
    const forPipes = this.#open.size + limit * SHARE_WITHOUT * MOST_PIPES_OF_A_RUN;
    return descriptors + forPipes + SPARE_DESCRIPTORS < limit;
  }

  get #limit(): number {
    return this.#libc.call("int getdtablesize()");
  }

  #counted<End extends { close(): void }>({ ours, theirs }: Pipe<End>): Pipe<End> {
    this.#open.add(ours);
    const close = (): void => {
      this.#open.delete(ours);
      ours.close();
    };
    return { ours: { ...ours, close }, theirs };
  }
}
