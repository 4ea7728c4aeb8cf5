// Finds out whether a service on another host can be reached.
import { secretName } from "../access/tokens.ts";
import { sleep } from "../async/wait.ts";
import { addressOf, type ServiceName } from "../instance/endpoints.ts";
import { isNoAnswer, RpcError, Status } from "../rpc/errors.ts";
import { HEALTH_SERVICE } from "../rpc/health.ts";
import type { Service } from "./service.ts";

const PROBE_MS = 1000;

/** Asks a peer once whether it is there and has our secret. Its `reachability` then says what is wrong. */
export async function probePeer(service: Service, name: ServiceName): Promise<boolean> {
  const { endpoints, authority, signal } = service;
  const peer = service.peer(name);
  try {
    await peer
      .client(HEALTH_SERVICE)
      .check({ service: secretName(authority.secret) }, { deadlineMs: PROBE_MS, signal });
    peer.reachability.hasOtherSecret = false;
    peer.reachability.answered(performance.now());
    return true;
  } catch (error) {
    if (error instanceof RpcError && error.code === Status.NOT_FOUND) {
      peer.reachability.hasOtherSecret = true;
      peer.reachability.failed(
        `${name} at ${addressOf(endpoints, name)} has another secret`,
        performance.now(),
      );
    } else if (!isNoAnswer(error) && !signal.aborted)
      service.log.warn({ err: error }, `${name} cannot be probed`);
    return false;
  }
}

/** Probes a peer for as long as the service runs, if they run apart, and tells when it comes or goes. */
export async function watchPeer(
  service: Service,
  name: ServiceName,
  onChange?: (problem: string | undefined) => void,
): Promise<void> {
  const { signal, endpoints } = service;
  let answered: boolean | undefined;
  while (endpoints.peers && !signal.aborted) {
    const [answers] = await Promise.all([probePeer(service, name), sleep(PROBE_MS, signal)]);
    const { problem } = service.peer(name).reachability;
    if (answers !== answered && answers === (problem === undefined) && !signal.aborted) {
      answered = answers;
      onChange?.(problem);
    }
  }
}

/**
 * Whether what passes between this machine and a peer's may be held up, now or from an outage that has
 * just ended. It needs `watchPeer`, and is false where the services run together.
 */
export function isCutOff(service: Service, name: ServiceName): boolean {
  return (
    service.endpoints.peers !== undefined && !service.peer(name).reachability.isSettled(performance.now())
  );
}
