// Moves the tree toward what is wanted, as far as it can go without news from outside.
import { finishLeaving } from "./configure.ts";
import type { Draft } from "./draft.ts";
import { onEnded } from "./failure.ts";
import {
  type Blocker,
  blockerBelow,
  blockerOf,
  firstGate,
  isAwaited,
  isReadyOrSkipped,
  nextGate,
  startsSideBySide,
  wantsToRun,
} from "./gates.ts";
import { becomeReady, begin, beginStop } from "./lifecycle.ts";
import { childAt, finderOf, isLive, isUp, type Node, type NodeTest, TOP } from "./model.ts";
import { concernsStart, concernsStop } from "./pending.ts";
import { advanceReplacement } from "./replace.ts";
import { makeDueRestarts } from "./restarts.ts";
import { advanceRoll, reviewHalt } from "./roll.ts";

const replacing = finderOf(
  ({ other, dueRestart, replacingSinceMs }) => Boolean(other || dueRestart) || replacingSinceMs !== undefined,
);
const rolling = finderOf(({ roll, rollHalt }) => Boolean(roll || rollHalt));
const hasRun: NodeTest = (_, { phase, other }) => isLive(phase) || other !== undefined;

export function reconcile(draft: Draft): void {
  if (!draft.nodes.has(TOP)) return;
  for (let before = -1; before !== draft.writes; ) {
    before = draft.writes;
    const top = draft.get(TOP);
    if (top.stop) beginStop(draft, TOP, null);
    else if (top.phase.kind === "idle" && wantsToRun(top)) begin(draft, TOP);
    makeDueRestarts(draft);
    stopPass(draft, TOP);
    if (draft.writes === before) startPass(draft, TOP, null);
    if (draft.writes > before) continue;
    for (const node of replacing(draft)) advanceReplacement(draft, node);
    if (draft.writes > before) continue;
    for (const node of rolling(draft)) {
      if (node.roll) advanceRoll(draft, node, node.roll);
      else reviewHalt(draft, node);
    }
  }
}

/** Stops children from last to first, and ends a stopping supervisor once they are all down. */
function stopPass(draft: Draft, path: string): void {
  const group = draft.get(path);
  const inOrder = !startsSideBySide(group);
  let laterIsStopping = false;
  const left: Node[] = [];
  const before = (index?: number): number =>
    draft.nodes.previousChild(path, concernsStop(group, laterIsStopping), index);
  for (let at = before(); at >= 0; at = before(at)) {
    const childPath = childAt(group, at);
    const { spec, stop } = draft.get(childPath);
    if (stop && !(stop.ordered && laterIsStopping)) beginStop(draft, childPath, null);
    if (spec.kind === "group") stopPass(draft, childPath);
    const child = draft.get(childPath);
    // A child that is down has not stopped until its other run has.
    if (child.stop?.ordered || (child.other && !isLive(child.phase))) laterIsStopping ||= inOrder;
    if (child.leaving && !hasRun(draft, child)) left.push(child);
  }
  if (left.length > 0) finishLeaving(draft, path, left);
  if (group.phase.kind === "stopping" && !draft.nodes.someChild(path, hasRun)) onEnded(draft, path, null);
}

/** Starts children from first to last. A supervisor that is about to be stopped starts nothing. */
function startPass(draft: Draft, path: string, above: Blocker | null): void {
  const group = draft.get(path);
  if (!isUp(group.phase) || group.stop) return;
  let gate = firstGate(draft, group, above);
  const after = (index?: number): number => draft.nodes.nextChild(path, concernsStart(group, gate), index);
  for (let at = after(); at >= 0; at = after(at)) {
    const childPath = childAt(group, at);
    const child = draft.get(childPath);
    if (child.phase.kind === "idle" && wantsToRun(child) && !blockerOf(draft, gate, child))
      begin(draft, childPath);
    // A supervisor whose children were all lost is still up, and waits for its turn as at first.
    const resumes = child.spec.kind === "group" && isUp(child.phase) && !child.attempted;
    const waits = resumes && blockerOf(draft, gate, child) !== null;
    if (resumes && !waits) draft.update(childPath, { attempted: true });
    if (child.spec.kind === "group" && !waits) startPass(draft, childPath, blockerBelow(draft, gate, child));
    gate = nextGate(draft, group, gate, draft.get(childPath));
  }
  if (group.phase.kind === "starting" && areAllReady(draft, group)) becomeReady(draft, path);
}

function areAllReady(draft: Draft, group: Node): boolean {
  const after = (index?: number): number => draft.nodes.nextChild(group.spec.path, isAwaited, index);
  for (let at = after(); at >= 0; at = after(at))
    if (!isReadyOrSkipped(draft, draft.get(childAt(group, at)))) return false;
  return true;
}
