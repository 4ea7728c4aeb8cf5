// Changes to what should run: add, remove, scale and reload. Each is stored before it is acted on.

import { dirname } from "node:path";
import { byToken } from "../../../lib/access/tokens.ts";
import { ownEnvironment } from "../../../lib/config/environment.ts";
import { fillValues } from "../../../lib/config/filled-values.ts";
import { valueAt } from "../../../lib/config/invalid-keys.ts";
import { MAX_REPLICAS } from "../../../lib/config/keys/child.ts";
import { ConfigError, type LoadedConfig, loadConfig } from "../../../lib/config/load.ts";
import { preflight } from "../../../lib/config/preflight.ts";
import { describeProblem } from "../../../lib/config/resolve.ts";
import { keysOf, programsOf } from "../../../lib/config/types.ts";
import { messageOf } from "../../../lib/errors.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { invalid, refusal } from "../../../lib/rpc/refusals.ts";
import { isWithin } from "../../../lib/tree-path.ts";
import { counted } from "../../../lib/wording.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { type Difference, differenceOf } from "../config/difference.ts";
import { planOf } from "../config/plan.ts";
import { canonical, digest } from "../config/recipes.ts";
import {
  type AddedChild,
  type Effective,
  effectiveOf,
  replicasInFile,
  type Settings,
  withFile,
  withReplicas,
} from "../config/settings.ts";
import type { Jobs } from "../jobs/jobs.ts";
import type { Pools } from "../pools/pools.ts";
import type { PoolsReading } from "../problems/readings.ts";
import type { Runner } from "../runs/runner.ts";
import type { Enforcer } from "../spend/enforcer.ts";
import type { Ledger } from "../spend/ledger.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import type { Changes, Waiting } from "./changes.ts";
import type { Checks } from "./checks.ts";
import { NOTHING_WRONG, type Outcome, unappliedChanges } from "./core/outcome.ts";
import { withEnvChanges } from "./env-changes.ts";
import { existingPath } from "./paths.ts";

export interface ReconfigureDeps {
  readonly driver: Driver;
  readonly applied: AppliedConfig;
  readonly journal: Journal;
  readonly runner: Runner;
  readonly pools: Pools;
  readonly jobs: Jobs;
  readonly ledger: Ledger;
  readonly enforcer: Enforcer;
  readonly changes: Changes;
  readonly checks: Checks;
  readonly readPools: () => Promise<PoolsReading>;
  /** Makes every part of the supervisor read the applied config again. */
  readonly refresh: () => void;
}

function badConfig(message: string): RpcError {
  return invalid("BAD_CONFIG", message);
}

function effective(settings: Settings): Effective {
  try {
    return effectiveOf(settings);
  } catch (error) {
    throw badConfig(messageOf(error));
  }
}

function apply(
  deps: ReconfigureDeps,
  settings: Settings,
  next: Effective,
  what: string,
  token?: string,
): void {
  const { applied, driver, pools, jobs } = deps;
  applied.apply(settings, next);
  deps.refresh();
  driver.dispatch(
    { type: "configure", plan: planOf(next.config, settings.envRevisions), what, token },
    { type: "configure", plan: pools.plan, what, token },
    { type: "configure", plan: jobs.plan, what, token },
    ...deps.enforcer.events("config"),
  );
  deps.ledger.announce("config");
}

/** An added child's numbers are filled in as the file's are, from the environment that it will run in. */
function withValuesFilledIn(
  { file, written: { env, env_file } }: Settings,
  { path, definition, environment }: Omit<AddedChild, "temporary">,
): Pick<AddedChild, "definition" | "templates"> {
  const alone = { env, env_file, children: { child: definition } };
  const { written, templates, problems } = fillValues(alone, dirname(file), environment ?? ownEnvironment());
  const placed = problems.map(({ at, message }) => ({ at: [...keysOf(path), ...at.slice(2)], message }));
  if (placed.length > 0) throw badConfig(placed.map(describeProblem).join("\n"));
  return {
    definition: valueAt(written, ["children", "child"]) as AddedChild["definition"],
    templates: templates.map(({ at, text }) => ({ at: at.slice(2), text })),
  };
}

export async function addChild(
  deps: ReconfigureDeps,
  child: Omit<AddedChild, "temporary">,
  waiting: Waiting,
): Promise<Outcome> {
  const { applied, driver } = deps;
  const { path, requestId } = child;
  const { settings } = applied;
  const existing = settings.added.find((added) => added.path === path);
  const what = `\`add ${path}\` was asked for${byToken(waiting.token)}`;
  const isRepeat = requestId !== "" && existing?.requestId === requestId;
  const joins = isRepeat ? [driver.tree.nodes.get(path) ?? []].flat() : [];
  return deps.changes.carryOut({ what, joins }, waiting, () => {
    if (isRepeat) return { paths: [path], includesEarlier: true };
    if (existing || driver.tree.nodes.has(path))
      throw new RpcError(Status.ALREADY_EXISTS, "CHILD_EXISTS", `there is already a child at ${path}`);
    const filled = withValuesFilledIn(settings, child);
    const withChild = (temporary: boolean): Settings => ({
      ...settings,
      added: [...settings.added, { ...child, ...filled, temporary }],
    });
    const next = effective(withChild(false));
    const own = preflight(next.config, child.environment ?? ownEnvironment()).filter(({ at }) =>
      keysOf(path).every((key, index) => at[index] === key),
    );
    const problem = next.dormant.get(path) ?? own.map(describeProblem).join("\n");
    if (problem) throw badConfig(problem);
    const temporary = programsOf(next.config.root).some(
      (program) => program.path === path && program.restart.policy === "temporary",
    );
    apply(deps, withChild(temporary), next, what, waiting.token);
    deps.changes.attribute(waiting.token, path, "was added");
    return { paths: [path] };
  });
}

export async function removeChild(deps: ReconfigureDeps, given: string, waiting: Waiting): Promise<Outcome> {
  const { settings } = deps.applied;
  const isAdded = (path: string): boolean => settings.added.some((added) => added.path === path);
  const path = isAdded(given) ? given : existingPath(deps.driver.tree, given);
  if (!isAdded(path)) {
    throw refusal(
      "NOT_ADDED",
      `${path} was not added with \`heartwood add\`; take it out of the config and reload, or use \`stop\` or \`scale\``,
    );
  }
  const without = <T extends { path: string }>(items: readonly T[]): T[] =>
    items.filter((item) => !isWithin(item.path, path));
  const changed = { ...settings, added: without(settings.added), scales: without(settings.scales) };
  const next = effective(changed);
  const dependant = [...next.dormant.keys()].find((other) => deps.applied.child(other));
  if (dependant) throw refusal("DEPENDED_ON", `${dependant} depends on ${path}; remove it first`);
  const what = `\`remove ${path}\` was asked for${byToken(waiting.token)}`;
  return deps.changes.carryOut({ what }, waiting, () => {
    apply(deps, changed, next, what, waiting.token);
    deps.changes.attribute(waiting.token, path, "was removed");
    return { paths: [path] };
  });
}

/** Returns the path that was meant, and what went wrong. */
export async function scaleChild(
  deps: ReconfigureDeps,
  given: string,
  replicas: number,
  waiting: Waiting,
): Promise<{ path: string; outcome: Outcome }> {
  const { applied } = deps;
  const path = existingPath(deps.driver.tree, given);
  const program = applied.child(path);
  if (path.startsWith("pools/"))
    throw refusal(
      "POOL",
      "a pool scales itself between min_workers and max_workers; change those and reload",
    );
  if (program?.kind !== "program" || program.path !== path)
    throw refusal("NOT_SCALABLE", `${path} is not a program, so it has no replicas to scale`);
  if (replicas > MAX_REPLICAS) throw badConfig(`there can be at most ${MAX_REPLICAS} replicas`);
  const what = `\`scale ${path} ${replicas}\` was asked for${byToken(waiting.token)}`;
  const outcome = await deps.changes.carryOut({ what }, waiting, () => {
    if (replicas === (program.replicas ?? 1)) return { paths: [path] };
    const { settings } = applied;
    const owner = settings.added.find((added) => isWithin(path, added.path));
    if (owner && owner.path !== path)
      throw refusal(
        "NOT_SCALABLE",
        `${path} is part of the added child ${owner.path}; remove that and add it again`,
      );
    const scale = { path, replicas, inFile: replicasInFile(settings.written, path) };
    const changed: Settings = owner
      ? {
          ...settings,
          added: settings.added.map((added) => (added === owner ? withReplicas(added, replicas) : added)),
        }
      : { ...settings, scales: [...settings.scales.filter((other) => other.path !== path), scale] };
    const next = effective(changed);
    const problem = next.dormant.get(path);
    if (problem) throw badConfig(problem);
    apply(deps, changed, next, what, waiting.token);
    deps.changes.attribute(waiting.token, path, `was scaled to ${replicas}`);
    return { paths: [path] };
  });
  return { path, outcome };
}

function readAgain({ file, overlays = [], written }: Settings): LoadedConfig {
  let loaded: LoadedConfig;
  try {
    loaded = loadConfig(file, overlays);
  } catch (error) {
    throw error instanceof ConfigError ? badConfig(error.message) : error;
  }
  const fixed = ["api", "state_dir"].find(
    (key) => canonical(valueAt(written, [key]) ?? null) !== canonical(valueAt(loaded.written, [key]) ?? null),
  );
  if (fixed)
    throw badConfig(
      `${[file, ...overlays].join(", ")}: ${fixed} has changed, which takes \`heartwood down\` and \`up\`; nothing was reloaded`,
    );
  return loaded;
}

/** Says how many tasks each removed pool leaves behind. */
async function withTasksLeft(
  deps: ReconfigureDeps,
  differences: readonly Difference[],
): Promise<readonly Difference[]> {
  const isRemovedPool = ({ path, kind }: Difference): boolean =>
    kind === "removed" && isWithin(path, "pools");
  const reading = differences.some(isRemovedPool) && (await deps.readPools());
  if (!reading || !("value" in reading)) return differences;
  return differences.map((difference) => {
    const pool = reading.value.find(({ name }) => difference.path === `pools/${name}`);
    return isRemovedPool(difference)
      ? { ...difference, tasksLeft: pool ? pool.waiting + pool.dead : 0 }
      : difference;
  });
}

/** `checked` holds the recipes whose `check` hook has passed for this reload. */
export async function reload(
  deps: ReconfigureDeps,
  dryRun: boolean,
  waiting: Waiting,
  checked: readonly string[] = [],
): Promise<{ differences: readonly Difference[]; outcome: Outcome }> {
  const { applied, driver, journal } = deps;
  const read = withFile(applied.settings, applied.settings, readAgain(applied.settings));
  const next = effective(read);
  const { settings, differences } = withEnvChanges(deps, next.config, {
    settings: read,
    differences: differenceOf(applied.config, next.config),
  });
  if (dryRun) return { differences: await withTasksLeft(deps, differences), outcome: NOTHING_WRONG };
  const unchecked = deps.checks
    .ofReload(next.config, differences)
    .filter((recipe) => !checked.includes(digest(recipe)));
  if (unchecked.length > 0) {
    await deps.checks.require(unchecked, "nothing was reloaded", waiting.signal);
    // The file and the settings may have changed meanwhile, so they are read again.
    return reload(deps, dryRun, waiting, [...checked, ...unchecked.map(digest)]);
  }
  const { token } = waiting;
  const what = `the config was reloaded${byToken(token)}`;
  const { failures, kills } = await deps.changes.carryOut({ what }, waiting, () => {
    apply(deps, settings, next, what, token);

    journal.notice(`${what}, with ${counted(differences.length, "change")}`, "", { token });
    const begun = differences.filter(({ kind }) => kind === "added" || kind === "restarted");
    return {
      // A supervisor whose own settings changed has nothing to wait for.
      paths: differences.map(({ path }) => path).filter((path) => applied.child(path)?.kind !== "supervisor"),
      pools: applied.config.pools.filter(({ name }) => begun.some(({ path }) => path === `pools/${name}`)),
    };
  });
  const unapplied = waiting.noWait
    ? []
    : unappliedChanges(driver.tree).filter(({ path }) => !failures.some((failure) => failure.path === path));
  return {
    differences: await withTasksLeft(deps, differences),
    outcome: { failures: [...failures, ...unapplied], kills },
  };
}
