// Restarts of running children. A working child is never stopped if it would then have to wait for a broken one.
import type { Draft } from "./draft.ts";
import {
  type Blocker,
  blockerBelow,
  blockerOf,
  firstGate,
  type Gate,
  isUsable,
  nextGate,
  survivorBlocker,
  wantsToRun,
} from "./gates.ts";
import { requestStop, revive } from "./lifecycle.ts";
import {
  ancestorsOf,
  type Cause,
  childrenOf,
  finderOf,
  isLive,
  isReplaceable,
  isResting,
  isUp,
  type Node,
  nodeAt,
  subtreeOf,
  TOP,
  type Tree,
} from "./model.ts";
import { Nodes } from "./nodes.ts";

/** A restart that touches no sibling and no budget. What is down is given a clean slate. */
export function restartAlone(draft: Draft, path: string, cause: Cause, ordered = false): void {
  const node = draft.get(path);
  if (isReplaceable(node)) {
    draft.update(path, { dueRestart: { cause, ordered, deferred: false } });
  } else if (isLive(node.phase)) {
    requestStop(draft, path, { cause, ordered, final: false });
    draft.update(path, { attempted: false, trial: false });
  } else {
    revive(draft, path, cause);
  }
}

/** The gate before a group's first child. A stop that is under way will end, so it does not count. */
function gateInside(tree: Tree, group: Node): Gate {
  const above = group.parent === null ? null : blockerBelow(tree, gateBefore(tree, group), group);
  return { ...firstGate(tree, group, above), all: null };
}

/** The gate that stands before this node among its siblings. */
function gateBefore(tree: Tree, node: Node): Gate {
  const group = nodeAt(tree, node.parent ?? TOP);
  let gate = gateInside(tree, group);
  for (const path of group.children) {
    if (path === node.spec.path) break;
    gate = nextGate(tree, group, gate, nodeAt(tree, path));
  }
  return gate;
}

/** What it would have to wait for, were it to start afresh now. */
export function blockerOfRestart(tree: Tree, node: Node, gate = gateBefore(tree, node)): Blocker | null {
  return blockerOf(tree, gate, { ...node, attempted: false });
}

/** What a run that is to start beside the current one has to wait for. That includes the stops that are under way. */
export function blockerOfReplacement(tree: Tree, node: Node): Blocker | null {
  const { path } = node.spec;
  const pids = tree.survivors?.get(path);
  if (pids) return { kind: "survivor", path, pids };
  const stopping = ancestorsOf(tree, node).map((group) => firstGate(tree, group).all);
  return blockerOfRestart(tree, node) ?? stopping.find((blocker) => blocker !== null) ?? null;
}

/**
 * Whether the node at this path will keep others waiting until a person acts or it recovers from a failure. The
 * children in `failed` count as having failed.
 */
export function isStuck(
  tree: Tree,
  path: string,
  failed?: ReadonlySet<string>,
  seen = new Set<string>(),
): boolean {
  const node = tree.nodes.get(path);
  if (!node || node.held) return true;
  if (seen.has(path) || isUsable(tree, node)) return false;
  if (failed?.has(path) || isResting(node)) return true;
  seen.add(path);
  const { phase } = node;
  if (isLive(phase)) {
    if (node.spec.kind === "process" || node.stop || phase.kind === "stopping") return false;
    const wanted = childrenOf(tree, node).filter(
      (child) => wantsToRun(child) || (isResting(child) && !child.held),
    );
    return wanted.length === 0 || wanted.some((child) => isStuck(tree, child.spec.path, failed, seen));
  }
  if (phase.kind !== "idle" || survivorBlocker(tree, node)) return true;
  const parent = nodeAt(tree, node.parent ?? TOP);
  const awaited = isLive(parent.phase) ? blockerOfRestart(tree, node)?.path : parent.spec.path;
  // One that waits for nothing is about to start, unless it waits for a client.
  return awaited === undefined ? !wantsToRun(node) : isStuck(tree, awaited, failed, seen);
}

/** The first running child at or under these paths that their restart would leave waiting for something else. */
export function obstacleToRestart(
  tree: Tree,
  paths: readonly string[],
): { readonly path: string; readonly blocker: Blocker } | undefined {
  const restarted = paths.flatMap((path) => subtreeOf(tree, nodeAt(tree, path)));
  // It is judged as if all that restarts with it had come back.
  const nodes = new Nodes(tree.nodes);
  const run = { run: 0, definition: "", startedAtMs: 0, readyAtMs: 0 };
  for (const node of restarted) {
    if (node.held && !paths.includes(node.spec.path)) continue;
    const isSetup = node.spec.kind === "process" && node.spec.role === "setup";
    const phase = isSetup
      ? ({ kind: "done", ok: true, cause: node.cause } as const)
      : ({ kind: "running", ...run } as const);
    nodes.set(node.spec.path, { ...node, phase, held: null, rests: undefined, stop: null });
  }
  const after = { ...tree, nodes };
  const judged = (node: Node): boolean => paths.includes(node.spec.path) || node.spec.dependsOn.length > 0;
  for (const node of restarted.filter(judged)) {
    const works = subtreeOf(tree, node).some(
      ({ spec, phase }) => spec.kind === "process" && phase.kind === "running",
    );
    const blocker = works && blockerOfRestart(after, nodeAt(after, node.spec.path));
    if (blocker) return { path: node.spec.path, blocker };
  }
  return undefined;
}

/** Asks for a restart that no operator named, as after a reload. It happens as soon as the child could start again. */
export function restartWhenFree(draft: Draft, path: string, cause: Cause, ordered = false): void {
  const { phase, dueRestart } = draft.get(path);
  if (phase.kind !== "running") restartAlone(draft, path, cause, ordered);
  else draft.update(path, { dueRestart: { cause, ordered, deferred: dueRestart?.deferred ?? false } });
}

const retries = finderOf(
  ({ spec, phase, cause, trial }) =>
    spec.kind === "process" && phase.kind === "starting" && (trial || cause.kind === "failure"),
);

/** The processes that are being tried again after a failure, and have yet to get over it. */
export function retriesIn(tree: Tree): Set<string> {
  return new Set([...retries(tree)].map(({ spec }) => spec.path));
}

export function deferRestart(draft: Draft, { spec, dueRestart, lastRun: run }: Node, blocker: Blocker): void {
  if (!dueRestart || dueRestart.deferred) return;
  const { path } = spec;
  draft.update(path, { dueRestart: { ...dueRestart, deferred: true } });
  const awaited = blocker.kind === "survivor" ? "what an earlier run has left" : blocker.path;
  const text = `is left running, and restarts once it would no longer have to wait for ${awaited}`;
  draft.note({ kind: "notice", path, run, text });
}

/**
 * Makes a node's pending restart, unless it is blocked. At first only a blocker that is stuck defers it, so that
 * children that change together stop and start in order. Once deferred, it waits until there is no blocker at all.
 * Otherwise each retry of a broken dependency would take the child down.
 */
function restartIfFree(draft: Draft, node: Node, gate: Gate, stuck: Map<string, boolean>): void {
  const { spec, dueRestart: due } = node;
  // One that starts first is left to replace.ts.
  if (!due || isReplaceable(node)) return;
  const { path } = spec;
  const isStillUp = isUp(node.phase) && !node.stop;
  const blocker = isStillUp && blockerOfRestart(draft, node, gate);
  if (blocker && due.deferred) return;
  if (blocker && !stuck.has(blocker.path))
    stuck.set(blocker.path, isStuck(draft, blocker.path, retriesIn(draft)));
  if (blocker && stuck.get(blocker.path)) {
    deferRestart(draft, node, blocker);
    return;
  }
  draft.update(path, { dueRestart: undefined });
  // A child that has failed meanwhile starts again anyway, but one that has ended for good would not.
  const hasEnded = node.phase.kind === "done";
  if (isStillUp || hasEnded || (isLive(node.phase) && !due.deferred && !node.held))
    restartAlone(draft, path, due.cause, due.ordered);
}

const dueToRestart = finderOf(({ dueRestart }) => dueRestart !== undefined);

export function makeDueRestarts(draft: Draft): void {
  const parents = new Set<string>();
  for (const { parent } of dueToRestart(draft)) parents.add(parent ?? TOP);
  const stuck = new Map<string, boolean>();
  for (const group of [...parents].map((path) => draft.get(path))) {
    let gate = gateInside(draft, group);
    for (const path of group.children) {
      restartIfFree(draft, draft.get(path), gate, stuck);
      gate = nextGate(draft, group, gate, draft.get(path));
    }
  }
}
