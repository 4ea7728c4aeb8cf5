import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { childController, sleep } from "../../../lib/async/wait.ts";
import { shutdownTimeoutMs } from "../../../lib/config/shutdown-timeout.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { removeRuntimeFolder } from "../../../lib/instance/runtime-folder.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { afterShutdown } from "../config/settings.ts";
import type { Jobs } from "../jobs/jobs.ts";
import type { TroubleReporter } from "../peers/incidents.ts";
import type { Pools } from "../pools/pools.ts";
import type { ShutdownRequest } from "../rpc/instance.ts";
import { killLeftovers } from "../runs/leftovers.ts";
import type { Runner } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { isLive, TOP } from "../tree/model.ts";
import type { StateKeeper } from "./state-keeper.ts";

const LAST_RESORT_MS = 3000;
/** A call's answer and its status take two turns of the event loop to be sent, and this leaves one to spare. */
const TURNS_TO_ANSWER = 3;
/**
 * How long to wait for the restart-manager to hear of the shutdown, and for the collector to store the last samples. One
 * that is stuck must not use up the children's time to stop. The restart-manager is then told at the next start.
 */
const NOTIFY_LIMIT = { mostMs: 1000, shareOfTimeout: 0.1 } as const;

interface ShutdownDeps {
  readonly service: Service;
  readonly host: ProcessHost;
  readonly driver: Driver;
  readonly applied: AppliedConfig;
  readonly journal: Journal;
  readonly runner: Runner;
  readonly pools: Pools;
  readonly jobs: Jobs;
  readonly reporter: TroubleReporter;
  readonly keeper: StateKeeper;
  readonly flushUsage: (signal: AbortSignal) => Promise<unknown>;
}

/**
 * Drains the pools, stops everything in reverse order, and kills what is left when `killNow` fires or time
 * is up. Resolves to what is wrong if even that did not end every process.
 */
export async function shutDown(
  {
    applied,
    driver,
    flushUsage,
    host,
    jobs,
    journal,
    keeper,
    pools,
    reporter,
    runner,
    service,
  }: ShutdownDeps,
  { what, keepHolds }: ShutdownRequest,
  drain: boolean,
  killNow: AbortController,
): Promise<string | undefined> {
  const { folder } = service;
  folder.writeTrouble("Heartwood was killed before it had stopped everything; run `heartwood down` again");
  const timeoutMs = shutdownTimeoutMs(applied.config);
  void driver.clock.sleep(timeoutMs, killNow.signal).then(() => {
    if (!killNow.signal.aborted)
      journal.notice(
        `the shutdown has taken its ${formatDuration(timeoutMs)}, so everything is being killed`,
      );
    killNow.abort();
  });
  service.setServing(false);
  jobs.halt();
  if (drain) await pools.drain(killNow.signal);
  const notifyMs = Math.min(NOTIFY_LIMIT.mostMs, timeoutMs * NOTIFY_LIMIT.shareOfTimeout);
  const notifying = driver.clock.abortAfter(notifyMs, childController(killNow.signal));
  await Promise.all([reporter.tellShutdown(notifying.signal), flushUsage(notifying.signal)]);
  notifying.abort();
  // With thousands of children the next step takes seconds. If the answer to `down --kill` waited for that, the command
  // would take us for frozen.
  for (let turn = 0; turn < TURNS_TO_ANSWER; turn++) await nextTurn();
  driver.dispatch({ type: "shutdown", what });
  const isDown = (): boolean =>
    !isLive(driver.tree.nodes.get(TOP)?.phase ?? { kind: "idle" }) && !runner.hasLingering;
  await driver.stepped.until(isDown, killNow.signal);
  if (!killNow.signal.aborted) await Promise.race([runner.login.abandon(), once(killNow.signal, "abort")]);
  killNow.abort();

  const lastResort = driver.clock.abortAfter(LAST_RESORT_MS);
  runner.killAll(what);
  // The scan takes as long again, and the launcher must hear from us in between.
  await sleep(0);
  // If we have lost the state folder, another instance may now use it and the same mark. So no marked process is
  // killed.
  const { survivors } = await killLeftovers(
    host,
    () => !keeper.ownsFolder,
    lastResort.signal,
    () => host.strays(),
  );
  await driver.stepped.until(isDown, lastResort.signal);
  lastResort.abort();
  runner.sockets.releaseAll();
  // Lets the clients that follow the logs and events receive the last of them.
  journal.wakeWatchers();
  await nextTurn();
  const pids = [...new Set([...survivors, ...runner.survivors.living].map(({ pid }) => pid))];

  applied.leave(afterShutdown(applied.settings, keepHolds));
  if (!keepHolds) {
    driver.stop();
    driver.forget();
    pools.forgetStops();
  }
  const trouble = pids.length > 0 ? `these processes outlasted SIGKILL: ${pids.join(", ")}` : undefined;
  folder.writeTrouble(trouble);
  if (trouble === undefined) removeRuntimeFolder(folder.id);
  return trouble;
}
