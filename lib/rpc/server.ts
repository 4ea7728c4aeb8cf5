import { setMaxListeners } from "node:events";
import type { DescMethod, DescService } from "@bufbuild/protobuf";
import { ServerCredentials } from "@grpc/grpc-js";
import { type CallContext, createServer, ServerError } from "nice-grpc";
import { HealthDefinition, HealthServiceImpl, HealthState } from "nice-grpc-server-health";
import type { Authority } from "../access/authority.ts";
import type { TlsContents } from "../access/tls.ts";
import { type Scope, secretName } from "../access/tokens.ts";
import { childController, sleep } from "../async/wait.ts";
import { messageOf } from "../errors.ts";
import { ConnectionLimiter, KEEPALIVE_MS, MAX_STREAMS_PER_CONNECTION } from "./connection-limiter.ts";
import { definitionOf, MAX_MESSAGE_BYTES, targetOf } from "./definition.ts";
import { descriptorTarget } from "./descriptor-target.ts";
import { REASON_TRAILER, RpcError, Status } from "./errors.ts";
import type { AnyHandler, Implementation } from "./handlers.ts";
import { HEALTH_SERVICE } from "./health.ts";
import { Interruptible } from "./interruptible.ts";
import { addReflection } from "./reflection.ts";
import { unavailable } from "./refusals.ts";
import { decoded, decodeOrRefuse } from "./undecodable.ts";

/** How long a closing server lets replies that are already written reach their clients. */
const CLOSE_GRACE_MS = 200;
/** A status message travels in a header, and clients refuse large ones. */
const MAX_ERROR_CHARACTERS = 4000;

export interface ServerOptions {
  /** host:port. Port 0 picks a free one. */
  readonly address: string;
  /** A socket that is listening there already. */
  readonly fd?: number;
  readonly authority: Authority;
  readonly tls?: TlsContents;
  /**
   * Whether to ping clients over HTTP/2, which finds a lost one even while data waits for it. It also
   * drops one whose event loop is blocked, for which the kernel would answer TCP's own keepalive.
   */
  readonly pings?: boolean;
  /** Told of each error that is not an RpcError, which is a bug. */
  readonly onInternalError: (method: string, error: unknown) => void;
}

export interface RpcServer {
  readonly port: number;
  setServing(serving: boolean): void;
  /** Ends every stream, and waits for no client. */
  close(): Promise<void>;
}

/** The middle goes, since a long message is one that quotes a long value, and the cause may follow it. */
function shortened(message: string): string {
  const half = MAX_ERROR_CHARACTERS / 2;
  return message.length > MAX_ERROR_CHARACTERS
    ? `${message.slice(0, half - 1)}…${message.slice(-half)}`
    : message;
}

function guard(
  method: DescMethod,
  handler: AnyHandler,
  scopes: readonly Scope[],
  options: ServerOptions,
  closing: AbortSignal,
  limiter: ConnectionLimiter,
) {
  const { authority } = options;
  const admit = (call: CallContext): ReturnType<Authority["authorize"]> => {
    const holder = authority.authorize(call.metadata.get("authorization"), scopes, method.name);
    limiter.markAuthenticated(call.peer);
    return holder;
  };
  const closed = (): RpcError => unavailable("CLOSING", "the service is stopping");
  const toStatus = (error: unknown, call: CallContext): ServerError => {
    let failure: RpcError;
    if (error instanceof RpcError) failure = error;
    else if (closing.aborted || call.signal.aborted) failure = closed();
    else {
      options.onInternalError(method.name, error);
      failure = new RpcError(Status.INTERNAL, "INTERNAL", messageOf(error));
    }
    call.trailer.set(REASON_TRAILER, failure.reason);
    return new ServerError(failure.code, shortened(failure.message).toWellFormed());
  };

  if (method.methodKind === "unary") {
    return async (request: unknown, call: CallContext): Promise<unknown> => {
      const over = childController(call.signal, closing);
      try {
        const { caller } = admit(call);
        return await handler(decoded(request), { caller, signal: over.signal });
      } catch (error) {
        throw toStatus(error, call);
      } finally {
        over.abort();
      }
    };
  }
  return async function* (request: unknown, call: CallContext): AsyncGenerator<unknown> {
    const over = childController(call.signal, closing);
    try {
      const holder = admit(call);
      const responses = new Interruptible();
      authority.watch(holder, over.signal, (refusal) => {
        responses.interrupt(refusal);
        over.abort();
      });
      // Tells the client that the stream is open. nice-grpc sends no headers unless one is set.
      call.header.set("heartwood-stream", "open");
      call.sendHeader();
      const context = { caller: holder.caller, signal: over.signal };
      yield* responses.of(handler(decoded(request), context) as AsyncIterable<unknown>);
      if (closing.aborted) throw closed();
    } catch (error) {
      throw toStatus(error, call);
    } finally {
      over.abort();
    }
  };
}

function credentialsOf({ cert, key, ca }: TlsContents = {}): ServerCredentials {
  return cert && key
    ? ServerCredentials.createSsl(ca ?? null, [{ cert_chain: cert, private_key: key }], ca !== undefined)
    : ServerCredentials.createInsecure();
}

/** Serves one service behind its access rules, with health and reflection open to all. */
export async function serveRpc<Service extends DescService>(
  { service, access, handlers }: Implementation<Service>,
  options: ServerOptions,
): Promise<RpcServer> {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const server = createServer({
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_concurrent_streams": MAX_STREAMS_PER_CONNECTION,
    "grpc.enable_channelz": 0,
    ...(options.pings && {
      "grpc.keepalive_time_ms": KEEPALIVE_MS,
      "grpc.keepalive_timeout_ms": KEEPALIVE_MS,
    }),
  });
  const limiter = new ConnectionLimiter();
  const guarded = service.methods.map((method) => {
    const handler = (handlers as Record<string, AnyHandler>)[method.localName] as AnyHandler;
    const scopes = (access as Record<string, readonly Scope[]>)[method.localName] ?? [];
    return [method.localName, guard(method, handler, scopes, options, closing.signal, limiter)];
  });
  server.add(definitionOf(service, decodeOrRefuse), Object.fromEntries(guarded));

  const health = HealthState();
  health.setMaxListeners(0);
  let isServing = true;
  let ownSecret = secretName(options.authority.secret);
  const setServing = (serving: boolean): void => {
    isServing = serving;
    for (const name of ["", service.typeName, ownSecret])
      health.setStatus(serving ? "healthy" : "unhealthy", name);
  };
  const followSecret = async (): Promise<void> => {
    const current = (): string => secretName(options.authority.secret);
    while (await options.authority.updated.until(() => current() !== ownSecret, closing.signal)) {
      health.setStatus("unknown", ownSecret);
      ownSecret = current();
      setServing(isServing);
    }
  };
  setServing(true);
  server.add(HealthDefinition, HealthServiceImpl(health));
  addReflection(server, [service, HEALTH_SERVICE]);

  const { address, fd } = options;
  const target = fd === undefined ? targetOf(address) : descriptorTarget(fd);
  const port = await server.listen(target, credentialsOf(options.tls));
  limiter.watch(port, closing.signal);
  void followSecret();
  return {
    port,
    setServing,
    async close() {
      setServing(false);
      closing.abort();
      const drained = new AbortController();
      const drain = server.shutdown().finally(() => drained.abort());
      await Promise.race([drain, sleep(CLOSE_GRACE_MS, drained.signal)]);
      server.forceShutdown();
    },
  };
}
