import type { IncomingMessage, ServerResponse } from "node:http";
import type { Http2Session } from "node:http2";
import { Server, type Socket } from "node:net";
import { performance } from "node:perf_hooks";

/**
 * A client may reuse an idle connection at the very moment at which it is closed, and its request then fails. So the
 * connection is left open for this long, and a request that comes is answered with `Connection: close`.
 */
const IDLE_MS = 1000;
/** How long a client may be silent before its first request, or in the middle of sending one. */
const SILENT_MS = 3000;

interface Tracked {
  /** The response to its latest request. */
  response?: ServerResponse;
  bytesRead?: number;
  /** When it is closed if nothing more comes. */
  closeAtMs?: number;
}

function askToClose(response: ServerResponse | undefined): void {
  if (response && !response.headersSent) response.shouldKeepAlive = false;
}

/** Follows one server's connections, so that it can stop taking new ones and lose no request. */
export class Drain {
  /** The servers that pass their connections on to it. */
  others: readonly Server[] = [];
  readonly #server: Server;
  readonly #isHttp: boolean;
  readonly #isTls: boolean;
  readonly #silentMs: number;
  readonly #connections = new Map<Socket, Tracked>();
  readonly #sessions = new Set<Http2Session>();
  /** Those that carry another protocol, such as WebSocket. Only the program knows how to end them. */
  #upgraded = 0;
  /** All that were accepted and are open, with TLS even before their handshake. */
  #accepted = 0;
  #beganAtMs: number | undefined;
  /** The program is not told that its server has closed until it has asked for that. */
  #closing: "no" | "by_us" | "by_program" = "no";

  constructor(server: Server, patienceMs: number) {
    this.#server = server;
    this.#isHttp = "keepAliveTimeout" in server && !("updateSettings" in server);
    this.#isTls = "setSecureContext" in server;
    this.#silentMs = Math.min(SILENT_MS, patienceMs);
    // A listener would not do: it would change what the server does with an upgrade, and some libraries remove all.
    const { emit, close } = server;
    server.emit = (...args: unknown[]): boolean => this.#see(args) && Reflect.apply(emit, server, args);
    server.close = (callback?: (error?: Error) => void): Server => {
      const was = this.#closing;
      this.#closing = "by_program";
      for (const other of this.others) if (other.listening) other.close();
      if (was === "no" || was === "by_program") return close.call(server, callback);
      if (callback) server.once("close", callback);
      // On a server that no longer listens, this still emits "close" once the last connection has ended.
      return close.call(server);
    };
  }

  /** Stops accepting, and closes the connections that are done. Returns whether any is left to wait for. */
  advance(hasHandler: boolean): boolean {
    const nowMs = performance.now();
    this.#beganAtMs ??= nowMs;
    // An HTTP server's own `close` would end the idle connections at once.
    if (this.#server.listening) {
      this.#closing = "by_us";
      for (const each of [this.#server, ...this.others]) Server.prototype.close.call(each);
    }
    for (const session of this.#sessions) session.close();
    if (!this.#isHttp) return this.#sessions.size > 0 || (!hasHandler && this.#accepted > 0);
    for (const [socket, tracked] of this.#connections) this.#closeIfDone(socket, tracked, nowMs);
    const isShakingHands = this.#accepted > this.#connections.size + this.#upgraded;
    return this.#connections.size > 0 || (isShakingHands && nowMs < this.#beganAtMs + this.#silentMs);
  }

  #closeIfDone(socket: Socket, tracked: Tracked, nowMs: number): void {
    const { response, closeAtMs, bytesRead } = tracked;
    askToClose(response);
    tracked.bytesRead = socket.bytesRead;
    if (response && !response.writableFinished) tracked.closeAtMs = undefined;
    else if (closeAtMs === undefined)
      tracked.closeAtMs = nowMs + Math.min(response ? IDLE_MS : SILENT_MS, this.#silentMs);
    else if (bytesRead !== socket.bytesRead) tracked.closeAtMs = nowMs + this.#silentMs;
    else if (nowMs >= closeAtMs) socket.destroy();
  }

  /** Returns whether the program is to have the event. */
  #see([event, first, second]: readonly unknown[]): boolean {
    switch (event) {
      case "request":
      case "checkContinue":
      case "checkExpectation": {
        const tracked = this.#connections.get((first as IncomingMessage).socket);
        if (tracked) tracked.response = second as ServerResponse;
        if (tracked && this.#beganAtMs !== undefined) askToClose(tracked.response);
        break;
      }
      case "connection":
        this.#accepted += 1;
        (first as Socket).once("close", () => this.#accepted--);
        if (!this.#isTls) this.#track(first as Socket);
        break;
      case "secureConnection":
        this.#track(first as Socket);
        break;
      case "upgrade":
      case "connect":
        if (!this.#connections.delete(second as Socket)) break;
        this.#upgraded += 1;
        (second as Socket).once("close", () => this.#upgraded--);
        break;
      case "session":
        this.#sessions.add(first as Http2Session);
        (first as Http2Session).once("close", () => this.#sessions.delete(first as Http2Session));
        break;
      case "close":
        if (this.#closing === "by_us") return false;
        // After our `close` and the program's, it can come twice.
        if (this.#beganAtMs !== undefined) this.#closing = "by_us";
        break;
    }
    return true;
  }

  #track(socket: Socket): void {
    if (!this.#isHttp) return;
    this.#connections.set(socket, {});
    socket.once("close", () => this.#connections.delete(socket));
  }
}
