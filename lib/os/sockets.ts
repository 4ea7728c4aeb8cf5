// The addresses of listening sockets.

/** What fits in a `sockaddr_un` on every system. */
export const MAX_SOCKET_PATH_BYTES = 103;
/** The system lowers this to its own limit, which on Linux is `net.core.somaxconn`. */
export const BACKLOG = 65_535;

/** `host` is an IP address, and `path` is absolute. */
export interface TcpAddress {
  readonly host: string;
  readonly port: number;
}
export type SocketAddress = TcpAddress | { readonly path: string };

/** The two ends of a TCP connection that this process has made. */
export interface Connection {
  readonly client: TcpAddress;
  readonly server: TcpAddress;
}
