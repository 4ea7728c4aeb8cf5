import type { Service } from "../../lib/service/service.ts";
import { Relay } from "./heartbeats/relay.ts";
import { httpRoutes, tokenOf } from "./http/routes.ts";
import { routerImplementation } from "./router/handlers.ts";
import { Router } from "./router/router.ts";
import { serveSocket } from "./router/socket.ts";

/** Wires the gateway's parts together. They all end with the service. */
export async function startGateway(service: Service): Promise<() => void> {
  const relay = new Relay(service);
  const router = new Router(service, relay);
  // The socket comes first, so that a passing health check shows that it is open too.
  await serveSocket(service, router);
  await service.listen(routerImplementation(router), httpRoutes(service, relay), tokenOf);
  return () => router.close();
}
