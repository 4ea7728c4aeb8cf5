// Who may start. Both the reconciler and `status` ask here, so what is shown is what is enforced.
import {
  childrenOf,
  finderOf,
  hasRole,
  isLive,
  isReplicaSet,
  isResting,
  isUp,
  type Node,
  type NodeTest,
  nodeAt,
  ROOT,
  runsOf,
  type Shape,
  startsFirst,
  type Tree,
} from "./model.ts";

export interface Blocker {
  readonly kind: "stopping" | "setup" | "order" | "dependency" | "survivor";
  /** The node that is waited for. For the kind "survivor", it is the blocked child itself. */
  readonly path: string;
  readonly pids?: readonly number[];
}

/** What keeps the next child of a group from starting, given the state of the siblings before it. */
export interface Gate {
  /** Holds back every start. */
  readonly all: Blocker | null;
  /** Holds back first attempts only. */
  readonly first: Blocker | null;
  /**
   * An earlier sibling that will be ready as soon as it is spawned. Spawns are carried out in order, so the next
   * child may start in the same step.
   */
  readonly spawning: Blocker | null;
  /** Holds back every start too, and comes from further up: see `blockerBelow`. */
  readonly above: Blocker | null;
  /** The live nodes that have left the config, anywhere in the tree. */
  readonly leavers: () => readonly Node[];
}

export function wantsToRun(node: Node): boolean {
  return isMeantToRun(node) && !isResting(node);
}

/** Whether it is to run, now or once its rest is over. */
export function isMeantToRun(node: Node): boolean {
  return node.held === null && node.leaving === null && (node.attached || !hasRole(node, "on_demand"));
}

/** Whether it, or something under it, is in the middle of a first attempt. */
export function isBusy(tree: Shape, node: Node): boolean {
  if (node.spec.kind === "group") return isUp(node.phase) && tree.nodes.someChild(node.spec.path, isBusy);
  return node.phase.kind === "starting" && !node.attempted && !node.trial && node.spec.role !== "on_demand";
}

/**
 * Blocks a start while processes of the child's last run survive. That run may have been replica 1, if the child had
 * replicas then.
 */
export function survivorBlocker({ survivors }: Tree, { spec, phase }: Node): Blocker | null {
  if (!survivors?.size || isLive(phase)) return null;
  const { path } = spec;
  const pids = survivors.get(path) ?? (spec.kind === "process" ? survivors.get(`${path}.1`) : undefined);
  return pids ? { kind: "survivor", path, pids } : null;
}

/** Whether it is ready, or is one of those that nobody waits for. */
export function isReadyOrSkipped(tree: Tree, node: Node): boolean {
  return !isAwaited(tree, node) || survivorBlocker(tree, node) !== null;
}

/** Whether it is not ready, and would be waited for if it had no survivors. */
export function isAwaited(_: Shape, node: Node): boolean {
  if (!wantsToRun(node) || node.trial || hasRole(node, "on_demand")) return false;
  const { kind } = node.phase;
  return (kind !== "running" || node.stop !== null) && kind !== "parked" && kind !== "done";
}

/** A process that runs and is to go on running. It is ready, and changes no gate. */
export function isSteady({ spec, phase, stop }: Node): boolean {
  return phase.kind === "running" && stop === null && spec.kind === "process" && spec.role !== "setup";
}

/** Whether a child that depends on it may start. One ready replica is enough, except of a set-up step. */
export function isUsable(tree: Tree, node: Node): boolean {
  if (node.phase.kind === "done") return node.phase.ok;
  if (!isUp(node.phase) || node.stop !== null) return false;
  const children = childrenOf(tree, node);
  if (isReplicaSet(node))
    return !isUnfinishedSetup(tree, node) && children.some((child) => isUsable(tree, child));
  if (node.spec.kind === "process") return node.phase.kind === "running";
  return children.every((child) => !isMeantToRun(child) || isUsable(tree, child));
}

export function isUnfinishedSetup(tree: Shape, node: Node): boolean {
  if (!isMeantToRun(node)) return false;
  if (isReplicaSet(node)) return tree.nodes.someChild(node.spec.path, isUnfinishedSetup);
  return hasRole(node, "setup") && !(node.phase.kind === "done" && node.phase.ok);
}

/** Whether the next sibling's spawn may follow its own in the same step. */
export function isJoinable({ spec }: Node): boolean {
  return spec.kind === "process" && spec.readyAtSpawn === true && !spec.hasHooks;
}

const stopsInOrder: NodeTest = (_, { stop }) => stop?.ordered === true;
const liveLeavers = finderOf((node) => node.leaving !== null && runsOf(node).length > 0);

/** The gate before a supervisor's first child: nothing starts while an ordered stop is under way. */
export function firstGate(tree: Tree, group: Node, above: Blocker | null = null): Gate {
  const path = group.children[tree.nodes.previousChild(group.spec.path, stopsInOrder)];
  const holdsStarts = path !== undefined && !startsSideBySide(group);
  let leavers: Node[] | undefined;
  return {
    all: holdsStarts ? { kind: "stopping", path } : null,
    first: null,
    spawning: null,
    above,
    leavers: () => (leavers ??= [...liveLeavers(tree)]),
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
    return isReadyOrSkipped(tree, child) ? gate : { ...gate, all: { kind: "order", path } };
  }
  if (gate.first) return gate;
  if (isBusy(tree, child)) {
    const blocker = { kind: "order", path } as const;
    return isJoinable(child) ? { ...gate, spawning: blocker } : { ...gate, first: blocker };
  }
  // A child that did not start in this step may be waiting for one of those spawns, so later children must not
  // overtake it.
  const leftBehind = child.spec.kind === "group" || child.phase.kind === "idle";
  return gate.spawning && leftBehind ? { ...gate, first: gate.spawning } : gate;
}

function unmetDependency(tree: Tree, { spec }: Node): Blocker | null {
  const path = spec.dependsOn.find((other) => {
    const dependency = tree.nodes.get(other);
    return dependency === undefined || !isUsable(tree, dependency);
  });
  return path === undefined ? null : { kind: "dependency", path };
}

/**
 * What blocks all the children of a group that is up. They inherit the group's dependencies. Replicas also wait for
 * their program's earlier siblings, as a single child does.
 */
export function blockerBelow(tree: Tree, gate: Gate, group: Node): Blocker | null {
  return (isReplicaSet(group) ? gate.all : null) ?? gate.above ?? unmetDependency(tree, group);
}

function mayOvertake(node: Node, { spec }: Node): boolean {
  return node.spec.path === ROOT && spec.kind === "group" && spec.letsRootStart === true;
}

export function blockerOf(tree: Tree, gate: Gate, node: Node): Blocker | null {
  const blocker = survivorBlocker(tree, node) ?? gate.all ?? gate.above ?? unmetDependency(tree, node);
  if (blocker) return blocker;
  // A reload has taken `start_first` away while the run before the last is still stopping.
  if (node.other && !startsFirst(node)) return { kind: "stopping", path: node.spec.path };
  if (!node.attempted && gate.first && !mayOvertake(node, nodeAt(tree, gate.first.path))) return gate.first;
  const predecessor = node.starts === 0 ? predecessorOf(tree, gate, node) : undefined;
  return predecessor === undefined ? null : { kind: "stopping", path: predecessor };
}

/**
 * A child that the same change removed, and that is still live. The new child waits for it, because it may be the
 * same program under its old name, and still hold the port.
 */
function predecessorOf(tree: Tree, gate: Gate, { cause, parent }: Node): string | undefined {
  if (cause.kind !== "outside" || (parent !== null && startsSideBySide(nodeAt(tree, parent))))
    return undefined;
  return gate
    .leavers()
    .find(({ leaving }) => leaving?.cause.kind === "outside" && leaving.cause.wallMs === cause.wallMs)?.spec
    .path;
}
