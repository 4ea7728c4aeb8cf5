import { connect, type Socket } from "node:net";
import type { Connection, SocketAddress } from "../../../../lib/os/sockets.ts";

/** A server that writes to a closed connection gets an error, so ours reads on for this long. */
const LINGER_MS = 1000;

/** A connection to a held socket that sends nothing. It shows whether connections are accepted, and by whom. */
export class TestConnection {
  readonly socket: Socket;
  /** "answered" means that the server has written to it or closed it. */
  state: "connecting" | "open" | "answered" | "failed" = "connecting";

  constructor(address: SocketAddress) {
    const isWildcard = "host" in address && (address.host === "0.0.0.0" || address.host === "::");
    this.socket = connect({ ...address, ...(isWildcard && { host: "127.0.0.1" }) });
    this.socket.on("connect", () => this.#become("open"));
    this.socket.on("error", () => this.#become("failed"));
  }

  /** Undefined unless it is an open TCP connection. */
  get ends(): Connection | undefined {
    const { localAddress, localPort, remoteAddress, remotePort } = this.socket;
    if (this.state !== "open" || !localAddress || !localPort || !remoteAddress || !remotePort)
      return undefined;
    return {
      client: { host: localAddress, port: localPort },
      server: { host: remoteAddress, port: remotePort },
    };
  }

  /** Says that no request will come, so that the server closes it as soon as it has accepted it. */
  hangUp(): this {
    const onAnswer = (): void => this.#become("answered");
    this.socket.on("data", onAnswer).on("end", onAnswer).end();
    return this;
  }

  close(): void {
    if (!this.socket.writableEnded) this.hangUp();
    setTimeout(() => this.socket.destroy(), LINGER_MS).unref();
  }

  #become(state: TestConnection["state"]): void {
    if (this.state !== "answered") this.state = state;
  }
}
