import { HeartbeatService } from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { endingOnSecondMs } from "../../../lib/async/ticks.ts";
import { sleep } from "../../../lib/async/wait.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import { HEALTH_SERVICE } from "../../../lib/rpc/health.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Driver } from "../state/driver.ts";
import { takesCensus } from "./census.ts";
import {
  afterProbe,
  isToBeReplaced,
  nextProbeAtMs,
  type Probing,
  REPLACE_AFTER_MS,
  TRY_MS,
} from "./core/probing.ts";

/** What is wrong with the service, such as "no answer", or undefined if all is well. */
async function problemOf(service: Service, driver: Driver, name: ServiceName): Promise<string | undefined> {
  const options = { deadlineMs: TRY_MS, signal: service.signal };
  try {
    if (name !== "heartbeat-collector") {
      await service.peer(name).client(HEALTH_SERVICE).check({}, options);
      return undefined;
    }
    const { sweep } = await service.peer(name).client(HeartbeatService).getSweep({}, options);
    return sweep?.stalled && takesCensus(driver.tree) ? "no sweep" : undefined;
  } catch {
    return "no answer";
  }
}

/**
 * Has one of our services replaced when it has stopped working. What the service sends by itself stands in for probes:
 * `heardAtMs` gives the time of the last such message. A service that falls silent is probed through its breaker.
 */
export async function watchService(
  service: Service,
  driver: Driver,
  name: ServiceName,
  heardAtMs: () => number | undefined,
): Promise<void> {
  const path = `system/${name}`;
  const { signal } = service;
  const { clock } = driver;
  const peer = service.peer(name);
  let probing: Probing = { probedAtMs: clock.nowMs() };
  while (!signal.aborted) {
    // A message from it does not show that our calls to it work again.
    const isReachable = peer.breakerState === "closed" && peer.reachability.problem === undefined;
    const nowMs = clock.nowMs();
    const waitMs = nextProbeAtMs(probing, isReachable ? heardAtMs() : undefined) - nowMs;
    const phase = driver.tree.nodes.get(path)?.phase;
    if (waitMs > 0) await sleep(endingOnSecondMs(Math.ceil(waitMs)), signal);
    else if (phase?.kind !== "running") probing = { probedAtMs: nowMs };
    else {
      const { run } = phase;
      const failure = await problemOf(service, driver, name);
      probing = afterProbe(probing, run, nowMs, failure !== undefined);
      if (!isToBeReplaced(probing, clock.nowMs())) continue;
      const problem = `${failure} for ${REPLACE_AFTER_MS / 1000}s`;
      driver.post({ type: "faulted", path, run, fault: { kind: "unhealthy", problem } });
    }
  }
}
