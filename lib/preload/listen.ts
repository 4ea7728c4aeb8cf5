import type { Cluster } from "node:cluster";
import { fstatSync } from "node:fs";
import { Server, type ServerOpts } from "node:net";
import { resolve } from "node:path";
import { BACKLOG } from "../os/sockets.ts";
import type { HandedSocket } from "./handover.ts";

interface Target {
  readonly port?: unknown;
  readonly path?: unknown;
  readonly fd?: unknown;
  readonly exclusive?: unknown;
  readonly signal?: AbortSignal;
}

/** What the first argument of `listen` asks for, in any of its forms. */
function targetOf(first: unknown): Target {
  if (typeof first === "object" && first !== null) return first;
  return typeof first === "string" && Number.isNaN(Number(first)) ? { path: first } : { port: first };
}

function isOpenOn(fd: number, { inode }: HandedSocket): boolean {
  try {
    const stats = fstatSync(fd);
    return stats.isSocket() && stats.ino === inode;
  } catch {
    return false;
  }
}

/** The host that the program names does not count, since the config says who may connect. */
function isMeant(socket: HandedSocket, { port, path, fd }: Target): boolean {
  const { address } = socket;
  if (typeof fd === "number") return isOpenOn(fd, socket);
  if ("port" in address) return Number(port) === address.port;
  // With only a path held, PORT is that path.
  const given = path ?? port;
  return typeof given === "string" && resolve(given) === address.path;
}

/** A worker of `cluster` has its primary listen for it, so it is the primary that gets the socket. */
function asksPrimary({ exclusive }: Target): boolean {
  return !exclusive && (require("node:cluster") as Cluster).isWorker;
}

/**
 * Gives a server that listens at a held address the held socket. If the port is held on several hosts, the others
 * each get a server that passes its connections on.
 */
export function redirectListen(
  sockets: readonly HandedSocket[],
  onTaken: (server: Server, others: readonly Server[]) => void,
): void {
  const { listen } = Server.prototype;
  const users = new Map<HandedSocket, Server>();
  Server.prototype.listen = function (this: Server, ...args: unknown[]): Server {
    const target = targetOf(args[0]);
    const [first, ...rest] = sockets.flatMap((socket) => {
      if (this.listening || users.get(socket)?.listening || !isMeant(socket, target)) return [];
      const fd =
        typeof target.fd === "number" ? target.fd : socket.fds.find((each) => isOpenOn(each, socket));
      return fd === undefined ? [] : [{ socket, fd }];
    });
    if (!first || asksPrimary(target)) return Reflect.apply(listen, this, args);

    const { allowHalfOpen, pauseOnConnect, noDelay, keepAlive } = this as ServerOpts;
    const others = rest.map(({ socket, fd }) => {
      const other = new Server({ allowHalfOpen, pauseOnConnect, noDelay, keepAlive });
      other.on("connection", (connection) => this.emit("connection", connection));
      other.on("error", (error) => this.emit("error", error));
      users.set(socket, other);
      return Reflect.apply(listen, other, [{ fd }, BACKLOG]) as Server;
    });
    users.set(first.socket, this);
    target.signal?.addEventListener("abort", () => this.close(), { once: true });
    const callback = args[args.length - 1];
    Reflect.apply(listen, this, [
      { fd: first.fd },
      BACKLOG,
      ...(typeof callback === "function" ? [callback] : []),
    ]);
    // Node.js does not know the path of a socket that it did not bind.
    const { address } = first.socket;
    if ("path" in address) this.address = () => (this.listening ? address.path : null);
    onTaken(this, others);
    return this;
  };
}
