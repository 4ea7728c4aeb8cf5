// What a problem is, and which problems belong to a path.
import { isWithin } from "../../../../lib/tree-path.ts";
import { ROOT } from "../../tree/model.ts";
import { isInScope, isOwn } from "../../tree/scope.ts";

/** Worst first. A cause comes before what it causes. */
export const SEVERITIES = {
  service_down: "failing",
  heartbeats_overdue: "failing",
  disk_full: "failing",
  state_lost: "failing",
  unkillable: "failing",
  spend_limit: "failing",
  parked: "failing",
  failed: "failing",
  restarting: "failing",
  not_accepting: "failing",
  pool_failing: "failing",
  tasks_lost: "failing",
  sink_failing: "failing",
  blocked: "failing",
  dead_tasks: "failing",
  stranded_tasks: "failing",
  job_failed: "failing",
  job_hung: "failing",
  job_overdue: "failing",
  job_missed: "failing",
  component_failed: "failing",
  stalling: "failing",
  long_rest: "failing",
  roll_halted: "warning",
  replacement_failed: "warning",
  on_trial: "warning",
  escalated: "warning",
  flapping: "warning",
  restart_loop: "warning",
  over_limit: "warning",
  job_unknown: "warning",
  spend_warning: "warning",
  spend_unreported: "warning",
  degraded: "warning",
  socket_lost: "warning",
  outdated: "warning",
  coverage_gap: "warning",
} as const;

export type Kind = keyof typeof SEVERITIES;

export const KINDS = Object.keys(SEVERITIES) as readonly Kind[];

export interface Problem {
  readonly path: string;
  readonly kind: Kind;
  /** A sentence that names the path. */
  readonly text: string;
  /** Set if it keeps all that is under its path from running. */
  readonly holdsSubtree?: boolean;
  /** The children and jobs whose silence cannot be timed because of it. */
  readonly untimed?: readonly string[];
  /** Set if nothing else is going to open an incident for it, and it has lasted long enough for one. */
  readonly needsIncident?: boolean;
}

/** Problems of one kind stay in the order of the tree. */
export function worstFirst(problems: readonly Problem[]): Problem[] {
  return problems.toSorted((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
}

/** Whether the problem is at or under the scope, holds it down from above, or keeps its state from being known. */
export function concerns({ path, kind, holdsSubtree, untimed }: Problem, scope: string): boolean {
  if (isInScope(path, scope) || (holdsSubtree && scope !== ROOT && isInScope(scope, path))) return true;
  if (untimed?.some((each) => isInScope(each, scope))) return true;
  if ((kind !== "service_down" && kind !== "heartbeats_overdue") || isWithin(scope, "system")) return false;
  if (path === "system/pool-manager") return scope !== ROOT && isWithin(scope, "pools");
  return path === "system/supervisor" || path === "system/heartbeat-collector";
}

/** For each path, the worst of the problems at or under it, and how many there are. `problems` is worst first. */
export function worstByPath(problems: readonly Problem[]): Map<string, { worst: Problem; count: number }> {
  const found = new Map<string, { worst: Problem; count: number }>();
  for (const problem of problems) {
    const { path } = problem;
    const above = [...path.matchAll(/[/.]/g)].map(({ index }) => path.slice(0, index));
    for (const each of new Set([path, ...above, ...(isOwn(path) ? [] : [ROOT])])) {
      const known = found.get(each);
      found.set(each, { worst: known?.worst ?? problem, count: (known?.count ?? 0) + 1 });
    }
  }
  return found;
}
