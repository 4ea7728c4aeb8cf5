// Brings the tree in line with a plan, touching only what differs.
import { hold } from "./commands.ts";
import type { Draft } from "./draft.ts";
import { requestStop, revive } from "./lifecycle.ts";
import {
  type Cause,
  childrenOf,
  isLive,
  isOutdated,
  isReplicaSet,
  isUp,
  type Node,
  type Plan,
} from "./model.ts";
import { restartAlone, restartWhenFree } from "./restarts.ts";
import { rollOut } from "./roll.ts";

function split(plan: Plan): { spec: Node["spec"]; children: readonly Plan[] } {
  if (plan.kind === "process") return { spec: plan, children: [] };
  const { children, ...spec } = plan;
  return { spec, children };
}

function create(draft: Draft, plan: Plan, parent: string | null, cause: Cause): void {
  const { spec, children } = split(plan);
  draft.put({
    spec,
    parent,
    children: children.map((child) => child.path),
    phase: { kind: "idle" },
    cause,
    stop: null,
    held: spec.enabled ? null : { by: "config", cause },
    attached: false,
    attempted: false,
    trial: false,
    leaving: null,
    starts: 0,
    firstRun: draft.nextRun,
    lastRun: 0,
    ageMs: 0,
    historyFrom: draft.nextRun,
    restartsAtMs: [],
    roll: null,
    rollHalt: null,
    sinceMs: draft.nowMs,
  });
  for (const child of children) create(draft, child, spec.path, cause);
}

function leave(draft: Draft, path: string, replacement: Plan | null, cause: Cause): void {
  draft.update(path, { leaving: { replacement, cause } });
  // A plain removal waits for nobody, and holds back nobody's restart.
  requestStop(draft, path, { cause, ordered: false, final: false });
}

/** Drops or replaces children of this group that have left the config and are down. */
export function finishLeaving(draft: Draft, group: string, left: readonly Node[]): void {
  for (const { spec, leaving, held, rests } of left) {
    draft.drop(spec.path);
    if (!leaving?.replacement) continue;
    create(draft, leaving.replacement, group, leaving.cause);
    if (held?.by === "hand") draft.update(spec.path, { held });
    if (rests) draft.update(spec.path, { rests });
  }
  draft.update(group, { children: draft.get(group).children.filter((child) => draft.nodes.has(child)) });
}

function isRedefined(old: Node | undefined, plan: Plan): boolean {
  return old?.spec.kind === "process" && plan.kind === "process" && old.spec.definition !== plan.definition;
}

export function configure(draft: Draft, plan: Plan, parent: string | null, cause: Cause): void {
  const { path } = plan;
  const old = draft.nodes.get(path);
  if (!old) {
    create(draft, plan, parent, cause);
    return;
  }
  if (
    old.spec.kind !== plan.kind ||
    isReplicaSet(old) !== (plan.kind === "group" && plan.strategy === "replicas")
  ) {
    leave(draft, path, plan, cause);
    return;
  }

  const { spec, children } = split(plan);
  const kept = new Set(children.map((child) => child.path));
  const gone = old.children.filter((child) => !kept.has(child));
  const order = [...kept, ...gone];
  const same = JSON.stringify([spec, order]) === JSON.stringify([old.spec, old.children]);
  if (!same || old.leaving) draft.update(path, { spec, children: order, leaving: null });
  // A stop by hand outranks the config's, since no reload may lift it.
  if (old.spec.enabled && !spec.enabled && !old.held) hold(draft, path, { by: "config", cause });
  if (!old.spec.enabled && spec.enabled && old.held?.by === "config") {
    draft.update(path, { held: null });
    revive(draft, path, cause);
  }
  for (const child of gone)
    if (draft.get(child).leaving?.replacement !== null) leave(draft, child, null, cause);
  const writesBefore = draft.writes;
  // A roll that halted stays halted until the definition changes again.
  const redefined = children.some((child) => isRedefined(draft.nodes.get(child.path), child));
  for (const child of children) configure(draft, child, path, cause);

  if (spec.kind === "group") {
    // A supervisor that has given up is tried again after any change under it, since that may have fixed the cause.
    const gaveUp = !isLive(old.phase) && old.phase.kind !== "idle";
    if (gaveUp && (!same || draft.writes > writesBefore)) revive(draft, path, cause);
    if (!redefined) return;
    const wanted = childrenOf(draft, draft.get(path)).filter((child) => !child.leaving && !child.held);
    const outdated = wanted.filter(isOutdated);
    if (spec.strategy === "replicas") {
      rollOut(
        draft,
        path,
        outdated,
        wanted.filter((child) => !isUp(child.phase)),
        cause,
      );
    } else {
      for (const child of outdated)
        restartWhenFree(draft, child.spec.path, cause, spec.strategy !== "side_by_side");
    }
  } else if (isRedefined(old, plan)) {
    // The failures of the old definition say nothing about the new one.
    draft.update(path, {
      historyFrom: draft.nextRun,
      keeps: undefined,
      dueRestart: undefined,
      failedReplacement: undefined,
    });
    if (old.spec.kind === "process" && old.spec.listens !== spec.listens)
      draft.update(path, { mustStopFirst: !old.mustStopFirst });
    if (!isUp(old.phase) && !old.stop) restartAlone(draft, path, cause);
  }
}
