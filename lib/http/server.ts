import { createServer, type RequestListener, type Server } from "node:http";
import type { TlsContents } from "../access/tls.ts";

/**
 * How long an idle connection is kept. With Node.js's 5 s, a busy gateway drops its senders' connections, and then has
 * to accept them again, which it does only once in each turn of its event loop.
 */
export const KEEP_ALIVE_MS = 65_000;

function stayOpen(): void {}

/**
 * A server that closes a connection once it has been idle for `KEEP_ALIVE_MS`, unless a request on it is being answered.
 * Node.js's `keepAliveTimeout` would make a new timer for every request, and with thousands of connections those live
 * long enough to need full collections. `timeout` has one timer for each connection, and only moves it.
 */
export async function httpServer(tls: TlsContents | undefined, routes: RequestListener): Promise<Server> {
  const options = { keepAliveTimeout: 0 };
  const answer: RequestListener = (request, response) => {
    routes(request, response);
    // Node.js leaves a connection open if its response has a listener for this.
    if (!response.writableEnded) response.on("timeout", stayOpen);
  };
  const server = tls
    ? (await import("node:https")).createServer(
        { ...options, ...tls, requestCert: tls.ca !== undefined },
        answer,
      )
    : createServer(options, answer);
  return server.setTimeout(KEEP_ALIVE_MS);
}
