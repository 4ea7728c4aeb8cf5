import { sleep } from "../../../lib/async/wait.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import { healthService } from "../../../lib/rpc/health.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Driver } from "../state/driver.ts";

const HEALTHY_INTERVAL_MS = 2000;
const TRY_MS = 1000;
const REPLACE_AFTER_MS = 15_000;

/** Probes one of our services through its breaker, and has it replaced when it has stopped answering. */
export async function watchService(service: Service, driver: Driver, name: ServiceName): Promise<void> {
  const path = `system/${name}`;
  const health = service.peer(name).client(healthService());
  const { signal } = service;
  let failing: { run: number; sinceMs: number } | undefined;
  while (!signal.aborted) {
    const phase = driver.tree.nodes.get(path)?.phase;
    const startedAtMs = driver.clock.nowMs();
    if (phase?.kind === "running") {
      const { run } = phase;
      const answered = await health.check({}, { deadlineMs: TRY_MS, signal }).then(
        () => true,
        () => false,
      );
      failing = answered ? undefined : failing?.run === run ? failing : { run, sinceMs: startedAtMs };
      if (failing && driver.clock.nowMs() - failing.sinceMs >= REPLACE_AFTER_MS) {
        driver.post({
          type: "faulted",
          path,
          run,
          fault: { kind: "unhealthy", problem: `no answer for ${REPLACE_AFTER_MS / 1000}s` },
        });
      }
    }
    await sleep(
      Math.max(startedAtMs + (failing ? TRY_MS : HEALTHY_INTERVAL_MS) - driver.clock.nowMs(), 0),
      signal,
    );
  }
}
