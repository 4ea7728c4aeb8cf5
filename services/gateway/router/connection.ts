import type { IPCMessage } from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import type { Caller } from "../../../lib/access/tokens.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { childController } from "../../../lib/async/wait.ts";
import { errorMessage, ROUTER, routerError } from "../../../lib/messages/protocol.ts";
import { matchesTopic, patternProblem } from "../../../lib/messages/topics.ts";
import type { RpcError } from "../../../lib/rpc/errors.ts";
import { Outbox } from "../core/outbox.ts";

const MAX_SUBSCRIPTIONS = 256;
/** Stands for the rest of the envelope, so that empty messages count toward a bound in bytes too. */
const ENVELOPE_BYTES = 256;

export function sizeOf(message: IPCMessage): number {
  return message.payload.length + message.correlationId.length + message.target.length + ENVELOPE_BYTES;
}

export function fromRouter(message: IPCMessage): IPCMessage {
  return { ...message, source: ROUTER, timestamp: BigInt(Date.now()) };
}

function checkPattern(pattern: string): void {
  const problem = patternProblem(pattern);
  if (problem) throw routerError("BAD_MESSAGE", problem);
}

/** One client of the router, over any transport: who it is, what it follows, and what it has yet to read. */
export class Connection {
  /** The source of what it sends. No child can be named as an operator is, since `system` is reserved. */
  readonly path: string;
  readonly run: number;
  readonly isChild: boolean;
  readonly #patterns = new Set<string>();
  readonly #outbox = new Outbox<IPCMessage>();
  readonly #notifier = new Notifier();
  readonly #over: AbortController;
  #failure: RpcError | undefined;

  /** It lasts until the signal fires, or its reader falls too far behind. */
  constructor(caller: Caller, signal: AbortSignal) {
    this.isChild = caller.scope === "child";
    this.path = caller.scope === "child" ? caller.path : `system/${caller.scope}`;
    this.run = caller.scope === "child" ? caller.run : 0;
    this.#over = childController(signal);
  }

  get signal(): AbortSignal {
    return this.#over.signal;
  }

  close(): void {
    this.#over.abort();
  }

  subscribe(pattern: string): void {
    checkPattern(pattern);
    if (this.#patterns.size >= MAX_SUBSCRIPTIONS && !this.#patterns.has(pattern))
      throw routerError(
        "BAD_MESSAGE",
        `a connection can follow ${MAX_SUBSCRIPTIONS} topics; "prefix*" covers many`,
      );
    this.#patterns.add(pattern);
  }

  unsubscribe(pattern: string): void {
    checkPattern(pattern);
    this.#patterns.delete(pattern);
  }

  follows(topic: string): boolean {
    for (const pattern of this.#patterns) if (matchesTopic(pattern, topic)) return true;
    return false;
  }

  send(message: IPCMessage): void {
    if (this.signal.aborted) return;
    if (this.#outbox.add(message, sizeOf(message))) {
      this.#notifier.notify();
      return;
    }
    this.#failure = routerError("SLOW_READER", "too many answers were left unread; connect again");
    // Closing changes the mailboxes, and the router may be in the middle of another change.
    queueMicrotask(() => this.close());
  }

  /** False if the event was dropped, which the reader is told in its place. */
  sendEvent(event: IPCMessage): boolean {
    this.#notifier.notify();
    return this.#outbox.addEvent(event, sizeOf(event));
  }

  /** What the transport must write. It ends with the connection, and throws if the router ended that. */
  async *outgoing(): AsyncGenerator<IPCMessage> {
    for await (const next of this.#notifier.stream(() => this.#outbox.take(), this.signal)) {
      if ("message" in next) yield next.message;
      else {
        const message = `${next.dropped} events were dropped, because they came faster than they were read`;
        yield fromRouter(errorMessage("", { reason: "EVENTS_DROPPED", message, dropped: next.dropped }));
      }
    }
    if (this.#failure) throw this.#failure;
  }
}
