import { closeSync, fstatSync, readdirSync } from "node:fs";
import { codeOf } from "../../errors.ts";
import type { ProcessId, SocketInspector } from "../os.ts";
import { SOL_SOCKET } from "../posix/rights.ts";
import { sockaddrOf } from "../posix/sockaddr.ts";
import type { Connection, SocketAddress } from "../sockets.ts";
import type { Libc } from "./libc.ts";
import { numbersIn, pathOfDescriptor, readProc } from "./proc.ts";
import { serverEndOf } from "./sock-diag.ts";
import { otherOwnerOf, withFileIds } from "./users.ts";

/** The numbers of accept and accept4. */
const ACCEPT_CALLS: Readonly<Record<string, readonly number[]>> = {
  x64: [43, 288],
  arm64: [202, 242],
  riscv64: [202, 242],
};
const [SYS_PIDFD_OPEN, SYS_PIDFD_GETFD] = [434, 438];
const SO_ACCEPTCONN = 30;
const EPOLL = "anon_inode:[eventpoll]";

/** What each of a process's descriptors is open on, by its number. */
type Descriptors = ReadonlyMap<number, string>;

function linkOf(inode: number | string): string {
  return `socket:[${inode}]`;
}

function descriptorsOf(pid: number): Descriptors {
  try {
    return new Map(
      readdirSync(`/proc/${pid}/fd`).map((fd) => [Number(fd), pathOfDescriptor(pid, Number(fd))]),
    );
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ESRCH") return new Map();
    throw error;
  }
}

/** The system call in which each of the process's sleeping threads is, with its first argument. */
function sleepersIn(pid: number): { call: number; fd: number }[] {
  return numbersIn(`/proc/${pid}/task`).flatMap((thread) => {
    if (!/\) S [^)]*$/.test(readProc(`${pid}/task/${thread}/stat`))) return [];
    const [call = -1, fd = -1] = readProc(`${pid}/task/${thread}/syscall`).split(" ").map(Number);
    return [{ call, fd }];
  });
}

/** The sockets that an epoll descriptor watches. The format is in proc_pid_fdinfo(5). */
function watchedBy(pid: number, epoll: number): string[] {
  const lines = readProc(`${pid}/fdinfo/${epoll}`).matchAll(/^tfd:.* ino:([\da-f]+)/gm);
  return [...lines].map(([, inode]) => linkOf(Number(`0x${inode}`)));
}

/** The sockets that its sleeping threads wait for, in accept(2) or through epoll. */
function awaitedBy(pid: number, descriptors: Descriptors): string[] {
  return sleepersIn(pid).flatMap(({ call, fd }) => {
    if (descriptors.get(fd) === EPOLL) return watchedBy(pid, fd);
    return ACCEPT_CALLS[process.arch]?.includes(call) ? (descriptors.get(fd) ?? []) : [];
  });
}

function hasAny(links: readonly string[], fds: readonly number[]): boolean {
  return fds.some((fd) => links.includes(linkOf(fstatSync(fd).ino)));
}

export class LinuxSocketInspector implements SocketInspector {
  readonly #libc: Libc;

  constructor(libc: Libc) {
    this.#libc = libc;
  }

  isWaiting(members: readonly ProcessId[], fds: readonly number[]): boolean {
    const links = this.#inspect(members, (pid, descriptors) => [
      ...[...descriptors].flatMap(([fd, link]) => (link === EPOLL ? watchedBy(pid, fd) : [])),
      ...awaitedBy(pid, descriptors),
    ]);
    return hasAny(links, fds);
  }

  isIdle(members: readonly ProcessId[], fds: readonly number[]): boolean {
    return hasAny(this.#inspect(members, awaitedBy), fds);
  }

  acceptorsOf(
    members: readonly ProcessId[],
    connections: readonly Connection[],
  ): ("member" | "other" | "none")[] {
    const ends = connections.map((connection) => serverEndOf(this.#libc, connection));
    const open = ends.some((end) => typeof end === "number") ? this.#linksOf(members) : new Set();
    return ends.map((end) => (end === "waiting" ? "none" : open.has(linkOf(end)) ? "member" : "other"));
  }

  hasAcceptedAt(members: readonly ProcessId[], path: string): boolean {
    const open = this.#linksOf(members);
    const name = Buffer.from(path).toString("latin1");
    // An accepted socket is listed under its listener's path, in state 03. The columns are in proc_net(5).
    return [...readProc("net/unix").matchAll(/^(?:\S+ ){5}03 +(\d+) (.*)$/gm)].some(
      ([, inode = "", at]) => at === name && open.has(linkOf(inode)),
    );
  }

  /** It takes the right to trace the process, which Yama denies to all but root once we are not its ancestor. */
  copyFrom(members: readonly ProcessId[], address: SocketAddress): number | undefined {
    for (const { pid } of members) {
      const descriptors = this.#inspect([{ pid }], (_, all) => [...all]);
      const pidfd = this.#libc.call("long syscall(long, int, int)", SYS_PIDFD_OPEN, pid, 0);
      if (pidfd < 0) continue;
      try {
        for (const [fd, link] of descriptors) {
          if (!link.startsWith("socket:")) continue;
          const copy = this.#libc.call("long syscall(long, int, int, int)", SYS_PIDFD_GETFD, pidfd, fd, 0);
          if (copy >= 0 && this.#listensAt(copy, address)) return copy;
          if (copy >= 0) closeSync(copy);
        }
      } finally {
        closeSync(pidfd);
      }
    }
    return undefined;
  }

  #listensAt(fd: number, address: SocketAddress): boolean {
    const [isListening, name, size] = [new Int32Array(1), Buffer.alloc(128), Uint32Array.of(128)];
    const GETSOCKOPT = "int getsockopt(int, int, int, void *, void *)";
    this.#libc.call(GETSOCKOPT, fd, SOL_SOCKET, SO_ACCEPTCONN, isListening, Uint32Array.of(4));
    this.#libc.call("int getsockname(int, void *, void *)", fd, name, size);
    return isListening[0] === 1 && name.subarray(0, size[0]).equals(sockaddrOf(this.#libc, address));
  }

  #linksOf(members: readonly ProcessId[]): Set<string> {
    return new Set(this.#inspect(members, (_, descriptors) => [...descriptors.values()]));
  }

  #inspect<T>(
    members: readonly { pid: number }[],
    read: (pid: number, descriptors: Descriptors) => T[],
  ): T[] {
    return members.flatMap(({ pid }) => {
      const look = (): T[] => read(pid, descriptorsOf(pid));
      const owner = otherOwnerOf(pid);
      return owner ? withFileIds(this.#libc, owner, look) : look();
    });
  }
}
