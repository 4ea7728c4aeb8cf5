import type { DescMessage, DescService, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { GenService, GenServiceMethods } from "@bufbuild/protobuf/codegenv2";
import { ClientError, type CallOptions as GrpcOptions, Metadata } from "nice-grpc";
import { TlsError, type TlsFiles } from "../access/tls.ts";
import { childController, deferred, MAX_TIMER_MS } from "../async/wait.ts";
import { attempt, messageOf } from "../errors.ts";
import { AnswerWatch } from "./answer-watch.ts";
import { Breaker, type BreakerState } from "./breaker.ts";
import { explainNoAnswer, HANDSHAKE_FAILED } from "./connect-errors.ts";
import { Dialer, type RawMethod } from "./dialer.ts";
import { isNoAnswer, NO_ANSWER, REASON_TRAILER, RpcError, SECRET_REPLACED, Status } from "./errors.ts";
import { HEALTH_SERVICE } from "./health.ts";
import { Reachability } from "./reachability.ts";

const DEFAULT_DEADLINE_MS = 5000;

export interface PeerOptions {
  /** Names the peer in errors and metrics. */
  readonly name: string;
  readonly address: string;
  readonly tls?: TlsFiles;
  readonly token?: string;
  /** Reads the token again from where it came, in case the secret has been replaced. */
  readonly renewToken?: () => string | undefined;
  /**
   * Whether to ping it over HTTP/2 while a call is open, which is the default. Our services on one machine need not: a
   * connection to one closes when it dies, and one that freezes is killed.
   */
  readonly pings?: boolean;
  readonly onBreakerChange?: (peer: Peer) => void;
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
  /** Asked as each request of a two-way stream is sent. Silence after one that expects no answer is not looked into. */
  readonly expectsAnswer?: () => boolean;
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

/** One call in flight: its gRPC options, its deadline, and what its errors mean. */
interface Call {
  readonly options: GrpcOptions & { readonly signal: AbortSignal };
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
  readonly reachability = new Reachability();
  readonly #options: PeerOptions;
  readonly #breaker: Breaker;
  readonly #dialer: Dialer;
  #token: string | undefined;
  #closed = false;

  constructor(options: PeerOptions) {
    this.name = options.name;
    this.#options = options;
    this.#token = options.token;
    this.#dialer = new Dialer(options.address, options.tls, options.pings ?? true);
    this.#breaker = new Breaker({
      failures: 5,
      resetMs: 1000,
      isFailure: isNoAnswer,
      refusal: () => new RpcError(Status.UNAVAILABLE, NO_ANSWER.breakerOpen, `${this.#who} is not answering`),
      onChange: () => options.onBreakerChange?.(this),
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
        (this.#dialer.client(service)[localName] as RawMethod<never>)(request, options);
      const guarded = (request: unknown, options: CallOptions = {}) =>
        methodKind === "unary"
          ? this.#unary(method, request, options)
          : this.#stream(method, request, options, methodKind === "bidi_streaming");
      return [localName, guarded];
    });
    return Object.fromEntries(methods) as Client<Service>;
  }

  /** Counts a request on a stream that missed a deadline of the caller's own. */
  recordUnanswered(): void {
    this.#breaker.recordFailure();
  }

  close(): void {
    this.#closed = true;
    this.#breaker.dispose();
    this.#dialer.close();
  }

  async #unary(
    method: RawMethod<Promise<unknown>>,
    request: unknown,
    options: CallOptions,
    mayRepeat = true,
  ): Promise<unknown> {
    const call = this.#begin(options);
    try {
      return await this.#attempt(call, () => method(request, call.options));
    } catch (error) {
      // The call was refused before it had any effect.
      if (mayRepeat && error instanceof RpcError && error.reason === SECRET_REPLACED)
        return this.#unary(method, request, options, false);
      throw error;
    } finally {
      call.end();
    }
  }

  async *#stream(
    method: RawMethod<AsyncIterable<unknown>>,
    request: unknown,
    options: CallOptions,
    isTwoWay: boolean,
  ): AsyncGenerator<unknown> {
    const call = this.#begin(options);
    const watch = isTwoWay
      ? new AnswerWatch(call.options.signal, (check) =>
          this.client(HEALTH_SERVICE).check({}, { ...check, token: "" }),
        )
      : undefined;
    const sent = watch ? watch.requests(request as AsyncIterable<unknown>, options.expectsAnswer) : request;
    try {
      // Our servers send their headers as soon as they accept a stream, before any message.
      const { responses, first } = await this.#attempt(call, async () => {
        const { promise: accepted, resolve: onHeader } = deferred<unknown>();
        const responses = method(sent, { ...call.options, onHeader })[Symbol.asyncIterator]();
        const first = responses.next();
        await Promise.race([accepted, first]);
        return { responses, first };
      });
      call.clearDeadline();
      options.onOpen?.();
      try {
        for (let next = await first; !next.done; next = await responses.next()) {
          watch?.answered();
          yield next.value;
        }
      } catch (error) {
        const failure = call.explain(error);
        if (isNoAnswer(failure) && !this.#closed) this.#breaker.recordFailure();
        throw failure;
      }
    } finally {
      call.end();
    }
  }

  /** Makes a call, or opens a stream, through the breaker. */
  async #attempt<T>(call: Call, send: () => Promise<T>): Promise<T> {
    const answer = await this.#breaker.run(async () => {
      try {
        return await send();
      } catch (error) {
        throw call.explain(error);
      }
    });
    this.reachability.answered(performance.now());
    return answer;
  }

  #unreachable({ reason, cause }: { reason: string; cause: string }): RpcError {
    const message = `${this.#who} cannot be reached: ${cause}`;
    this.reachability.failed(message, performance.now());
    return new RpcError(Status.UNAVAILABLE, reason, message);
  }

  /** Whether there is a newer token than the one that was refused. */
  #renew(refused: string | undefined): boolean {
    this.#token = attempt(() => this.#options.renewToken?.()) ?? this.#token;
    return this.#token !== refused;
  }

  #begin({ signal, deadlineMs = DEFAULT_DEADLINE_MS, token: given }: CallOptions): Call {
    const token = given ?? this.#token;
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
          this.reachability.failed(message, begunAtMs);
          return new RpcError(Status.DEADLINE_EXCEEDED, NO_ANSWER.timedOut, message);
        }
        if (signal?.aborted) return new RpcError(Status.CANCELLED, "CANCELLED", "the call was cancelled");
        if (error instanceof RpcError) return error;
        if (error instanceof TlsError)
          return this.#unreachable({
            reason: NO_ANSWER.handshakeFailed,
            cause: HANDSHAKE_FAILED + error.message,
          });
        if (!(error instanceof ClientError))
          return new RpcError(Status.INTERNAL, "INTERNAL", messageOf(error));
        // Our servers give every error a reason, so one of these without it comes from the transport.
        const lost = [Status.UNAVAILABLE, Status.CANCELLED, Status.INTERNAL].includes(error.code);
        if (reason === undefined && lost)
          return this.#unreachable(explainNoAnswer(error.details, this.#options.tls));
        if (reason === "BAD_TOKEN" && given === undefined && this.#renew(token))
          return new RpcError(
            Status.UNAVAILABLE,
            SECRET_REPLACED,
            "the secret has been replaced; call again",
          );
        return new RpcError(error.code, reason ?? Status[error.code], error.details);
      },
    };
  }
}
