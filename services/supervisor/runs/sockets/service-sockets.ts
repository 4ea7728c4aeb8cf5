import { closeSync } from "node:fs";
import { attempt } from "../../../../lib/errors.ts";
import { allPorts, type Endpoints, portOf, type ServiceName } from "../../../../lib/instance/endpoints.ts";
import type { Sockets, SpawnRequest } from "../../../../lib/os/os.ts";
import { LISTENERS_VARIABLE, type Listeners } from "../../../../lib/service/listeners.ts";
import { SYSTEM_SERVICES } from "../../config/recipes.ts";

/**
 * The sockets that `up` has bound for Heartwood's own services. Each service's first run takes them over, so a call
 * that comes before that run waits in the backlog. A later run binds its own, and until then calls are refused.
 */
export class ServiceSockets {
  /** Whether every call to a service that has yet to start will wait for it. */
  readonly areAllBound: boolean;
  /** The supervisor's. */
  readonly own: Listeners;
  readonly #waiting = new Map<string, Listeners>();

  /** `ports` has the descriptor of each port that is bound. */
  constructor(ports: ReadonlyMap<number, number>, endpoints: Endpoints, path: string, system?: Sockets) {
    const listenersOf = (name: ServiceName): Listeners => ({
      grpc: ports.get(portOf(endpoints, name, "grpc")),
      http: ports.get(portOf(endpoints, name, "http")),
    });
    const hasPorts = allPorts(endpoints).every((port) => ports.has(port));
    // If it cannot be made, the gateway says why.
    const socket = hasPorts ? attempt(() => system?.listen({ path }, [])) : undefined;
    this.areAllBound = socket !== undefined;
    this.own = listenersOf("supervisor");
    for (const name of SYSTEM_SERVICES)
      this.#waiting.set(`system/${name}`, { ...listenersOf(name), ...(name === "gateway" && { socket }) });
  }

  /** The request that gives the run at this path its sockets, if any wait for it. It must be spawned at once. */
  handTo(request: SpawnRequest, path: string): SpawnRequest {
    const listeners = this.#waiting.get(path);
    if (!listeners) return request;
    this.#waiting.delete(path);
    const stdio = [...request.stdio];
    const theirs: Record<string, number> = {};
    for (const [kind, fd] of Object.entries(listeners)) {
      if (fd === undefined) continue;
      theirs[kind] = stdio.push(fd) - 1;
      queueMicrotask(() => closeSync(fd));
    }
    return { ...request, stdio, env: { ...request.env, [LISTENERS_VARIABLE]: JSON.stringify(theirs) } };
  }
}
