// What the supervisor tells the preload. It travels as JSON in one environment variable.
import type { SocketAddress } from "../os/sockets.ts";

export const HANDOVER_VARIABLE = "HEARTWOOD_LISTEN";

export interface HandedSocket {
  readonly address: SocketAddress;
  /** By this the preload knows that a descriptor is still the socket, whatever stood between us and the program. */
  readonly inode: number;
  /** Node.js cannot copy a descriptor, so there are several, for a program that listens, closes and listens again. */
  readonly fds: readonly number[];
}

export interface Handover {
  readonly sockets: readonly HandedSocket[];
  readonly stopSignal: string;
  readonly stopTimeoutMs: number;
  /** What was added to NODE_OPTIONS. */
  readonly option: string;
}
