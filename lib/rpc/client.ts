import type { DescMessage, DescService, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { GenService, GenServiceMethods } from "@bufbuild/protobuf/codegenv2";
import { connectivityState } from "@grpc/grpc-js";
import {
  type Channel,
  ClientError,
  createChannel,
  createClient,
  type CallOptions as GrpcOptions,
  Metadata,
} from "nice-grpc";
import type { TlsFiles } from "../access/tls.ts";
import { childController, MAX_TIMER_MS } from "../async/wait.ts";
import { messageOf } from "../errors.ts";
import { Breaker, type BreakerState } from "./breaker.ts";
import { definitionOf, MAX_MESSAGE_BYTES, targetOf } from "./definition.ts";
import { Dialer } from "./dialer.ts";
import { isNoAnswer, NO_ANSWER, REASON_TRAILER, RpcError, Status } from "./errors.ts";
import { Standing } from "./standing.ts";

const DEFAULT_DEADLINE_MS = 5000;
/** Where packets are dropped, TCP tries ever more rarely, and would find the way open again a minute late. */
const REDIAL_MS = 6500;

const CHANNEL_OPTIONS = {
  // grpc-js would back off for up to two minutes, and the breaker could not close until it tried again.
  "grpc.initial_reconnect_backoff_ms": 50,
  "grpc.max_reconnect_backoff_ms": 250,
  // A container that is started again can have a new address.
  "grpc.dns_min_time_between_resolutions_ms": 1000,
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
  readonly tls?: TlsFiles;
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

/** A channel, and the clients that have been made on it. */
interface Line {
  readonly dialer: Dialer;
  readonly channel: Channel;
  /** By the service's name. */
  readonly clients: Map<string, Record<string, RawMethod<never>>>;
}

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
  readonly standing = new Standing();
  readonly #options: PeerOptions;
  readonly #breaker: Breaker;
  #line: Line | undefined;
  #closed = false;

  constructor(options: PeerOptions) {
    this.name = options.name;
    this.#options = options;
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
    const methods = service.methods.map(({ localName, methodKind }) => {
      const method: RawMethod<never> = (request, options) =>
        (this.#rawClient(service)[localName] as RawMethod<never>)(request, options);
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
    this.#hangUp();
  }

  #isConnected({ channel }: Line): boolean {
    return channel.getConnectivityState(false) === connectivityState.READY;
  }

  #hangUp(): void {
    const line = this.#line;
    if (line && !this.#isConnected(line)) line.dialer.abandon();
    line?.channel.close();
    this.#line = undefined;
  }

  #rawClient(service: DescService): Record<string, RawMethod<never>> {
    const dialedAtMs = this.#line?.dialer.dialedAtMs ?? Number.POSITIVE_INFINITY;
    if (this.#line && performance.now() - dialedAtMs > REDIAL_MS && !this.#isConnected(this.#line))
      this.#hangUp();
    if (!this.#line) {
      const { address, tls } = this.#options;
      const dialer = new Dialer(address, tls);
      const channel = createChannel(targetOf(address), dialer, CHANNEL_OPTIONS);
      this.#line = { dialer, channel, clients: new Map() };
    }
    const { channel, clients } = this.#line;
    const client = clients.get(service.typeName) ?? (createClient(definitionOf(service), channel) as never);
    clients.set(service.typeName, client);
    return client;
  }

  async #unary(
    method: RawMethod<Promise<unknown>>,
    request: unknown,
    options: CallOptions,
  ): Promise<unknown> {
    const call = this.#begin(options);
    try {
      const response = await this.#breaker.run(() =>
        method(request, call.options).catch((error) => Promise.reject(call.explain(error))),
      );
      this.standing.answered(performance.now());
      return response;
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
      this.standing.answered(performance.now());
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

  #unreachable(details: string): RpcError {
    const { reason, cause } = this.#line?.dialer.explain(details) ?? {
      reason: NO_ANSWER.unreachable,
      cause: details,
    };
    const message = `${this.#who} cannot be reached: ${cause}`;
    this.standing.failed(message, performance.now());
    return new RpcError(Status.UNAVAILABLE, reason, message);
  }

  #begin({ signal, deadlineMs = DEFAULT_DEADLINE_MS, token = this.#options.token }: CallOptions): Call {
    if (this.#closed)
      throw new RpcError(Status.CANCELLED, "CANCELLED", `the client for ${this.name} is closed`);
    const controller = childController(signal);
    const begunAtMs = performance.now();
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
          const message = `${this.#who} did not answer in ${deadlineMs / 1000} s`;
          this.standing.failed(message, begunAtMs);
          return new RpcError(Status.DEADLINE_EXCEEDED, NO_ANSWER.timedOut, message);
        }
        if (signal?.aborted) return new RpcError(Status.CANCELLED, "CANCELLED", "the call was cancelled");
        if (error instanceof RpcError) return error;
        if (!(error instanceof ClientError))
          return new RpcError(Status.INTERNAL, "INTERNAL", messageOf(error));
        // Our servers give every error a reason, so one of these without it comes from the transport.
        const lost = [Status.UNAVAILABLE, Status.CANCELLED, Status.INTERNAL].includes(error.code);
        if (reason === undefined && lost) return this.#unreachable(error.details);
        return new RpcError(error.code, reason ?? Status[error.code], error.details);
      },
    };
  }
}
