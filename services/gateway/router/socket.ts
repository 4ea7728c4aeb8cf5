import { once } from "node:events";
import { rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { sleep } from "../../../lib/async/wait.ts";
import { attempt, codeOf, messageOf } from "../../../lib/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import { MAX_CONNECTIONS, type Router } from "./router.ts";
import { SocketClient } from "./socket-client.ts";

const RETRY_MS = 1000;

/** A killed gateway leaves its socket file behind. One that still answers is somebody's, and stays. */
async function removeIfStale(path: string): Promise<void> {
  const probe = connect(path);
  try {
    await once(probe, "connect");
  } catch (error) {
    if (codeOf(error) === "ECONNREFUSED" || codeOf(error) === "ENOTSOCK") rmSync(path, { force: true });
  } finally {
    probe.destroy();
  }
}

/**
 * Serves the local socket until the service closes. If it cannot be made, as on a full disk, the rest
 * of the gateway must still run: that is logged, and it is tried again in the background.
 */
export async function serveSocket(service: Service, router: Router): Promise<void> {
  const { signal, log } = service;
  const path = service.socket;
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    void new SocketClient(socket, service, router).serve();
  });
  server.maxConnections = MAX_CONNECTIONS;
  signal.addEventListener("abort", () => server.close());

  let lastProblem = "";
  const report = (error: unknown): void => {
    if (messageOf(error) !== lastProblem) log.error(`the local socket failed: ${messageOf(error)}`);
    lastProblem = messageOf(error);
  };
  server.on("error", report);
  const listen = async (): Promise<void> => {
    try {
      await removeIfStale(path);
      if (signal.aborted) return;
      // A child may run as another user, so it is the token that guards the socket and not its mode.
      // On Windows none does, and whoever may write to a pipe may also answer in its name.
      const forAll = process.platform !== "win32";
      await once(server.listen({ path, readableAll: forAll, writableAll: forAll }), "listening");
    } catch (error) {
      report(error);
      void sleep(RETRY_MS, signal).then(listen);
    }
  };
  const { socket: fd } = service.listeners;
  if (fd === undefined) return listen();
  // Node.js removes only the file of a socket that it has bound itself.
  signal.addEventListener("abort", () => attempt(() => rmSync(path)));
  await once(server.listen({ fd }), "listening");
}
