import { setImmediate as nextTurn } from "node:timers/promises";
import { childController } from "../../../lib/async/wait.ts";
import { shutdownTimeoutMs } from "../../../lib/config/shutdown-timeout.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import type { Parts } from "../parts.ts";
import { sweep } from "../process/sweep.ts";
import { isLive, TOP } from "../tree/model.ts";
import { ownsFolder } from "./ownership.ts";

const LAST_RESORT_MS = 3000;
/** A restart-manager that is stuck must not use up the children's time to stop. It is told at the next start. */
const TELLING = { mostMs: 1000, shareOfTimeout: 0.1 } as const;

/**
 * Drains the pools, stops everything in reverse order, and kills what is left when `hurry` fires or time
 * is up. Resolves to the pids that even that did not end.
 */
export async function shutDown(
  parts: Parts,
  what: string,
  drain: boolean,
  hurry: AbortController,
): Promise<number[]> {
  const { catalog, driver, folder, host, jobs, journal, pools, runner, service, troubles } = parts;
  const timeoutMs = shutdownTimeoutMs(catalog.config);
  void driver.clock.sleep(timeoutMs, hurry.signal).then(() => {
    if (!hurry.signal.aborted)
      journal.notice(
        `the shutdown has taken its ${formatDuration(timeoutMs)}, so everything is being killed`,
      );
    hurry.abort();
  });
  service.setServing(false);
  jobs.halt();
  if (drain) await pools.drain(hurry.signal);
  const tellingMs = Math.min(TELLING.mostMs, timeoutMs * TELLING.shareOfTimeout);
  const telling = driver.clock.abortAfter(tellingMs, childController(hurry.signal));
  await troubles.untilTold(telling.signal);
  telling.abort();
  driver.dispatch({ type: "shutdown", what });
  const isDown = (): boolean => !isLive(driver.tree.nodes.get(TOP)?.phase ?? { kind: "idle" });
  await driver.stepped.until(isDown, hurry.signal);
  hurry.abort();

  const lastResort = driver.clock.abortAfter(LAST_RESORT_MS);
  for (const { run } of runner.runs.values()) run.kill();
  // A folder that was removed may have been made again, and then the mark is another instance's too.
  const { survivors } = await sweep(
    host,
    () => !ownsFolder(folder),
    lastResort.signal,
    () => host.strays(),
  );
  await driver.stepped.until(isDown, lastResort.signal);
  lastResort.abort();
  // Lets those who follow the logs and events have the last of them.
  journal.wakeWatchers();
  await nextTurn();
  return survivors.map(({ pid }) => pid);
}
