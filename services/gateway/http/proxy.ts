import type { RequestListener } from "node:http";
import type { DescMethod, DescService } from "@bufbuild/protobuf";
import type { Code, HandlerContext, ServiceImpl } from "@connectrpc/connect";
import { childController, MAX_TIMER_MS, sleep } from "../../../lib/async/wait.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import type { CallOptions, Peer } from "../../../lib/rpc/client.ts";
import { MAX_MESSAGE_BYTES } from "../../../lib/rpc/definition.ts";
import { isNoAnswer, NO_ANSWER, REASON_TRAILER, RpcError, Status } from "../../../lib/rpc/errors.ts";
import { HEALTH_SERVICE } from "../../../lib/rpc/health.ts";
import type { Counter } from "../../../lib/service/metrics.ts";
import type { Service } from "../../../lib/service/service.ts";
import { ConnectError, connectNodeAdapter } from "./connect.ts";
import { PROXIED } from "./proxied.ts";

/** How often a service is asked whether it is alive while a call to it waits, and how long it has to say. */
const LIVENESS_MS = 3000;

type Upstream<Result> = (request: unknown, options: CallOptions) => Result;

/**
 * Only its service knows how long a call such as StopChild may take. So a unary call lasts for as long
 * as its caller waits and the service passes its health check.
 */
async function whileAlive(peer: Peer, caller: AbortSignal, call: (signal: AbortSignal) => Promise<unknown>) {
  const over = childController(caller);
  const watch = async (): Promise<void> => {
    for (await sleep(LIVENESS_MS, over.signal); !over.signal.aborted; await sleep(LIVENESS_MS, over.signal)) {
      try {
        await peer
          .client(HEALTH_SERVICE)
          .check({}, { token: "", deadlineMs: LIVENESS_MS, signal: over.signal });
      } catch (error) {
        if (isNoAnswer(error) && error.reason === NO_ANSWER.timedOut) throw error;
      }
    }
  };
  try {
    const result = call(over.signal);
    return await Promise.race([result, watch().then(() => result)]);
  } finally {
    over.abort();
  }
}

function toConnectError(error: unknown, { signal }: HandlerContext): ConnectError {
  // The caller's own deadline is the signal's reason.
  if (signal.aborted && signal.reason instanceof ConnectError) return signal.reason;
  if (!(error instanceof RpcError)) return ConnectError.from(error);
  // gRPC and Connect number their codes alike.
  return new ConnectError(error.message, error.code as number as Code, { [REASON_TRAILER]: error.reason });
}

function forward(
  service: Service,
  name: ServiceName,
  method: DescMethod,
  calls: Counter<"service" | "code">,
) {
  const peer = service.peer(name);
  const upstream = (peer.client(method.parent) as Record<string, unknown>)[method.localName];
  // The service checks the scope. A token is checked here too, so that none gets the same answer while it is down.
  const tokenOf = ({ requestHeader }: HandlerContext): string => {
    const header = requestHeader.get("authorization") ?? undefined;
    return service.authority.authorize(header, ["read", "pool", "child"], method.name).token;
  };
  const count = (code: number): void => calls.inc({ service: name, code: Status[code] });
  const failed = (error: unknown, context: HandlerContext): ConnectError => {
    const failure = toConnectError(error, context);
    count(failure.code);
    return failure;
  };

  if (method.methodKind === "unary") {
    return async (request: unknown, context: HandlerContext): Promise<unknown> => {
      try {
        const token = tokenOf(context);
        const response = await whileAlive(peer, context.signal, (signal) =>
          (upstream as Upstream<Promise<unknown>>)(request, { token, signal, deadlineMs: MAX_TIMER_MS }),
        );
        count(Status.OK);
        return response;
      } catch (error) {
        throw failed(error, context);
      }
    };
  }
  return async function* (request: unknown, context: HandlerContext): AsyncGenerator<unknown> {
    try {
      const options = { token: tokenOf(context), signal: context.signal };
      yield* (upstream as Upstream<AsyncIterable<unknown>>)(request, options);
      count(Status.OK);
    } catch (error) {
      throw failed(error, context);
    }
  };
}

/** Serves every RPC of every service over Connect, with the caller's token and never the gateway's own. */
export function connectProxy(
  service: Service,
  calls: Counter<"service" | "code">,
  fallback: RequestListener,
): RequestListener {
  return connectNodeAdapter({
    // gRPC needs HTTP/2, and has its own ports.
    grpc: false,
    readMaxBytes: MAX_MESSAGE_BYTES,
    jsonOptions: { alwaysEmitImplicit: true, ignoreUnknownFields: false },
    fallback: fallback as Parameters<typeof connectNodeAdapter>[0]["fallback"],
    routes(router) {
      for (const [name, described] of PROXIED) {
        const methods = described.methods.map((method) => [
          method.localName,
          forward(service, name, method, calls),
        ]);
        router.service(described, Object.fromEntries(methods) as ServiceImpl<DescService>);
      }
    },
  });
}
