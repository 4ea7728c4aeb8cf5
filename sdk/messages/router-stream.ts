import type { JsonValue, MessageInitShape } from "@bufbuild/protobuf";
import { type ExchangeRequestSchema, RouterService } from "../../gen/heartwood/router/v1/router_pb.ts";
import { type IPCMessage, MessageType } from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { keepOpen } from "../../lib/client/retry.ts";
import { formatDuration } from "../../lib/config/units.ts";
import { checkPayloadSize, resultOf } from "../../lib/messages/protocol.ts";
import type { Peer } from "../../lib/rpc/client.ts";
import { NO_ANSWER, RpcError, Status } from "../../lib/rpc/errors.ts";
import { toDuration } from "../../lib/rpc/time.ts";
import { isOutage, type Report } from "../problems.ts";

const MAX_UNANSWERED = 10_000;
const MAX_UNANSWERED_BYTES = 64 * 1024 * 1024;
/** The router times a request itself, and its error is more exact than ours. This is how late that may arrive. */
const GRACE_MS = 3000;
/** An idle stream would keep the program alive, so it is closed; but not between one request and the next. */
const LINGER_MS = 100;

export interface StreamOwner {
  /** Whether the stream must stay open with nothing to send. */
  isListening(): boolean;
  /** What each new stream must say first. */
  firstMessages(): IPCMessage[];
  /** Takes all that is not the answer to an `ask`. It must not throw. */
  receive(message: IPCMessage): void;
  readonly report: Report;
}

interface PendingRequest {
  readonly message: IPCMessage;
  /** For a command whose reply is wanted. */
  readonly replyByMs: number | undefined;
  readonly settle: (answer: IPCMessage | RpcError) => void;
}

const unreachable = (message: string): RpcError =>
  new RpcError(Status.UNAVAILABLE, NO_ANSWER.unreachable, message);

/**
 * The stream to the router, open for just as long as it is needed. A message waits while the gateway is
 * away, but is never sent twice: one that was on a stream when it broke fails.
 */
export class RouterStream {
  readonly #gateway: Peer;
  readonly #owner: StreamOwner;
  readonly #notifier = new Notifier();
  readonly #unsent = new Map<string, PendingRequest>();
  readonly #sent = new Map<string, PendingRequest>();
  /** For the open stream, if there is one: what goes ahead of the requests. */
  #queued: IPCMessage[] | undefined;
  #wanted: AbortController | undefined;
  #idle: NodeJS.Timeout | undefined;
  #lastId = 0;
  #bytes = 0;

  constructor(gateway: Peer, owner: StreamOwner) {
    this.#gateway = gateway;
    this.#owner = owner;
  }

  get isOpen(): boolean {
    return this.#queued !== undefined;
  }

  /** Sends what has meaning only on the open stream, such as a reply. With none, it is dropped. */
  tell(message: IPCMessage): void {
    this.#queued?.push(message);
    this.update();
  }

  /** The result in the message's answer: its target's reply, or else the router's confirmation. */
  async ask(message: IPCMessage, timeoutMs: number, wantsReply = false): Promise<JsonValue> {
    checkPayloadSize(message);
    const bytes = message.payload.length;
    if (this.#unsent.size + this.#sent.size >= MAX_UNANSWERED || this.#bytes + bytes > MAX_UNANSWERED_BYTES)
      throw new RpcError(Status.RESOURCE_EXHAUSTED, "TOO_MANY_MESSAGES", "too many messages are unanswered");
    const messageId = String(++this.#lastId);
    const answer = await new Promise<IPCMessage | RpcError>((resolve) => {
      const waited = formatDuration(timeoutMs);
      let timer = setTimeout(() => {
        if (this.#unsent.has(messageId))
          return settle(unreachable(`the gateway could not be reached in ${waited}`));
        timer = setTimeout(
          () => {
            this.#gateway.recordUnanswered();
            settle(
              new RpcError(
                Status.DEADLINE_EXCEEDED,
                NO_ANSWER.timedOut,
                `the gateway did not answer in ${waited}`,
              ),
            );
          },
          wantsReply ? GRACE_MS : 0,
        );
      }, timeoutMs);
      const settle = (result: IPCMessage | RpcError): void => {
        clearTimeout(timer);
        this.#unsent.delete(messageId);
        this.#sent.delete(messageId);
        this.#bytes -= bytes;
        this.update();
        resolve(result);
      };
      const replyByMs = wantsReply ? performance.now() + timeoutMs : undefined;
      this.#unsent.set(messageId, { message: { ...message, messageId }, replyByMs, settle });
      this.#bytes += bytes;
      this.update();
    });
    if (answer instanceof RpcError) throw answer;
    return resultOf(answer);
  }

  /** Opens or closes the stream to suit. Call it when the owner's `isListening` may have changed. */
  update(): void {
    this.#notifier.notify();
    clearTimeout(this.#idle);
    if (this.#unsent.size + this.#sent.size === 0 && !this.#owner.isListening()) {
      if (this.#wanted) this.#idle = setTimeout(() => this.#hangUp(), LINGER_MS);
    } else if (!this.#wanted) {
      this.#wanted = new AbortController();
      void keepOpen(
        this.#wanted.signal,
        (signal) => this.#run(signal),
        (error) => this.#onFailure(error),
      );
    }
  }

  #hangUp(): void {
    this.#wanted?.abort();
    this.#wanted = undefined;
    this.#queued = undefined;
  }

  async #run(signal: AbortSignal): Promise<void> {
    let queued: IPCMessage[] | undefined;
    const onOpen = (): void => {
      if (signal.aborted) return;
      queued = this.#owner.firstMessages();
      this.#queued = queued;
      this.#notifier.notify();
    };
    const requests = this.#notifier.stream(() => queued && this.#take(queued), signal);
    try {
      for await (const { message } of this.#gateway
        .client(RouterService)
        .exchange(requests, { signal, onOpen })) {
        if (!message) continue;
        const isAnswer = message.type === MessageType.RESPONSE || message.type === MessageType.ERROR;
        if (isAnswer && message.correlationId !== "") this.#sent.get(message.correlationId)?.settle(message);
        else this.#owner.receive(message);
      }
    } finally {
      if (queued && this.#queued === queued) {
        this.#queued = undefined;
        queued = undefined;
        const lost = "the connection to the gateway broke; the message may or may not have been delivered";
        for (const request of this.#sent.values()) request.settle(unreachable(lost));
      }
    }
  }

  #take(queued: IPCMessage[]): MessageInitShape<typeof ExchangeRequestSchema> | undefined {
    if (queued.length > 0) return { message: queued.shift() };
    for (const [id, request] of this.#unsent) {
      this.#unsent.delete(id);
      this.#sent.set(id, request);
      const { message, replyByMs } = request;
      return { message, timeout: toDuration(replyByMs && Math.max(1, replyByMs - performance.now())) };
    }
    return undefined;
  }

  /** Waiting would not mend a refusal, such as that of a bad token. */
  #onFailure(error: unknown): void {
    if (isOutage(error)) return;
    this.#owner.report("the connection to the router failed", error);
    if (error instanceof RpcError) for (const request of this.#unsent.values()) request.settle(error);
  }
}
