// Who may start. Both the reconciler and `status` ask here, so what is shown is what is enforced.
import { childrenOf, hasRole, isLive, isReplicaSet, isUp, type Node, nodeAt, type Tree } from "./model.ts";

export interface Blocker {
  readonly kind: "stopping" | "setup" | "order" | "dependency";
  readonly path: string;
}

/** What earlier siblings hold against the next child. */
export interface Gate {
  /** Holds back every start. */
  readonly all: Blocker | null;
  /** Holds back first attempts only. */
  readonly first: Blocker | null;
  /** An earlier sibling that lacks only its spawn. Spawns are carried out in order, so the next may join it. */
  readonly spawning?: Blocker;
  /** The live nodes that have left the config, anywhere in the tree. */
  readonly leavers: () => readonly Node[];
}

export function wantsToRun(node: Node): boolean {
  return node.held === null && node.leaving === null && (node.attached || !hasRole(node, "on_demand"));
}

/** Whether it, or something under it, is in the middle of a first attempt. */
export function isBusy(tree: Tree, node: Node): boolean {
  if (node.spec.kind === "group") {
    return isUp(node.phase) && node.children.some((path) => isBusy(tree, nodeAt(tree, path)));
  }
  return node.phase.kind === "starting" && !node.attempted && !node.trial && node.spec.role !== "on_demand";
}

/** Whether it is ready, or is one of those that nobody waits for. */
export function isReadyOrSkipped(node: Node): boolean {
  if (!wantsToRun(node) || node.trial || hasRole(node, "on_demand")) return true;
  const { kind } = node.phase;
  return (kind === "running" && node.stop === null) || kind === "parked" || kind === "done";
}

/** A process that runs and is to go on running. It is ready, and changes no gate. */
export function isSteady({ spec, phase, stop }: Node): boolean {
  return phase.kind === "running" && stop === null && spec.kind === "process" && spec.role !== "setup";
}

/** Whether a child that depends on it may start. One ready replica is enough, except of a set-up step. */
function isUsable(tree: Tree, node: Node): boolean {
  if (node.phase.kind === "done") return node.phase.ok;
  if (!isUp(node.phase) || node.stop !== null) return false;
  const children = childrenOf(tree, node);
  if (isReplicaSet(node))
    return !isUnfinishedSetup(tree, node) && children.some((child) => isUsable(tree, child));
  if (node.spec.kind === "process") return node.phase.kind === "running";
  return children.every((child) => !wantsToRun(child) || isUsable(tree, child));
}

function isUnfinishedSetup(tree: Tree, node: Node): boolean {
  if (!wantsToRun(node)) return false;
  if (isReplicaSet(node)) return childrenOf(tree, node).some((child) => isUnfinishedSetup(tree, child));
  return hasRole(node, "setup") && !(node.phase.kind === "done" && node.phase.ok);
}

/** The gate before a supervisor's first child: nothing starts while an ordered stop is under way. */
export function firstGate(tree: Tree, group: Node): Gate {
  const path = group.children.findLast((child) => nodeAt(tree, child).stop?.ordered);
  const holdsStarts = path !== undefined && !startsSideBySide(group);
  let leavers: Node[] | undefined;
  return {
    all: holdsStarts ? { kind: "stopping", path } : null,
    first: null,
    leavers: () =>
      (leavers ??= [...tree.nodes.values()].filter((node) => node.leaving && isLive(node.phase))),
  };
}

export function startsSideBySide({ spec }: Node): boolean {
  return spec.kind === "group" && (spec.strategy === "replicas" || spec.strategy === "side_by_side");
}

/** The gate after one more child. */
export function nextGate(tree: Tree, group: Node, gate: Gate, child: Node): Gate {
  if (gate.all || group.spec.kind !== "group" || startsSideBySide(group)) return gate;
  const { path } = child.spec;
  if (isUnfinishedSetup(tree, child)) return { ...gate, all: { kind: "setup", path } };
  if (group.spec.strategy !== "one_for_one") {
    return isReadyOrSkipped(child) ? gate : { ...gate, all: { kind: "order", path } };
  }
  if (gate.first) return gate;
  if (isBusy(tree, child)) {
    const blocker = { kind: "order", path } as const;
    const joinable = child.spec.kind === "process" && child.spec.readyAtSpawn;
    return joinable ? { ...gate, spawning: blocker } : { ...gate, first: blocker };
  }
  // What has not joined may be waiting for one of those spawns, and must not be overtaken.
  const leftBehind = child.spec.kind === "group" || child.phase.kind === "idle";
  return gate.spawning && leftBehind ? { ...gate, first: gate.spawning } : gate;
}

export function blockerOf(tree: Tree, gate: Gate, node: Node): Blocker | null {
  if (gate.all) return gate.all;
  const unmet = node.spec.dependsOn.find((path) => {
    const dependency = tree.nodes.get(path);
    return dependency === undefined || !isUsable(tree, dependency);
  });
  if (unmet !== undefined) return { kind: "dependency", path: unmet };
  if (!node.attempted && gate.first) return gate.first;
  const predecessor = node.starts === 0 ? predecessorOf(tree, gate, node) : undefined;
  return predecessor === undefined ? null : { kind: "stopping", path: predecessor };
}

/**
 * A child that the same change removed, and that is still live. It may be this one under its old name,
 * holding its port.
 */
function predecessorOf(tree: Tree, gate: Gate, { cause, parent }: Node): string | undefined {
  if (cause.kind !== "outside" || (parent !== null && startsSideBySide(nodeAt(tree, parent))))
    return undefined;
  return gate
    .leavers()
    .find(({ leaving }) => leaving?.cause.kind === "outside" && leaving.cause.wallMs === cause.wallMs)?.spec
    .path;
}
