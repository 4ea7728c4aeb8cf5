// Starting, stopping and signalling. Once a command is dispatched it is carried out: aborting the call only ends the
// wait.

import { byToken } from "../../../lib/access/tokens.ts";
import { childController } from "../../../lib/async/wait.ts";
import { SIGNAL_HINT, signalName } from "../../../lib/config/signals.ts";
import { formatDuration, MAX_REST_MS } from "../../../lib/config/units.ts";
import { invalid, refusal } from "../../../lib/rpc/refusals.ts";
import { isWithin, parseWorkerPath } from "../../../lib/tree-path.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { JOBS } from "../jobs/paths.ts";
import type { Pools } from "../pools/pools.ts";
import type { Runner } from "../runs/runner.ts";
import { SPEND } from "../spend/core/rests.ts";
import type { Driver, TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { requireSaved, type Store } from "../state/store.ts";
import { isUp, type Node, restsOver, subtreeOf, type Tree } from "../tree/model.ts";
import { isStuck, obstacleToRestart } from "../tree/restarts.ts";
import { isOwn } from "../tree/scope.ts";
import { describeBlocker } from "../tree/view.ts";
import { nameOf } from "../tree/wording.ts";
import type { Changes, Waiting } from "./changes.ts";
import type { Checks } from "./checks.ts";
import type { Outcome, StartFailure } from "./core/outcome.ts";
import { checkJobControl } from "./jobs.ts";
import { targetOf } from "./paths.ts";

export type Verb = "start" | "stop" | "restart" | "roll";

/** How long a restart waits for a child that is on its way, before it is refused. */
const OBSTACLE_PATIENCE_MS = 10_000;
const MAX_PATHS = 1000;
const NAMED_PATHS = 5;

export interface ControlDeps {
  readonly driver: Driver;
  readonly applied: AppliedConfig;
  readonly journal: Journal;
  readonly store: Store;
  readonly pools: Pools;
  readonly changes: Changes;
  readonly checks: Checks;
}

function isPool({ spec }: Node): boolean {
  return isWithin(spec.path, "pools");
}

function check(tree: Tree, verb: Verb, target: Node): void {
  const { path } = target.spec;
  if (isWithin(path, JOBS)) checkJobControl(tree, verb, target);
  if (verb === "stop" && isWithin(path, "system"))
    throw refusal("SYSTEM_CHILD", "Heartwood's own services stop only with `heartwood down`");
  const worker = parseWorkerPath(path);
  if (worker) throw refusal("WORKER", `the pool-manager decides which workers run; use pools/${worker.pool}`);
  if (verb === "roll" && isPool(target))
    throw refusal(
      "POOL",
      "a pool takes no --rolling: a restart already lets each worker finish its tasks first",
    );
}

/** Refuses a restart that would take a child that works, and leave it waiting. */
export async function refuseIfBlocked(
  driver: TreeReader,
  paths: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const find = (): ReturnType<typeof obstacleToRestart> =>
    obstacleToRestart(
      driver.tree,
      paths.filter((path) => driver.tree.nodes.has(path) && !isOwn(path)),
    );
  const patience = driver.clock.abortAfter(OBSTACLE_PATIENCE_MS, childController(signal));
  await driver.stepped.until(() => {
    const obstacle = find();
    return !obstacle || isStuck(driver.tree, obstacle.blocker.path);
  }, patience.signal);
  patience.abort();
  const obstacle = find();
  if (!obstacle) return;
  const { path, blocker } = obstacle;
  throw refusal(
    "WOULD_WAIT",
    `${nameOf(path)} was left running, because after a restart it would be ${describeBlocker(blocker)}\n\`heartwood why ${blocker.path}\` says what holds that up.`,
  );
}

/** A child that is parked or backing off has no run to end, so no other event tells of its stop. */
function noteStopsWithoutRun({ driver, journal }: ControlDeps, targets: readonly Node[], what: string): void {
  for (const { spec, phase } of new Set(targets.flatMap((target) => subtreeOf(driver.tree, target)))) {
    if (phase.kind !== "parked" && phase.kind !== "backoff") continue;
    const message = `is no longer to be tried again, because ${what}`;
    journal.record({ kind: "notice", path: spec.path, run: 0, message, state: "stopped" });
  }
}

export function checkRestLength(forMs: number): void {
  if (!(forMs > 0 && forMs <= MAX_REST_MS))
    throw invalid(
      "BAD_DURATION",
      `a rest must be longer than 0s, and at most ${formatDuration(MAX_REST_MS)}`,
    );
}

/** What was asked to run, and is kept down by a rest that no command ends. */
function stillResting(tree: Tree, paths: readonly string[]): StartFailure[] {
  return paths.flatMap((path) => {
    const rest = restsOver(tree, path).find(({ end }) => !end);
    const more = rest?.by === SPEND ? `; \`heartwood spend ${path}\` says until when` : "";
    return rest
      ? [{ path, text: `is still resting because ${rest.reason}${more}`, cause: "rest" as const }]
      : [];
  });
}

/** Returns the paths that were meant, and what went wrong. With `forMs`, a stop is a rest of that length. */
export async function control(
  deps: ControlDeps,
  verb: Verb,
  given: readonly string[],
  waiting: Waiting,
  forMs: number | null = null,
): Promise<{ paths: string[]; outcome: Outcome }> {
  const { applied, driver, pools } = deps;
  if (forMs !== null) checkRestLength(forMs);
  if (given.length > MAX_PATHS) throw invalid("TOO_MANY_PATHS", `there can be at most ${MAX_PATHS} paths`);
  const find = (): Node[] => [...new Set(given.map((path) => targetOf(driver.tree, path)))];
  const paths = find().map(({ spec }) => spec.path);
  const checks = verb === "restart" || verb === "roll" ? deps.checks.ofRestart(find()) : [];
  if (checks.length > 0) await deps.checks.require(checks, "nothing was restarted", waiting.signal);
  if (verb === "restart") await refuseIfBlocked(driver, paths, waiting.signal);
  const targets = find();
  for (const target of targets) check(driver.tree, verb, target);
  if (forMs !== null && targets.some(({ spec }) => isWithin(spec.path, JOBS) && spec.kind === "process"))
    throw refusal("JOB", "a job's run is never started again, so it cannot rest; name the job instead");

  const named = paths.length > NAMED_PATHS ? [...paths.slice(0, NAMED_PATHS), "…"] : paths;
  const { token } = waiting;
  const command = `${verb === "roll" ? "restart --rolling" : verb} ${named.join(" ")}${forMs === null ? "" : ` --for ${formatDuration(forMs)}`}`;
  const what = `\`${command}\` was asked for${byToken(token)}`;
  const inTree = targets.filter((target) => !isPool(target));
  const outcome = await deps.changes.carryOut(
    { what, joins: verb === "start" ? inTree : [] },
    waiting,
    () => {
      for (const path of paths)
        deps.changes.attribute(token, path, `was asked to ${verb === "roll" ? "restart" : verb}`);
      const ofTree = inTree.map(({ spec }) => spec.path);
      if (forMs !== null) {
        driver.dispatch(...paths.map((path) => ({ type: "stop_for" as const, path, forMs, what, token })));
      } else {
        if (verb === "stop") noteStopsWithoutRun(deps, inTree, what);
        const type = (target: Node) => (isPool(target) ? ("end_rest" as const) : verb);
        driver.dispatch(
          ...targets.map((target) => ({ type: type(target), path: target.spec.path, what, token })),
        );
      }
      if (verb === "roll" || !targets.some(isPool)) return { paths: ofTree };
      const changed = applied.config.pools.filter(
        ({ name }) => paths.includes("pools") || paths.includes(`pools/${name}`),
      );
      for (const { name } of changed) pools.change(name, forMs === null ? verb : "start");
      return { paths: ofTree, pools: changed };
    },
  );
  // The command has taken effect even though it cannot be stored, since the child being stopped may be what fills the
  // disk.
  requireSaved(deps.store, `${what} and has taken effect, but a new supervisor would not know of it`);
  const resting = verb === "stop" || waiting.noWait ? [] : stillResting(driver.tree, paths);
  return { paths, outcome: { ...outcome, failures: [...outcome.failures, ...resting] } };
}

/** Returns the paths that were signalled. */
export function signalChildren(
  { driver, runner, journal }: { driver: TreeReader; runner: Runner; journal: Journal },
  given: string,
  name: string,
  token?: string,
): string[] {
  const signal = signalName(name);
  if (!signal) throw invalid("BAD_SIGNAL", `"${name}" is not ${SIGNAL_HINT}`);
  const target = targetOf(driver.tree, given);
  const running = (node: Node) => (isUp(node.phase) ? (runner.at(node.spec.path)?.run ?? []) : []);
  const runs = subtreeOf(driver.tree, target).flatMap(running);
  if (runs.length === 0) throw refusal("NOT_RUNNING", `nothing is running at ${target.spec.path}`);
  const refusing = runs.find((run) => run.refusesSignals);
  if (refusing)
    throw refusal(
      "MAY_NOT_SIGNAL",
      `Heartwood may not signal pid ${refusing.record.main.pid} of ${refusing.path}, so no signal was sent`,
    );
  for (const run of runs) {
    journal.notice(`was sent ${signal}${byToken(token) || " by request"}`, run.path, { token });
    run.signalMain(signal);
  }
  return runs.map((run) => run.path);
}
