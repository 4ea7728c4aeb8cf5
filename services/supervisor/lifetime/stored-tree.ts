// `down` leaves no tree in the database. This makes one again, all stopped, so that paths can be looked up in it.
import type { Config } from "../../../lib/config/types.ts";
import { plainGroup, plainProcess, planOf } from "../config/plan.ts";
import { JOBS, jobPath } from "../jobs/paths.ts";
import { type Plan, ROOT, TOP, type Tree } from "../tree/model.ts";
import { isOwn, SUPERVISOR_PATH } from "../tree/scope.ts";
import { emptyTree, step } from "../tree/step.ts";

function pathsIn(plan: Plan): string[] {
  return [plan.path, ...(plan.kind === "group" ? plan.children.flatMap(pathsIn) : [])];
}

function groupsIn(plan: Plan): string[] {
  return plan.kind === "group" ? [plan.path, ...plan.children.flatMap(groupsIn)] : [];
}

/** Adds a process for each path that the plan lacks, under the nearest group that it has. */
function withPaths(plan: Plan, paths: readonly string[]): Plan {
  const known = new Set([SUPERVISOR_PATH, ...pathsIn(plan)]);
  const groups = new Set(groupsIn(plan));
  const added = new Map<string, Plan[]>();
  for (const path of paths.filter((each) => !known.has(each))) {
    const above = [...path.matchAll(/[/.]/g)].map(({ index }) => path.slice(0, index));
    const parent = above.findLast((each) => groups.has(each)) ?? (isOwn(path) ? TOP : ROOT);
    added.set(parent, [...(added.get(parent) ?? []), plainProcess(path, "", {})]);
  }
  const extend = (part: Plan): Plan =>
    part.kind === "group"
      ? { ...part, children: [...part.children.map(extend), ...(added.get(part.path) ?? [])] }
      : part;
  return extend(plan);
}

/** `paths` are those that had events, among which are the workers, and the replicas and children that lapse at `down`. */
export function stoppedTree(config: Config, paths: readonly string[], what: string, wallMs: number): Tree {
  const group = (path: string, inner: readonly string[] = []): Plan =>
    plainGroup(
      path,
      "side_by_side",
      inner.map((each) => group(each)),
    );
  const configured = plainGroup(TOP, "one_for_one", [
    group("system"),
    planOf(config),
    group(
      "pools",
      config.pools.map(({ name }) => `pools/${name}`),
    ),
    group(
      JOBS,
      config.jobs.map(({ name }) => jobPath(name)),
    ),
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
