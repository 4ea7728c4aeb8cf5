import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";

export interface ConnectionLimits {
  /** Connections on which no valid token has been shown. */
  readonly anonymous: number;
  readonly authenticated: number;
}

/** There is room for each of the 20,000 processes that a config can describe. */
export const CONNECTION_LIMITS: ConnectionLimits = { anonymous: 1000, authenticated: 25_000 };
/** A client holds back further calls on its connection until one of these has ended. */
export const MAX_STREAMS_PER_CONNECTION = 10_000;

/** A connection that has been quiet for this long is asked whether it is still there. */
export const KEEPALIVE_MS = 10_000;

/** As grpc-js names a call's peer. */
export function peerOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress}:${remotePort}`;
}

/**
 * Bounds the connections to one port. A new one is always accepted, and the oldest anonymous one is closed,
 * so that idle connections can neither use up our descriptors nor keep out anyone who has a token.
 */
export class ConnectionLimiter {
  readonly #limits: ConnectionLimits;
  /** Oldest first. */
  readonly #anonymous = new Map<string, Socket>();
  readonly #authenticated = new Set<Socket>();

  constructor(limits = CONNECTION_LIMITS) {
    this.#limits = limits;
  }

  /** Takes in each connection that this process accepts on a port, until the signal fires. */
  watch(port: number, signal: AbortSignal): void {
    const onAccept = (message: unknown): void => {
      const { socket } = message as { socket: Socket };
      if (socket.localPort === port) this.#admit(socket);
    };
    subscribe("net.server.socket", onAccept);
    signal.addEventListener("abort", () => unsubscribe("net.server.socket", onAccept));
  }

  isAuthenticated(socket: Socket): boolean {
    return this.#authenticated.has(socket);
  }

  /** A peer has shown a valid token. If there is no room among the authenticated, it is treated as anonymous. */
  markAuthenticated(peer: string): void {
    const socket = this.#anonymous.get(peer);
    if (!socket || this.#authenticated.size >= this.#limits.authenticated) return;
    this.#anonymous.delete(peer);
    this.#authenticated.add(socket);
  }

  #admit(socket: Socket): void {
    // TCP then closes it if its peer vanishes. grpc-js has no option for this.
    socket.setKeepAlive(true, KEEPALIVE_MS);
    const peer = peerOf(socket);
    // One peer's port can be connected to two of our addresses.
    this.#anonymous.get(peer)?.destroy();
    this.#anonymous.set(peer, socket);
    socket.once("close", () => {
      this.#authenticated.delete(socket);
      if (this.#anonymous.get(peer) === socket) this.#anonymous.delete(peer);
    });
    for (const [oldest, oldestSocket] of this.#anonymous) {
      if (this.#anonymous.size <= this.#limits.anonymous) break;
      this.#anonymous.delete(oldest);
      oldestSocket.destroy();
    }
  }
}
