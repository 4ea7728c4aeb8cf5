import { setImmediate as nextTurn } from "node:timers/promises";
import type { ChildConfig, Config } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import type { Parts } from "../parts.ts";
import { sweep } from "../process/sweep.ts";
import { isLive, TOP } from "../tree/model.ts";
import { ownsFolder } from "./ownership.ts";

const USUAL_TIMEOUT_MS = 60_000;
/** For our own services, and for what takes no time in principle. */
const MARGIN_MS = 10_000;
const LAST_RESORT_MS = 3000;

function stopTimeMs(child: ChildConfig): number {
  return child.kind === "program"
    ? child.stop.timeoutMs
    : child.children.reduce((sum, inner) => sum + stopTimeMs(inner), 0);
}

/** What is set; else a minute, or as long as every drain and stop would take if each ran to its own limit. */
export function shutdownTimeoutMs({ shutdown, pools, jobs, root, defaults }: Config): number {
  const poolsMs = pools.length > 0 ? shutdown.drainTimeoutMs + defaults.stop.timeoutMs : 0;
  const jobsMs = Math.max(0, ...jobs.map(({ stop }) => stop.timeoutMs));
  return shutdown.timeoutMs ?? Math.max(USUAL_TIMEOUT_MS, jobsMs + poolsMs + stopTimeMs(root) + MARGIN_MS);
}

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
  const { catalog, driver, folder, host, jobs, journal, pools, runner, service } = parts;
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
  await nextTurn();
  return survivors.map(({ pid }) => pid);
}
