import type { SocketAddress } from "../../../../lib/os/sockets.ts";
import { TestConnection } from "./test-connection.ts";

/** A wait is a problem once it has lasted this long. */
const STALLED_MS = 2000;

/**
 * Finds out how long connections wait on one socket. A busy server's queue may never be empty, though each wait is
 * short. So when the queue stays occupied, a connection of our own joins it and is timed.
 */
export class QueueWatch {
  readonly #address: SocketAddress;
  #wasOccupied = false;
  #timed: { readonly connection: TestConnection; readonly sinceMs: number } | undefined;

  constructor(address: SocketAddress) {
    this.#address = address;
  }

  sample(isOccupied: boolean, nowMs: number): void {
    if (!isOccupied || this.#timed?.connection.state === "answered") this.close();
    // One that could not connect, as when the queue is full, has still not been served. Another takes over its wait.
    else if (this.#timed?.connection.state === "failed")
      this.#timed = { ...this.#timed, connection: new TestConnection(this.#address).hangUp() };
    else if (this.#wasOccupied)
      this.#timed ??= { connection: new TestConnection(this.#address).hangUp(), sinceMs: nowMs };
    this.#wasOccupied = isOccupied;
  }

  /** How long ours has waited, if that is too long. */
  stalledMs(nowMs: number): number | undefined {
    const waitedMs =
      this.#timed && this.#timed.connection.state !== "answered" ? nowMs - this.#timed.sinceMs : 0;
    return waitedMs >= STALLED_MS ? waitedMs : undefined;
  }

  close(): void {
    this.#timed?.connection.close();
    this.#timed = undefined;
  }
}
