import { HeartbeatService } from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { sleep } from "../../../lib/async/wait.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import { HEALTH_SERVICE } from "../../../lib/rpc/health.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Driver } from "../state/driver.ts";
import { takesCensus } from "./census.ts";

/** The interval is long because these probes are most of the CPU time that an idle Heartwood uses. */
const HEALTHY_INTERVAL_MS = 10_000;
const TRY_MS = 1000;
const REPLACE_AFTER_MS = 15_000;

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

/** Probes one of our services through its breaker, and has it replaced when it has stopped working. */
export async function watchService(service: Service, driver: Driver, name: ServiceName): Promise<void> {
  const path = `system/${name}`;
  const { signal } = service;
  let failing: { run: number; sinceMs: number } | undefined;
  while (!signal.aborted) {
    const phase = driver.tree.nodes.get(path)?.phase;
    const startedAtMs = driver.clock.nowMs();
    if (phase?.kind === "running") {
      const { run } = phase;
      const failure = await problemOf(service, driver, name);
      failing = !failure ? undefined : failing?.run === run ? failing : { run, sinceMs: startedAtMs };
      if (failing && driver.clock.nowMs() - failing.sinceMs >= REPLACE_AFTER_MS) {
        driver.post({
          type: "faulted",
          path,
          run,
          fault: { kind: "unhealthy", problem: `${failure} for ${REPLACE_AFTER_MS / 1000}s` },
        });
      }
    }
    await sleep(
      Math.max(startedAtMs + (failing ? TRY_MS : HEALTHY_INTERVAL_MS) - driver.clock.nowMs(), 0),
      signal,
    );
  }
}
