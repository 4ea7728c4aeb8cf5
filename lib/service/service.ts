import { once, setMaxListeners } from "node:events";
import type { IncomingMessage, RequestListener, Server, ServerResponse } from "node:http";
import type { TLSSocket } from "node:tls";
import type { DescService } from "@bufbuild/protobuf";
import { Authority, TOKEN_REFUSALS } from "../access/authority.ts";
import { readTls } from "../access/tls.ts";
import { bearerToken } from "../access/tokens.ts";
import { InstanceClient } from "../client/instance.ts";
import { keepOpen } from "../client/retry.ts";
import { messageOf } from "../errors.ts";
import { httpServer } from "../http/server.ts";
import {
  baseAddressOf,
  type Endpoints,
  hostAndPort,
  isLoopback,
  portOf,
  type ServiceName,
} from "../instance/endpoints.ts";
import { VERSION } from "../instance/installation.ts";
import type { StateFolder } from "../instance/state-folder.ts";
import type { Peer } from "../rpc/client.ts";
import { ConnectionLimiter, peerOf } from "../rpc/connection-limiter.ts";
import { isNoAnswer, RpcError, SECRET_REPLACED, Status } from "../rpc/errors.ts";
import type { Implementation } from "../rpc/handlers.ts";
import { type RpcServer, serveRpc } from "../rpc/server.ts";
import { Audit } from "./audit.ts";
import { refusalOf } from "./guard.ts";
import type { Listeners } from "./listeners.ts";
import { createLogger, type Logger, type LogOutput } from "./log.ts";
import { Metrics } from "./metrics.ts";

/**
 * After a restart every sender connects at once, and one that finds the queue full waits for seconds, which would
 * count as its silence. The system lowers this to its own limit.
 */
const BACKLOG = 20_000;
/** How often a stream that keeps failing in the same way is logged. */
const REPEAT_MS = 60_000;

/** The streams of these are held by users' programs, which may block their event loop for minutes. */
const NEVER_PINGING: readonly ServiceName[] = ["gateway", "pool-manager"];

export interface ServiceSettings {
  readonly name: ServiceName;
  readonly folder: StateFolder;
  readonly endpoints: Endpoints;
  /** The default is the state folder's. */
  readonly secret?: string;
  /** The default is the secret. */
  readonly seed?: string;
  /** Whether its log has times, for when no supervisor stamps each line as it stores it. */
  readonly stamped?: boolean;
  readonly listeners?: Listeners;
  /** Where its own log goes. */
  readonly output: LogOutput;
}

/** What all five services have in common: a log, metrics, guarded peers, and their two listeners. */
export class Service {
  readonly name: ServiceName;
  readonly folder: StateFolder;
  readonly endpoints: Endpoints;
  readonly listeners: Listeners;
  readonly authority: Authority;
  /** The instance's first secret. Derive from it what must stay the same when the secret is replaced. */
  readonly seed: string;
  readonly audit = new Audit();
  readonly log: Logger;
  readonly metrics = new Metrics();
  readonly #closing = new AbortController();
  readonly #client: InstanceClient;
  /** The peers whose breaker was last logged as open. */
  readonly #openBreakers = new Set<string>();
  #rpc: RpcServer | undefined;
  #http: Server | undefined;

  constructor({ name, folder, endpoints, secret, seed, stamped, listeners = {}, output }: ServiceSettings) {
    this.name = name;
    this.folder = folder;
    this.endpoints = endpoints;
    this.listeners = listeners;
    const authority = new Authority(secret ?? folder.secret());
    this.authority = authority;
    this.seed = seed ?? authority.secret;
    this.log = createLogger(output, stamped);
    const renewToken = (): string => {
      authority.catchUp();
      return authority.adminToken;
    };
    const target = {
      endpoints,
      token: authority.adminToken,
      renewToken,
      pings: endpoints.peers !== undefined,
    };
    this.#client = new InstanceClient(target, (peer) => this.#logBreaker(peer));
    setMaxListeners(0, this.#closing.signal);
    this.#addCommonMetrics();
  }

  /** Fires when the service begins to close. Every long task runs until then. */
  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  /** The router's named pipe or Unix socket. */
  get socket(): string {
    return this.endpoints.socket ?? this.folder.socket;
  }

  peer(name: ServiceName): Peer {
    return this.#client.peer(name);
  }

  /** Keeps a stream to a peer open for as long as the service runs. */
  keepOpen(what: string, session: (signal: AbortSignal) => Promise<void>): void {
    let last = { text: "", atMs: 0 };
    void keepOpen(this.signal, session, (error) => {
      const now = { text: messageOf(error), atMs: performance.now() };
      if (error instanceof RpcError && error.reason === SECRET_REPLACED) return;
      // The breaker reports an absent peer, once.
      if (isNoAnswer(error) || (now.text === last.text && now.atMs - last.atMs < REPEAT_MS)) return;
      last = now;
      this.log.warn({ err: error }, `the stream for ${what} failed`);
    });
  }

  /** Opens the HTTP port and then the gRPC port, so that a passing health check shows that both are open. */
  async listen<S extends DescService>(
    implementation: Implementation<S>,
    routes?: RequestListener,
    tokenOf = ({ headers }: IncomingMessage): string | undefined => bearerToken(headers.authorization),
  ): Promise<void> {
    const { bind, serverTls } = this.endpoints;
    const tls = serverTls && readTls(serverTls, "server");
    this.#http = await httpServer(
      tls,
      routes ?? ((request, response) => this.#answerHttp(request, response)),
    );
    const limiter = new ConnectionLimiter();
    const port = portOf(this.endpoints, this.name, "http");
    limiter.watch(port, this.signal);
    this.#http.on("request", (request) => {
      const { socket } = request;
      if (!limiter.isAuthenticated(socket) && this.authority.recognises(tokenOf(request)))
        limiter.markAuthenticated(peerOf(socket));
    });
    const { http: fd } = this.listeners;
    if (fd === undefined) this.#http.listen(port, bind, BACKLOG);
    else this.#http.listen({ fd }, BACKLOG);
    await once(this.#http, "listening");
    try {
      this.#rpc = await serveRpc(implementation, {
        address: hostAndPort(bind, portOf(this.endpoints, this.name, "grpc")),
        fd: this.listeners.grpc,
        authority: this.authority,
        tls,
        pings: !isLoopback(bind) && !NEVER_PINGING.includes(this.name),
        onInternalError: (method, error) => this.log.error({ err: error }, `${method} failed`),
      });
    } catch (error) {
      this.#http.close();
      throw error;
    }
  }

  /** The HTTP port of each service but the gateway. */
  #answerHttp(request: IncomingMessage, response: ServerResponse): void {
    const { bind } = this.endpoints;
    const site = { bind, hostname: "", host: baseAddressOf(this.endpoints, this.name).host };
    // A site can point its own name at loopback, and so read through a browser what only this machine may. Beyond
    // loopback, a scraper may know us by any name.
    const { host, origin } = request.headers;
    const refusal = isLoopback(bind) && refusalOf(site, { host, origin, hasToken: false });
    if (refusal) response.writeHead(403).end(`${refusal}\n`);
    else if (request.url?.split("?")[0] === "/metrics") void this.sendMetrics(request, response);
    else response.writeHead(404).end("Not found. Try /metrics.\n");
  }

  /** A read-only token, or a certificate under mutual TLS, also gets the restricted metrics. */
  async sendMetrics({ headers, socket }: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const hasToken = bearerToken(headers.authorization) !== undefined;
      if (hasToken) this.authority.authorize(headers.authorization, ["read"], "/metrics");
      const isTrusted = hasToken || (socket as TLSSocket).authorized === true;
      const { contentType, text } = await this.metrics.scrape(isTrusted);
      response.writeHead(200, { "content-type": contentType }).end(text);
    } catch (error) {
      if (
        error instanceof RpcError &&
        [Status.UNAUTHENTICATED, Status.PERMISSION_DENIED].includes(error.code)
      ) {
        response.writeHead(error.code === Status.UNAUTHENTICATED ? 401 : 403).end(`${error.message}\n`);
        return;
      }
      this.log.error({ err: error }, "the metrics could not be collected");
      response.writeHead(500).end();
    }
  }

  /** Ends the process at once, for whatever supervises it to start another. */
  startAfresh(): never {
    console.error("its database was removed or damaged and has been written anew, so it starts afresh");
    process.exit(1);
  }

  /** Sets what the health check answers. */
  setServing(serving: boolean): void {
    this.#rpc?.setServing(serving);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#http?.close();
    await this.#rpc?.close();
    this.#http?.closeAllConnections();
    this.#client.close();
  }

  #logBreaker({ name, breakerState, reachability }: Peer): void {
    const message = `the breaker for ${name} is ${breakerState}`;
    if (breakerState === "closed" && this.#openBreakers.delete(name)) this.log.info(message);
    if (breakerState !== "open" || this.#openBreakers.has(name)) return;
    this.#openBreakers.add(name);
    this.log.warn({ cause: reachability.problem }, message);
  }

  #addCommonMetrics(): void {
    const { metrics } = this;
    metrics.gauges(
      "heartwood_build_info",
      "Always 1; its labels name the service and its version.",
      ["service", "version"],
      () => [[{ service: this.name, version: VERSION }, 1]],
    );
    metrics.gauge("heartwood_service_resident_memory_bytes", "The service's own resident memory.", () =>
      process.memoryUsage.rss(),
    );
    metrics.totals("heartwood_tokens_refused_total", "Tokens that were refused.", ["reason"], () =>
      TOKEN_REFUSALS.map((reason) => [{ reason }, this.authority.refusals.get(reason) ?? 0]),
    );
    metrics.gauges(
      "heartwood_breaker_state",
      "1 for the state that the breaker around a peer is in, 0 for its other states.",
      ["peer", "state"],
      () =>
        [...this.#client.peers].flatMap(([peer, { breakerState }]) =>
          ["closed", "open", "half_open"].map(
            (state) => [{ peer, state }, Number(breakerState === state)] as const,
          ),
        ),
    );
  }
}
