import { chmodSync, closeSync, constants, lstatSync, mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../../errors.ts";
import type { SocketInspector, Sockets, SpawnRequest } from "../os.ts";
import { BACKLOG, type SocketAddress } from "../sockets.ts";
import type { Libc } from "./libc.ts";
import { closeOnExec } from "./pipes.ts";
import { SOL_SOCKET } from "./rights.ts";
import { replacingShellCommand } from "./shell.ts";
import { familyOf, sockaddrOf } from "./sockaddr.ts";
import { throughShell } from "./through-shell.ts";

const IS_LINUX = process.platform === "linux";
const REUSE_ADDRESS = [SOL_SOCKET, IS_LINUX ? 2 : 4] as const;
const REUSE_PORT = [SOL_SOCKET, IS_LINUX ? 15 : 0x200] as const;
const IPV6_ONLY = [41, IS_LINUX ? 26 : 27] as const;
/** These numbers are the same on Linux, macOS and the BSDs. */
const [SOCK_STREAM, SHUT_RD, POLLIN, F_SETFL] = [1, 0, 1, 4];
const LISTEN = "int listen(int, int)";

export class PosixSockets implements Sockets {
  readonly shellCommand = replacingShellCommand;
  readonly inspector: SocketInspector | undefined;
  readonly #libc: Libc;

  constructor(libc: Libc, inspector?: SocketInspector) {
    this.#libc = libc;
    this.inspector = inspector;
  }

  /** The socket is left blocking, as systemd leaves it, since a plain `accept` loop expects that. */
  listen(address: SocketAddress, beside: readonly number[]): number {
    const fd = this.#open(address);
    // Only for the moment of the bind, so that the port is never open to another program's socket.
    const sharing = beside.length > 0 ? [fd, ...beside] : [];
    try {
      if ("path" in address) {
        mkdirSync(dirname(address.path), { recursive: true });
        this.#removeIfStale(address);
      } else {
        this.#set(fd, REUSE_ADDRESS, true);
        if (address.host === "::") this.#set(fd, IPV6_ONLY, false);
      }
      for (const each of sharing) this.#set(each, REUSE_PORT, true);
      const sockaddr = sockaddrOf(this.#libc, address);
      this.#libc.must("int bind(int, void *, int)", fd, sockaddr, sockaddr.length);
      // Like a port on loopback, it is open to every user who can reach it.
      if ("path" in address) chmodSync(address.path, 0o666);
      this.#libc.must(LISTEN, fd, BACKLOG);
      return fd;
    } catch (error) {
      closeSync(fd);
      throw error;
    } finally {
      for (const each of sharing) this.#set(each, REUSE_PORT, false);
    }
  }

  renew(fd: number): void {
    this.#libc.must(LISTEN, fd, BACKLOG);
  }

  refuse(fd: number, address: SocketAddress): void {
    // On Linux this takes effect at once, whoever else still has the socket.
    const isShut = this.#libc.call("int shutdown(int, int)", fd, SHUT_RD) === 0;
    if ("path" in address && isShut) attempt(() => this.#removeIfStale(address));
  }

  hasWaiting(fd: number): boolean {
    const pollfd = Int32Array.of(fd, 0);
    const events = new Int16Array(pollfd.buffer, 4);
    events[0] = POLLIN;
    return this.#libc.call("int poll(void *, unsigned long, int)", pollfd, 1, 0) > 0 && events[1] === POLLIN;
  }

  /** Only the new process knows its pid before the program begins, so it begins as a shell. */
  handOver(request: SpawnRequest, fds: readonly number[]): SpawnRequest {
    const env = { ...request.env, LISTEN_FDS: String(fds.length) };
    return throughShell({ ...request, env, stdio: [...request.stdio, ...fds] }, "export LISTEN_PID=$$; ");
  }

  #open(address: SocketAddress): number {
    const fd = this.#libc.must("int socket(int, int, int)", familyOf(address), SOCK_STREAM, 0);
    closeOnExec(this.#libc, fd);
    return fd;
  }

  #set(fd: number, [level, option]: readonly [number, number], isOn: boolean): void {
    this.#libc.call(
      "int setsockopt(int, int, int, void *, int)",
      fd,
      level,
      option,
      Int32Array.of(Number(isOn)),
      4,
    );
  }

  /** Removes a socket's file at which nothing listens. Any other file is left alone. */
  #removeIfStale(address: { readonly path: string }): void {
    if (!lstatSync(address.path, { throwIfNoEntry: false })?.isSocket()) return;
    const fd = this.#open(address);
    const sockaddr = sockaddrOf(this.#libc, address);
    this.#libc.call("int fcntl(int, int, ...)", fd, F_SETFL, "int", constants.O_NONBLOCK);
    const isStale =
      this.#libc.call("int connect(int, void *, int)", fd, sockaddr, sockaddr.length) !== 0 &&
      this.#libc.errno === "ECONNREFUSED";
    closeSync(fd);
    if (isStale) rmSync(address.path, { force: true });
  }
}
