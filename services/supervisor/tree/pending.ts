// Which children the reconciler's passes have to look at. A pass skips the rest, so a test here may say yes too often, but
// must never say no to a child that the pass would act on, or that would hold back its siblings.
import {
  type Gate,
  isAwaited,
  isBusy,
  isJoinable,
  isSteady,
  isUnfinishedSetup,
  startsSideBySide,
  wantsToRun,
} from "./gates.ts";
import { isLive, isUp, type Node, type NodeTest, ROOT } from "./model.ts";

/** Whether there may be something to stop, end or drop at or under it, even while a later sibling is stopping. */
const stopsOutOfTurn: NodeTest = ({ nodes }, { spec, phase, stop, leaving }) =>
  (isUp(phase) && stop?.ordered === false) ||
  (leaving !== null && !isLive(phase)) ||
  (spec.kind === "group" && (phase.kind === "stopping" || nodes.someChild(spec.path, mayStop)));

const mayStop: NodeTest = (tree, node) =>
  (isUp(node.phase) && node.stop !== null) || stopsOutOfTurn(tree, node);

const mayStopOrHoldBack: NodeTest = (tree, node) =>
  node.stop?.ordered === true || node.other !== undefined || mayStop(tree, node);

export function concernsStop(group: Node, laterIsStopping: boolean): NodeTest {
  if (startsSideBySide(group)) return mayStop;
  return laterIsStopping ? stopsOutOfTurn : mayStopOrHoldBack;
}

/** Whether it is a group that is up, and has yet to get ready or to start one of its children. */
const startsInside: NodeTest = ({ nodes }, { spec, phase, attempted }) =>
  spec.kind === "group" &&
  isUp(phase) &&
  (phase.kind === "starting" || !attempted || nodes.someChild(spec.path, mayStart));

const mayStart: NodeTest = (tree, node) =>
  (node.phase.kind === "idle" && wantsToRun(node)) || startsInside(tree, node);

const mayStartOrHoldBack: NodeTest = (tree, node) =>
  mayStart(tree, node) || isAwaited(tree, node) || isBusy(tree, node) || isUnfinishedSetup(tree, node);

/** Once first attempts are held back, only a set-up step can close the gate further. */
const concernsRetries: NodeTest = (tree, node) =>
  (node.phase.kind === "idle"
    ? wantsToRun(node) && (node.attempted || node.spec.path === ROOT)
    : startsInside(tree, node)) || isUnfinishedSetup(tree, node);

/** After one spawn that the next may join, another of the same kind changes nothing. */
const concernsSpawns: NodeTest = (tree, node) =>
  node.phase.kind === "starting" && isJoinable(node) ? isUnfinishedSetup(tree, node) : !isSteady(node);

export function concernsStart(group: Node, gate: Gate): NodeTest {
  if (gate.all || gate.above) return startsInside;
  if (startsSideBySide(group)) return mayStart;
  if (gate.first) return concernsRetries;
  return gate.spawning ? concernsSpawns : mayStartOrHoldBack;
}
