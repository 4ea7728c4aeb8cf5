import type { DescMessage, DescService, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { GenService, GenServiceMethods } from "@bufbuild/protobuf/codegenv2";
import {
  ClientError,
  createChannel,
  createClient,
  type CallOptions as GrpcOptions,
  Metadata,
} from "nice-grpc";
import { childController, MAX_TIMER_MS } from "../async/wait.ts";
import { messageOf } from "../errors.ts";
import { Breaker, type BreakerState } from "./breaker.ts";
import { definitionOf, MAX_MESSAGE_BYTES } from "./definition.ts";
import { isNoAnswer, NO_ANSWER, REASON_TRAILER, RpcError, Status } from "./errors.ts";

const DEFAULT_DEADLINE_MS = 5000;

const CHANNEL_OPTIONS = {
  // grpc-js would back off for up to two minutes, and the breaker could not close until it tried again.
  "grpc.initial_reconnect_backoff_ms": 50,
  "grpc.max_reconnect_backoff_ms": 250,
  "grpc.keepalive_time_ms": 5000,
  "grpc.keepalive_timeout_ms": 10_000,
  "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_channelz": 0,
  "grpc.enable_retries": 0,
  "grpc.service_config_disable_resolution": 1,
};

export interface PeerOptions {
  /** Names the peer in errors and metrics. */
  readonly name: string;
  readonly address: string;
  readonly token?: string;
  readonly onBreakerChange?: (state: BreakerState) => void;
}

export interface CallOptions {
  /** Cancels the call, which then fails with CANCELLED. */
  readonly signal?: AbortSignal;
  /** The limit on a unary call, or on opening a stream. */
  readonly deadlineMs?: number;
  /** Sent in place of the peer's own, by a proxy. An empty one sends none. */
  readonly token?: string;
  /** Called once the server has accepted a stream. */
  readonly onOpen?: () => void;
}

type Method<Kind, In extends DescMessage, Out extends DescMessage> = Kind extends "unary"
  ? (request: MessageInitShape<In>, options?: CallOptions) => Promise<MessageShape<Out>>
  : Kind extends "server_streaming"
    ? (request: MessageInitShape<In>, options?: CallOptions) => AsyncIterable<MessageShape<Out>>
    : (
        requests: AsyncIterable<MessageInitShape<In>>,
        options?: CallOptions,
      ) => AsyncIterable<MessageShape<Out>>;

export type Client<Service extends DescService> =
  Service extends GenService<infer Methods extends GenServiceMethods>
    ? {
        readonly [Name in keyof Methods]: Method<
          Methods[Name]["methodKind"],
          Methods[Name]["input"],
          Methods[Name]["output"]
        >;
      }
    : never;

type RawMethod<Result> = (request: unknown, options: GrpcOptions) => Result;

/** One call in flight: its gRPC options, its deadline, and what its errors mean. */
interface Call {
  readonly options: GrpcOptions;
  readonly clearDeadline: () => void;
  readonly end: () => void;
  readonly explain: (error: unknown) => RpcError;
}

/**
 * The only way to call a service. Every call gets the token, a deadline and this peer's breaker, and
 * fails with an RpcError.
 */
export class Peer {
  readonly name: string;
  readonly #options: PeerOptions;
  readonly #channel: ReturnType<typeof createChannel>;
  readonly #breaker: Breaker;
  #closed = false;

  constructor(options: PeerOptions) {
    this.name = options.name;
    this.#options = options;
    this.#channel = createChannel(options.address, undefined, CHANNEL_OPTIONS);
    this.#breaker = new Breaker({
      failures: 5,
      resetMs: 1000,
      isFailure: isNoAnswer,
      refusal: () => new RpcError(Status.UNAVAILABLE, NO_ANSWER.breakerOpen, `${this.#who} is not answering`),
      onChange: options.onBreakerChange,
    });
  }

  get breakerState(): BreakerState {
    return this.#breaker.state;
  }

  get #who(): string {
    return `${this.name} at ${this.#options.address}`;
  }

  client<Service extends DescService>(service: Service): Client<Service> {
    const raw = createClient(definitionOf(service), this.#channel) as unknown as Record<
      string,
      RawMethod<never>
    >;
    const methods = service.methods.map(({ localName, methodKind }) => {
      const method = raw[localName] as RawMethod<never>;
      const guarded = (request: unknown, options: CallOptions = {}) =>
        methodKind === "unary"
          ? this.#unary(method, request, options)
          : this.#stream(method, request, options);
      return [localName, guarded];
    });
    return Object.fromEntries(methods) as Client<Service>;
  }

  /** Counts a request on a stream that went unanswered. */
  recordUnanswered(): void {
    this.#breaker.recordFailure();
  }

  close(): void {
    this.#closed = true;
    this.#breaker.dispose();
    this.#channel.close();
  }

  async #unary(
    method: RawMethod<Promise<unknown>>,
    request: unknown,
    options: CallOptions,
  ): Promise<unknown> {
    const call = this.#begin(options);
    try {
      return await this.#breaker.run(() =>
        method(request, call.options).catch((error) => Promise.reject(call.explain(error))),
      );
    } finally {
      call.end();
    }
  }

  async *#stream(
    method: RawMethod<AsyncIterable<unknown>>,
    request: unknown,
    options: CallOptions,
  ): AsyncGenerator<unknown> {
    const call = this.#begin(options);
    try {
      // Our servers send their headers as soon as they accept a stream, before any message.
      const { responses, first } = await this.#breaker.run(async () => {
        let onHeader = (): void => {};
        const accepted = new Promise<void>((resolve) => {
          onHeader = resolve;
        });
        const responses = method(request, { ...call.options, onHeader })[Symbol.asyncIterator]();
        const first = responses.next();
        await Promise.race([accepted, first]).catch((error) => Promise.reject(call.explain(error)));
        return { responses, first };
      });
      call.clearDeadline();
      options.onOpen?.();
      try {
        for (let next = await first; !next.done; next = await responses.next()) yield next.value;
      } catch (error) {
        const failure = call.explain(error);
        if (isNoAnswer(failure) && !this.#closed) this.#breaker.recordFailure();
        throw failure;
      }
    } finally {
      call.end();
    }
  }

  #begin({ signal, deadlineMs = DEFAULT_DEADLINE_MS, token = this.#options.token }: CallOptions): Call {
    if (this.#closed)
      throw new RpcError(Status.CANCELLED, "CANCELLED", `the client for ${this.name} is closed`);
    const controller = childController(signal);
    let timedOut = false;
    let reason: string | undefined;
    const timer = setTimeout(
      () => {
        timedOut = true;
        controller.abort();
      },
      Math.min(deadlineMs, MAX_TIMER_MS),
    );
    return {
      options: {
        signal: controller.signal,
        metadata: Metadata(token ? { authorization: `Bearer ${token}` } : {}),
        onTrailer: (trailer) => {
          reason = trailer.get(REASON_TRAILER);
        },
      },
      clearDeadline: () => clearTimeout(timer),
      end: () => {
        clearTimeout(timer);
        controller.abort();
      },
      explain: (error) => {
        if (timedOut) {
          return new RpcError(
            Status.DEADLINE_EXCEEDED,
            NO_ANSWER.timedOut,
            `${this.#who} did not answer in ${deadlineMs / 1000} s`,
          );
        }
        if (signal?.aborted) return new RpcError(Status.CANCELLED, "CANCELLED", "the call was cancelled");
        if (error instanceof RpcError) return error;
        if (!(error instanceof ClientError))
          return new RpcError(Status.INTERNAL, "INTERNAL", messageOf(error));
        // Our servers give every error a reason, so one of these without it comes from the transport.
        const lost = [Status.UNAVAILABLE, Status.CANCELLED, Status.INTERNAL].includes(error.code);
        if (reason === undefined && lost) {
          return new RpcError(
            Status.UNAVAILABLE,
            NO_ANSWER.unreachable,
            `${this.#who} cannot be reached: ${error.details}`,
          );
        }
        return new RpcError(error.code, reason ?? Status[error.code], error.details);
      },
    };
  }
}
