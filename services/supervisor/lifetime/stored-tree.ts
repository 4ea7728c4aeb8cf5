// `down` leaves no tree in the database. This makes one again, all stopped, so that paths can be looked up in it.
import type { Config } from "../../../lib/config/types.ts";
import { groupBy } from "../../../lib/group-by.ts";
import { plainGroup, plainProcess, planOf } from "../config/plan.ts";
import { JOBS, jobPath } from "../jobs/paths.ts";
import { type Plan, ROOT, TOP, type Tree } from "../tree/model.ts";
import { isOwn, SUPERVISOR_PATH } from "../tree/scope.ts";
import { emptyTree, step } from "../tree/step.ts";

function partsOf(plan: Plan): Plan[] {
  return [plan, ...(plan.kind === "group" ? plan.children.flatMap(partsOf) : [])];
}

/** Adds a process for each path that the plan lacks, under the nearest group that it has. */
function withPaths(plan: Plan, paths: readonly string[]): Plan {
  const kinds = new Map(partsOf(plan).map(({ path, kind }) => [path, kind]));
  const missing = paths.filter((path) => path !== SUPERVISOR_PATH && !kinds.has(path));
  const processes = missing.map((path) => plainProcess(path, "", {}));
  const added = groupBy(processes, ({ path }) => {
    const above = [...path.matchAll(/[/.]/g)].map(({ index }) => path.slice(0, index));
    return above.findLast((each) => kinds.get(each) === "group") ?? (isOwn(path) ? TOP : ROOT);
  });
  const extend = (part: Plan): Plan =>
    part.kind === "group"
      ? { ...part, children: [...part.children.map(extend), ...(added.get(part.path) ?? [])] }
      : part;
  return extend(plan);
}

/** `paths` are those that had events, among which are the workers, and the replicas and children that lapse at `down`. */
export function stoppedTree(config: Config, paths: readonly string[], what: string, wallMs: number): Tree {
  const group = (path: string, children: Plan[] = []): Plan => plainGroup(path, "side_by_side", children);
  const pools = config.pools.map(({ name }) => group(`pools/${name}`));
  const jobs = config.jobs.map(({ name }) => group(jobPath(name)));
  const configured = plainGroup(TOP, "one_for_one", [
    group("system"),
    planOf(config),
    group("pools", pools),
    group(JOBS, jobs),
  ]);
  const plan = withPaths(configured, paths);
  const moment = { nowMs: 0, wallMs };
  return step(
    emptyTree(),
    [
      { type: "configure", plan, what },
      { type: "shutdown", what },
    ],
    moment,
  ).tree;
}
