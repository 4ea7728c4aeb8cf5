// The tree's first step under a new supervisor, and the wait for all that it sets going.

import { programsOf } from "../../../lib/config/types.ts";
import { gatewayUrl } from "../../../lib/instance/endpoints.ts";
import { thisInstallation, VERSION } from "../../../lib/instance/installation.ts";
import type { Mode } from "../../../lib/instance/launcher-protocol.ts";
import type { Service } from "../../../lib/service/service.ts";
import { plainGroup, plainProcess, planOf } from "../config/plan.ts";
import { digest, type Recipe, SYSTEM_SERVICES } from "../config/recipes.ts";
import type { Jobs } from "../jobs/jobs.ts";
import type { Pools } from "../pools/pools.ts";
import type { Troubles } from "../problems/troubles.ts";
import type { Runner } from "../runs/runner.ts";
import type { Enforcer } from "../spend/enforcer.ts";
import type { Driver, TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { isBusy } from "../tree/gates.ts";
import { childrenOf, type Node, nodeAt, type Plan, TOP, type Tree, type TreeEvent } from "../tree/model.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import type { Restored } from "./restore.ts";

/** `up` fails when one of our own services has been started this often and has never run. */
const SERVICE_ATTEMPTS = 3;

export const CAME_UP = "Heartwood came up";

interface BeginDeps extends Pick<Restored, "history" | "applied" | "fresh" | "serviceSockets"> {
  readonly service: Service;
  readonly driver: Driver;
  readonly journal: Journal;
  readonly runner: Runner;
  readonly pools: Pools;
  readonly jobs: Jobs;
  readonly troubles: Troubles;
  readonly enforcer: Enforcer;
  readonly recipeOf: (path: string) => Recipe | undefined;
}

/** A service is replaced when what it runs, or where it listens, has changed. */
function systemPlan({ service, recipeOf, history, applied, serviceSockets }: BeginDeps): Plan {
  const { bind, basePort, host, tls, serverTls, peers } = service.endpoints;
  const place = [bind, basePort, host, tls, serverTls];
  const definition = digest([thisInstallation(), VERSION, ...place, history.value.upgrades]);
  const services = (peers ? [] : SYSTEM_SERVICES)
    .map((name) => `system/${name}`)
    .map((path) =>
      plainProcess(path, definition, {
        role: "system",
        readyTimeoutMs: recipeOf(path)?.program.ready.timeoutMs,
      }),
    );
  // A heartbeat counts only once the collector has been told of its run, so a call that waits is not enough for it.
  const hasHeartbeats = programsOf(applied.config.root).some(({ heartbeat }) => heartbeat !== null);
  const letsRootStart = serviceSockets.areAllBound && !hasHeartbeats;
  return { ...plainGroup("system", "side_by_side", services), ...(letsRootStart && { letsRootStart }) };
}

/** Call it once every part has taken in the config. */
export function begin(deps: BeginDeps, mode: Exclude<Mode, { kind: "down" }>): void {
  const { applied, driver, fresh, history, jobs, journal, pools, runner } = deps;
  const { config } = applied;
  const { restarts, upgrading } = history.value;
  const reach = digest([deps.service.seed, gatewayUrl(deps.service.endpoints)]);
  const hasStaleAccess = runner.runs.size > 0 && (history.value.reach ?? reach) !== reach;
  history.set({
    ...history.value,
    restarts: restarts + Number(mode.kind === "resume"),
    upgrading: false,
    reach,
    // The count is part of the services' definition, so raising it restarts them.
    upgrades: history.value.upgrades + Number(hasStaleAccess),
  });
  deps.troubles.onSupervisorStart(mode.kind === "resume" && !upgrading ? mode.because : undefined);
  const why = mode.kind === "up" ? "started because `up` was run" : `restarted because ${mode.because}`;
  const adopted = runner.runs.size > 0 ? `, and adopted ${runner.runs.size} running processes` : "";
  const cause = mode.kind === "up" ? "command" : mode.cause;
  journal.record({ kind: "started", path: SUPERVISOR_PATH, run: 0, message: why + adopted, cause });

  // `main.ts` has usually begun this already.
  if (
    [...programsOf(config.root), ...config.pools, ...config.jobs].some(({ loginEnv }) => loginEnv !== "none")
  )
    void runner.login.read();
  runner.readEarlierEnvironments();
  if (fresh) jobs.onFreshStart();
  const plan = plainGroup(TOP, "one_for_one", [
    systemPlan(deps),
    planOf(config, applied.settings.envRevisions),
    pools.plan,
    jobs.adoptedPlan,
  ]);
  const what = mode.kind === "up" ? CAME_UP : "the supervisor was replaced";
  const renewals = [...(hasStaleAccess ? runner.runs.values() : [])]
    .filter(({ run }) => !/^(system|jobs)\//.test(run.path))
    .map(
      ({ run }): TreeEvent => ({
        type: "refresh",
        path: run.path,
        what: "its token or Heartwood's address had changed",
      }),
    );
  const holds = (fresh?.stopped ?? []).map(
    (path): TreeEvent => ({
      type: "stop",
      path,
      what: "it was still stopped by hand when Heartwood came up",
    }),
  );
  driver.start([
    { type: "recovered" },
    { type: "configure", plan, what },
    ...holds,
    ...driver.takeKeptRests(),
    ...deps.enforcer.events("time"),
    ...renewals,
  ]);
  void pools.settle();
  if (history.value.shutdown === null) void jobs.run();
}

/** Whether the services under system/ are running. Services that run on other hosts are not waited for. */
export function areServicesReady(tree: Tree): boolean {
  const system = tree.nodes.get("system");
  return system !== undefined && childrenOf(tree, system).every(({ phase }) => phase.kind === "running");
}

/**
 * Resolves when the services answer and each child has had its first attempt or is blocked. With
 * `mayFail`, it resolves to what is wrong if a service keeps failing to start.
 */
export async function untilStarted(
  driver: TreeReader,
  journal: Journal,
  mayFail: boolean,
): Promise<string | undefined> {
  const services = (): Node[] => childrenOf(driver.tree, nodeAt(driver.tree, "system"));
  const before = new Map(services().map(({ spec, starts }) => [spec.path, starts]));
  const isBroken = ({ spec, starts, phase }: Node): boolean =>
    mayFail && phase.kind === "backoff" && starts - (before.get(spec.path) ?? 0) >= SERVICE_ATTEMPTS - 1;
  await driver.stepped.until(
    () =>
      services().some(isBroken) ||
      (areServicesReady(driver.tree) && !isBusy(driver.tree, nodeAt(driver.tree, TOP))),
  );
  const path = services().find(isBroken)?.spec.path;
  if (path === undefined) return undefined;
  const failure = journal.about(path, null, 10).find(({ kind }) => kind === "failed");
  return [`${path} ${failure?.message}`, ...(failure?.lastLines ?? [])].join("\n  ");
}
