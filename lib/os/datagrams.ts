export interface Datagram {
  /** Valid only during the call that is given it. */
  readonly bytes: Buffer;
  /** Set where the system vouches for who sent it. */
  readonly sender?: { readonly pid: number; readonly uid: number };
}

export interface DatagramReader {
  /** Delivers all that is waiting, now. */
  drain(): void;
  /** Leaves the socket open. */
  stop(): void;
}
