// Looks one TCP connection up through sock_diag(7). Reading /proc/net/tcp would take as long as there are connections.
import { closeSync } from "node:fs";
import { bytesOfHost, familyOf } from "../posix/sockaddr.ts";
import type { Connection } from "../sockets.ts";
import { errnoName, type Libc, O_CLOEXEC } from "./libc.ts";

const [AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG] = [16, 2, 4];
const [NLMSG_ERROR, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST] = [2, 20, 1];
const [IPPROTO_TCP, MSG_DONTWAIT] = [6, 0x40];
/** TCP states, as the kernel numbers them. */
const [ESTABLISHED, SYN_RECV] = [1, 3];

/** A `nlmsghdr` and then an `inet_diag_req_v2`, which names the server's end. */
function requestFor(libc: Libc, { client, server }: Connection): Buffer {
  const request = Buffer.alloc(72);
  new Uint32Array(request.buffer, 0, 1).set([request.length]);
  new Uint16Array(request.buffer, 4, 2).set([SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST]);
  request.set([familyOf(server), IPPROTO_TCP], 16);
  // Any state, and below, any cookie.
  request.fill(0xff, 20, 24);
  request.writeUInt16BE(server.port, 24);
  request.writeUInt16BE(client.port, 26);
  bytesOfHost(libc, server.host).copy(request, 28);
  bytesOfHost(libc, client.host).copy(request, 44);
  return request.fill(0xff, 64, 72);
}

/** The inode of the server's end, which it gets when it is accepted. Throws if the kernel has no sock_diag. */
export function serverEndOf(libc: Libc, connection: Connection): number | "waiting" | "closed" {
  const fd = libc.must("int socket(int, int, int)", AF_NETLINK, SOCK_DGRAM | O_CLOEXEC, NETLINK_SOCK_DIAG);
  const reply = Buffer.alloc(1024);
  try {
    const request = requestFor(libc, connection);
    libc.must("long send(int, void *, size_t, int)", fd, request, request.length, 0);
    libc.must("long recv(int, void *, size_t, int)", fd, reply, reply.length, MSG_DONTWAIT);
  } finally {
    closeSync(fd);
  }
  if (new Uint16Array(reply.buffer)[2] === NLMSG_ERROR) {
    // With no such connection the kernel describes the listener, so an error means that it cannot look at all.
    throw new Error(`sock_diag failed with ${errnoName(-(new Int32Array(reply.buffer)[4] ?? 0))}`);
  }
  // After the header comes an `inet_diag_msg`.
  const [state, inode = 0] = [reply[17], new Uint32Array(reply.buffer)[21]];
  if (state !== ESTABLISHED && state !== SYN_RECV) return "closed";
  return inode === 0 ? "waiting" : inode;
}
