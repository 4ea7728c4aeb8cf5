// Socket addresses as the C library lays them out.
import type { SocketAddress } from "../sockets.ts";
import type { Libc } from "./libc.ts";

const AF_UNIX = 1;
const AF_INET = 2;
const AF_INET6: Readonly<Record<string, number>> = { linux: 10, darwin: 30, freebsd: 28 };

/** For a host that is known to be an IP address. Node.js's own test takes 4 ms to compile. */
const isIPv6 = (host: string): boolean => host.includes(":");

export function familyOf(address: SocketAddress): number {
  if ("path" in address) return AF_UNIX;
  return isIPv6(address.host) ? (AF_INET6[process.platform] ?? 24) : AF_INET;
}

/** An IP address in 4 or 16 bytes. */
export function bytesOfHost(libc: Libc, host: string): Buffer {
  const bytes = Buffer.alloc(isIPv6(host) ? 16 : 4);
  libc.must("int inet_pton(int, const char *, void *)", familyOf({ host, port: 0 }), host, bytes);
  return bytes;
}

export function sockaddrOf(libc: Libc, address: SocketAddress): Buffer {
  let bytes: Buffer;
  if ("path" in address) bytes = Buffer.from(`\0\0${address.path}\0`);
  else {
    const host = bytesOfHost(libc, address.host);
    bytes = Buffer.alloc(host.length === 4 ? 16 : 28);
    bytes.writeUInt16BE(address.port, 2);
    host.copy(bytes, host.length === 4 ? 4 : 8);
  }
  // The BSDs and macOS give the first byte to the length.
  const family = familyOf(address);
  bytes.set(
    process.platform === "linux" ? new Uint8Array(Uint16Array.of(family).buffer) : [bytes.length, family],
  );
  return bytes;
}
