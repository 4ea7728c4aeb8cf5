import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { TreeReader } from "../state/driver.ts";

/**
 * Keeps a stream open to one of our services. If we run that service, it first waits until the service is running, so
 * that a normal start does not trip the circuit breaker.
 */
export function keepStreamTo(
  service: Service,
  driver: TreeReader,
  name: ServiceName,
  session: (signal: AbortSignal) => Promise<void>,
): void {
  service.keepOpen(name, async (signal) => {
    const isRunning = (): boolean => driver.tree.nodes.get(`system/${name}`)?.phase.kind === "running";
    if (service.endpoints.peers || (await driver.stepped.until(isRunning, signal))) await session(signal);
  });
}
