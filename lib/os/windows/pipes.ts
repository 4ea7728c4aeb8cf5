// Our end of a pipe is overlapped, or libuv would read it with a thread. A child's end is not, because
// few programs can use such a handle as their standard input or output.
import { randomUUID } from "node:crypto";
import { Socket, type SocketConstructorOpts } from "node:net";
import koffi from "koffi";
import type { InputPipe, OutputPipe, Pipe } from "../os.ts";
import { type Api, ERROR, type Handle, pack } from "./api.ts";
import { ACCESS, CREATE_FILE, DISPOSITION, SHARE } from "./files.ts";

export const PIPE_BYTES = 64 * 1024;
const MOST_READS_IN_A_DRAIN = 16;
const OPEN = { duplex: 3, firstInstance: 0x8_0000, overlapped: 0x4000_0000 } as const;
const REJECT_REMOTE_CLIENTS = 8;
const PEEK = "int PeekNamedPipe(intptr_t, void *, uint32_t, void *, void *, void *)";
const OVERLAPPED = koffi.struct({
  status: "uintptr_t",
  count: "uintptr_t",
  offset: "uint64_t",
  event: "intptr_t",
});

/** How the far end is opened for each use. "link" is a two-way channel between Heartwood's own processes. */
const FAR_ENDS = {
  output: { access: ACCESS.write + ACCESS.readAttributes, flags: 0 },
  input: { access: ACCESS.read + ACCESS.writeAttributes, flags: 0 },
  link: { access: ACCESS.read + ACCESS.write, flags: OPEN.overlapped },
} as const;

/** Opens both ends of a new pipe. It takes only one client, so if we can open it, no other process has. */
export function openPipe(api: Api, use: keyof typeof FAR_ENDS): Pipe<number> {
  const name = `\\\\.\\pipe\\heartwood-${randomUUID()}`;
  const near = api.must(
    api.kernel,
    "intptr_t CreateNamedPipeW(str16, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, void *)",
    name,
    OPEN.duplex | OPEN.firstInstance | OPEN.overlapped,
    REJECT_REMOTE_CLIENTS,
    1,
    PIPE_BYTES,
    PIPE_BYTES,
    0,
    null,
  );
  let theirs: number;
  try {
    const { access, flags } = FAR_ENDS[use];
    theirs = api.descriptorFor(
      api.must(api.kernel, CREATE_FILE, name, access, SHARE.none, null, DISPOSITION.existing, flags, 0),
    );
  } catch (error) {
    api.close(near);
    throw error;
  }
  return { ours: api.descriptorFor(near), theirs };
}

/** False once the pipe is empty and its far end has been closed. */
export function isConnected(api: Api, pipe: Handle): boolean {
  return api.kernel.call(PEEK, pipe, null, 0, null, null, null) !== 0;
}

/** Reads what the pipe holds at this moment, behind libuv's back, and returns its size. */
function readWaiting(api: Api, pipe: Handle, into: Buffer): number {
  const { kernel } = api;
  const size = new Uint32Array(1);
  if (!kernel.call(PEEK, pipe, null, 0, null, size, null) || size[0] === 0) return 0;
  const event = api.must(kernel, "intptr_t CreateEventW(void *, int, int, void *)", null, 1, 0, null);
  // The low bit keeps the completion out of libuv's port, where it would be taken for a request of its own.
  const overlapped = pack(OVERLAPPED, { event: event + 1 });
  const begun =
    kernel.call(
      "int ReadFile(intptr_t, void *, uint32_t, void *, void *)",
      pipe,
      into,
      into.length,
      null,
      overlapped,
    ) || api.lastError() === ERROR.ioPending;
  const done =
    begun && kernel.call("int GetOverlappedResult(intptr_t, void *, void *, int)", pipe, overlapped, size, 1);
  api.close(event);
  return done ? (size[0] ?? 0) : 0;
}

/** `hasEnded` tells whether the pipe is empty and has no writer left. */
export function openOutput(
  api: Api,
  scratch: Buffer,
  onData: (bytes: Buffer) => void,
  { ours: fd, theirs } = openPipe(api, "output"),
): Pipe<OutputPipe> & { hasEnded(): boolean } {
  const handle = api.handleOf(fd);
  const deliver = (size: number): boolean => {
    if (size > 0) onData(scratch.subarray(0, size));
    return size > 0;
  };
  // With `onread` the socket keeps nothing back, so whatever has not been delivered is still in the pipe.
  const options = { fd, readable: true, writable: false, onread: { buffer: scratch, callback: deliver } };
  const socket = new Socket(options as SocketConstructorOpts).on("error", () => {});
  const ours: OutputPipe = {
    drain() {
      for (let reads = 0; reads < MOST_READS_IN_A_DRAIN && !socket.destroyed; reads++)
        if (!deliver(readWaiting(api, handle, scratch))) return;
    },
    pause: () => void socket.pause(),
    resume: () => void socket.resume(),
    close: () => void socket.destroy(),
  };
  const hasEnded = (): boolean => socket.destroyed || !isConnected(api, handle);
  return { ours, theirs, hasEnded };
}

export function openInput(api: Api, { ours: fd, theirs } = openPipe(api, "input")): Pipe<InputPipe> {
  // A child need not read its input, so a broken pipe is no error.
  const socket = new Socket({ fd, readable: false, writable: true }).on("error", () => {});
  const ours: InputPipe = {
    write: (bytes) => new Promise((resolve) => socket.write(bytes, () => resolve())),
    close: () => void socket.destroy(),
  };
  return { ours, theirs };
}
