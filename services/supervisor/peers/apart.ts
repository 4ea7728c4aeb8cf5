import { sleep } from "../../../lib/async/wait.ts";
import { addressOf, type ServiceName } from "../../../lib/instance/endpoints.ts";
import { isCutOff, probePeer, watchPeer } from "../../../lib/service/peer-probes.ts";
import type { Service } from "../../../lib/service/service.ts";
import { SYSTEM_SERVICES } from "../config/recipes.ts";
import type { Journal } from "../state/journal.ts";

const RETRY_MS = 200;

/** The services that run apart, which means that this supervisor does not start them. It is all of them or none. */
export function apartServices({ endpoints }: Service): readonly ServiceName[] {
  return endpoints.peers ? SYSTEM_SERVICES : [];
}

export function watchApart(service: Service, journal: Journal): void {
  for (const name of apartServices(service)) {
    const answers = `${name} answers at ${addressOf(service.endpoints, name)}`;
    void watchPeer(service, name, (problem) => journal.notice(problem ?? answers, `system/${name}`));
  }
}

/**
 * Resolves once this machine can reach both the collector and the gateway, by which heartbeats travel. The collector
 * counts silence only up to the last probe that we answered, so delaying our answer keeps it from blaming children
 * that are cut off.
 */
export async function untilChildrenAreHeard(service: Service, signal: AbortSignal): Promise<void> {
  const isClear = (): boolean => !isCutOff(service, "heartbeat-collector") && !isCutOff(service, "gateway");
  while (service.endpoints.peers && !signal.aborted) {
    if (isClear() && (await probePeer(service, "gateway")) && isClear()) return;
    await sleep(RETRY_MS, signal);
  }
}
