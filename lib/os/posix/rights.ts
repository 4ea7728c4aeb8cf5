// Passes descriptors over a Unix socket, as SCM_RIGHTS messages.
import koffi from "koffi";
import type { Libc } from "./libc.ts";

/** Linux takes no more in one message. */
export const MOST_DESCRIPTORS = 253;

const IS_LINUX = process.platform === "linux";
const WORD = koffi.sizeof("size_t");
export const SOL_SOCKET = IS_LINUX ? 1 : 0xffff;
const SCM_RIGHTS = 1;
/** Linux's, which come first in a socket with SO_PASSCRED. They are a pid, a uid and a gid. */
const CREDENTIALS = { type: 2, bytes: Math.ceil(12 / WORD) * WORD } as const;
const MSG_PEEK = 2;
const MSG_DONTWAIT = IS_LINUX ? 0x40 : 0x80;
/** Where a cmsghdr has its level and its type, and where the descriptors follow it. */
const LEVEL_AT = IS_LINUX ? WORD : 4;
const DATA_AT = IS_LINUX ? WORD + 8 : process.platform === "darwin" ? 12 : 8 + WORD;

// On macOS and the BSDs the two lengths are ints, which a little-endian word holds just as well.
const MSGHDR = koffi.struct({
  name: "void *",
  nameLength: "uint32_t",
  parts: koffi.pointer(koffi.struct({ base: "void *", length: "size_t" })),
  partCount: "size_t",
  control: "void *",
  controlLength: "size_t",
  flags: "int",
});

const MSGHDR_POINTER = koffi.pointer(MSGHDR);

export interface Message {
  readonly bytes: Buffer;
  readonly fds: readonly number[];
  readonly sender?: { readonly pid: number; readonly uid: number };
}

function headerOf(bytes: Buffer, control: Buffer): unknown {
  const parts = { base: bytes, length: bytes.length };
  const header = {
    name: null,
    nameLength: 0,
    parts,
    partCount: 1,
    control,
    controlLength: control.length,
    flags: 0,
  };
  return koffi.as(header, MSGHDR_POINTER);
}

/** Throws if the socket has no room. There must be at least one descriptor. */
export function sendMessage(libc: Libc, socket: number, { bytes, fds }: Message): void {
  const control = Buffer.alloc(DATA_AT + 4 * fds.length);
  control.writeUInt32LE(control.length, 0);
  control.writeInt32LE(SOL_SOCKET, LEVEL_AT);
  control.writeInt32LE(SCM_RIGHTS, LEVEL_AT + 4);
  for (const [index, fd] of fds.entries()) control.writeInt32LE(fd, DATA_AT + 4 * index);
  libc.must("intptr_t sendmsg(int, void *, int)", socket, headerOf(bytes, control), MSG_DONTWAIT);
}

/** Reads the next message into `buffer`, if one is waiting. The caller owns its descriptors. */
export function receiveMessage(
  libc: Libc,
  socket: number,
  buffer: Buffer,
  peek = false,
): Message | undefined {
  const control = Buffer.alloc(2 * DATA_AT + CREDENTIALS.bytes + 4 * (MOST_DESCRIPTORS + 1));
  const flags = MSG_DONTWAIT | (peek ? MSG_PEEK : 0);
  const length = libc.call("intptr_t recvmsg(int, void *, int)", socket, headerOf(buffer, control), flags);
  if (length < 0) return undefined;
  const hasSender = IS_LINUX && control.readInt32LE(LEVEL_AT + 4) === CREDENTIALS.type;
  const rights = hasSender ? control.subarray(DATA_AT + CREDENTIALS.bytes) : control;
  const count = Math.max(rights.readUInt32LE(0) - DATA_AT, 0) / 4;
  return {
    bytes: buffer.subarray(0, length),
    fds: Array.from({ length: count }, (_, index) => rights.readInt32LE(DATA_AT + 4 * index)),
    ...(hasSender && {
      sender: { pid: control.readInt32LE(DATA_AT), uid: control.readUInt32LE(DATA_AT + 4) },
    }),
  };
}
