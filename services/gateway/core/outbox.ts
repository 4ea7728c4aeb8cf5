/** Past these, events are dropped. */
const EVENT_LIMITS = { count: 1000, bytes: 8 * 1024 * 1024 };
/** Past these the reader is given up on. A whole mailbox on top of a full load of events fits. */
const HARD_LIMITS = { count: 10_000, bytes: 32 * 1024 * 1024 };

/** A message, or the place where some events were left out. */
export type Outgoing<Message> = { readonly message: Message; readonly bytes: number } | { dropped: number };

/** What one connection has yet to read, in order. */
export class Outbox<Message> {
  readonly #queue: Outgoing<Message>[] = [];
  #bytes = 0;

  /** Adds a command or an answer, which must not be lost in silence. False means: close the connection. */
  add(message: Message, bytes: number): boolean {
    return this.#addWithin(HARD_LIMITS, message, bytes);
  }

  /** Adds an event, or else a note that it was dropped, and returns false. */
  addEvent(message: Message, bytes: number): boolean {
    if (this.#addWithin(EVENT_LIMITS, message, bytes)) return true;
    const last = this.#queue.at(-1);
    if (last && "dropped" in last) last.dropped += 1;
    else this.#queue.push({ dropped: 1 });
    return false;
  }

  take(): Outgoing<Message> | undefined {
    const next = this.#queue.shift();
    if (next && "bytes" in next) this.#bytes -= next.bytes;
    return next;
  }

  #addWithin(limits: typeof HARD_LIMITS, message: Message, bytes: number): boolean {
    if (this.#queue.length >= limits.count || this.#bytes + bytes > limits.bytes) return false;
    this.#queue.push({ message, bytes });
    this.#bytes += bytes;
    return true;
  }
}
