import type { DescMessage, DescService, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { GenService, GenServiceMethods } from "@bufbuild/protobuf/codegenv2";
import type { Caller, Scope } from "../access/tokens.ts";
import { childController } from "../async/wait.ts";

export interface Context {
  readonly caller: Caller;
  /** Fires when the call is over, the caller goes away, or the server closes. */
  readonly signal: AbortSignal;
}

export type AnyHandler = (request: unknown, context: Context) => unknown;

type Handler<Kind, In extends DescMessage, Out extends DescMessage> = Kind extends "unary"
  ? (request: MessageShape<In>, context: Context) => MessageInitShape<Out> | Promise<MessageInitShape<Out>>
  : Kind extends "server_streaming"
    ? (request: MessageShape<In>, context: Context) => AsyncIterable<MessageInitShape<Out>>
    : (requests: AsyncIterable<MessageShape<In>>, context: Context) => AsyncIterable<MessageInitShape<Out>>;

export type Handlers<Service extends DescService> =
  Service extends GenService<infer Methods extends GenServiceMethods>
    ? {
        readonly [Name in keyof Methods]: Handler<
          Methods[Name]["methodKind"],
          Methods[Name]["input"],
          Methods[Name]["output"]
        >;
      }
    : never;

/** For each RPC, the scopes besides admin that may call it. A new RPC does not compile without its rule. */
export type AccessRules<Service extends DescService> = {
  readonly [Name in keyof Service["method"]]: readonly Exclude<Scope, "admin" | "ping">[];
};

export interface Implementation<Service extends DescService> {
  readonly service: Service;
  readonly access: AccessRules<Service>;
  readonly handlers: Handlers<Service>;
}

/**
 * The body of a two-way handler whose halves run independently: `receive` takes each request while
 * `send` makes the responses. Both end when the requests end or fail, or the signal fires.
 */
export async function* duplex<Request, Response>(
  requests: AsyncIterable<Request>,
  signal: AbortSignal,
  receive: (request: Request) => void | Promise<void>,
  send: (signal: AbortSignal) => AsyncIterable<Response>,
): AsyncGenerator<Response> {
  const both = childController(signal);
  let failure: { error: unknown } | undefined;
  void (async () => {
    try {
      for await (const request of requests) {
        if (both.signal.aborted) break;
        await receive(request);
      }
    } catch (error) {
      failure = { error };
    } finally {
      both.abort();
    }
  })();
  try {
    yield* send(both.signal);
    if (failure) throw failure.error;
  } finally {
    both.abort();
  }
}
