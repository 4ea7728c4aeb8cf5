import type { IncomingMessage, RequestListener } from "node:http";
import { hostname } from "node:os";
import { bearerToken } from "../../../lib/access/tokens.ts";
import { turnOnCompilers } from "../../../lib/instance/compilers.ts";
import { addressOf, baseAddressOf } from "../../../lib/instance/endpoints.ts";
import { VERSION } from "../../../lib/instance/installation.ts";
import { RpcError } from "../../../lib/rpc/errors.ts";
import { refusalOf } from "../../../lib/service/guard.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Relay } from "../heartbeats/relay.ts";
import { dashboardFileAt, sendDashboardFile } from "./dashboard.ts";
import { answerPing, parsePing } from "./ping.ts";
import { PROXIED } from "./proxied.ts";
import { RepeatedPings } from "./repeated-pings.ts";
import { sendText } from "./respond.ts";

/** The URL's host has passed the guard, so it is safe in a shell word. */
function frontPage(url: string): string {
  return [
    `Heartwood ${VERSION}`,
    "",
    "This port serves the dashboard (run `heartwood dashboard`), /metrics, the children's ping URLs,",
    "and these services as Connect/JSON:",
    "",
    ...PROXIED.map(([, { typeName }]) => `  ${typeName}`),
    "",
    "For example:",
    "",
    `  curl -H "authorization: Bearer $(heartwood token)" -H "content-type: application/json" -d '{}' \\`,
    `    ${url}/heartwood.supervisor.v1.SupervisorService/ListChildren`,
  ].join("\n");
}

export const ROUTES = ["ping", "otlp", "metrics", "dashboard", "front page", "call"] as const;

/** What answers a request, if it is for this route. */
type Route = (request: IncomingMessage, path: string) => RequestListener | undefined;

function pathOf({ url = "" }: IncomingMessage): string {
  const end = url.indexOf("?");
  return end < 0 ? url : url.slice(0, end);
}

/** The token that a request shows, in its ping URL or else in its header. */
export function tokenOf(request: IncomingMessage): string | undefined {
  return parsePing(pathOf(request))?.token ?? bearerToken(request.headers.authorization);
}

/** Connect and its handlers take 3 MB, so they are loaded for the first call. */
function proxyOnDemand(service: Service): RequestListener {
  const calls = service.metrics.counter(
    "heartwood_gateway_calls_total",
    "Connect calls that have ended, by the service that they were for and their status.",
    ["service", "code"],
  );
  const notFound: RequestListener = (_, response) =>
    sendText(response, 404, "Not found. See / for what is here.");
  let proxy: Promise<RequestListener> | undefined;
  return (request, response) => {
    proxy ??= import("./proxy.ts").then(({ connectProxy }) => connectProxy(service, calls, notFound));
    proxy.then(
      (answer) => answer(request, response),
      (error) => {
        service.log.error({ err: error }, "Connect could not be loaded");
        sendText(response, 500, "The gateway could not load its code for calls. Its log says why.");
      },
    );
  };
}

/** Everything on the gateway's HTTP port. The first of ROUTES that takes a request answers it. */
export function httpRoutes(service: Service, relay: Relay): RequestListener {
  const { bind, tls } = service.endpoints;
  const site = { bind, hostname: hostname(), host: baseAddressOf(service.endpoints, "gateway").host };
  const proxy = proxyOnDemand(service);
  const repeated = new RepeatedPings(service.authority, relay);
  const routes: Record<(typeof ROUTES)[number], Route> = {
    ping(_, path) {
      const ping = parsePing(path);
      return ping && ((request, response) => answerPing(request, response, ping, service, relay, repeated));
    },
    otlp({ headers }, path) {
      if (path !== "/v1/metrics") return undefined;
      return (request, response) => {
        const caller = service.authority.identify(bearerToken(headers.authorization) ?? "");
        if (caller instanceof RpcError || caller.scope !== "child")
          sendText(
            response,
            401,
            'An export needs "authorization: Bearer $HEARTWOOD_TOKEN", or goes to $HEARTWOOD_PING_URL/v1/metrics.',
          );
        else
          void import("../otlp/receive.ts").then(({ answerExport }) =>
            answerExport(request, response, service, caller),
          );
      };
    },
    metrics: (_, path) =>
      path === "/metrics" ? (request, response) => service.sendMetrics(request, response) : undefined,
    dashboard({ headers }, path) {
      const file = dashboardFileAt(path, headers.accept);
      return file && ((request, response) => sendDashboardFile(request, response, file));
    },
    "front page"({ headers }, path) {
      const url = `${tls ? "https" : "http"}://${headers.host}`;
      return path === "/" ? (_, response) => sendText(response, 200, frontPage(url)) : undefined;
    },
    // A form is what `curl -d` sends unless told otherwise, and Connect would refuse it without a word.
    call: ({ headers }) =>
      headers["content-type"] === "application/x-www-form-urlencoded"
        ? (_, response) =>
            sendText(response, 415, 'A call needs the header "content-type: application/json".')
        : proxy,
  };
  const usualHost = addressOf(service.endpoints, "gateway", "http");
  let isUsed = false;
  return (request, response) => {
    if (!isUsed) turnOnCompilers();
    isUsed = true;
    const { host, origin } = request.headers;
    const path = pathOf(request);
    // These checks cost much of what a ping does. Our own address always passes, and a token matters only for a name
    // that is refused without one.
    const refusal =
      (host !== usualHost || origin !== undefined) &&
      refusalOf(site, { host, origin, hasToken: false }) &&
      refusalOf(site, { host, origin, hasToken: service.authority.recognises(tokenOf(request)) });
    if (refusal) return sendText(response, 403, refusal);
    for (const name of ROUTES) {
      const answer = routes[name](request, path);
      if (answer) return answer(request, response);
    }
  };
}
