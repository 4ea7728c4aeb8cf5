// Moves the tree toward what is wanted, as far as it can go without news from outside.
import { finishLeaving } from "./configure.ts";
import type { Draft } from "./draft.ts";
import { onEnded } from "./failure.ts";
import {
  type Blocker,
  blockerBelow,
  blockerOf,
  firstGate,
  isReadyOrSkipped,
  isSteady,
  nextGate,
  startsSideBySide,
  wantsToRun,
} from "./gates.ts";
import { becomeReady, begin, beginStop } from "./lifecycle.ts";
import { isLive, isUp, TOP } from "./model.ts";
import { advanceReplacement } from "./replace.ts";
import { makeDueRestarts } from "./restarts.ts";
import { advanceRoll, reviewHalt } from "./roll.ts";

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
    for (const node of draft.nodes.values())
      if (node.other || node.dueRestart || node.replacingSinceMs !== undefined)
        advanceReplacement(draft, node);
    if (draft.writes > before) continue;
    for (const node of draft.nodes.values()) {
      if (node.roll) advanceRoll(draft, node, node.roll);
      else if (node.rollHalt) reviewHalt(draft, node);
    }
  }
}

/** Stops children from last to first, and ends a stopping supervisor once they are all down. */
function stopPass(draft: Draft, path: string): void {
  const group = draft.get(path);
  const inOrder = !startsSideBySide(group);
  let laterIsStopping = false;
  let anyLive = false;
  for (const childPath of group.children.toReversed()) {
    let child = draft.get(childPath);
    if (child.stop || child.spec.kind === "group") {
      const writes = draft.writes;
      if (child.stop && !(child.stop.ordered && laterIsStopping)) beginStop(draft, childPath, null);
      if (child.spec.kind === "group") stopPass(draft, childPath);
      if (draft.writes > writes) child = draft.get(childPath);
      laterIsStopping ||= inOrder && child.stop?.ordered === true;
    }
    // A child that is down has not stopped until its other run has.
    if (child.other && !isLive(child.phase)) laterIsStopping ||= inOrder;
    if (isLive(child.phase) || child.other) anyLive = true;
    else if (child.leaving) finishLeaving(draft, child);
  }
  if (group.phase.kind === "stopping" && !anyLive) onEnded(draft, path, null);
}

/** Starts children from first to last. A supervisor that is about to be stopped starts nothing. */
function startPass(draft: Draft, path: string, above: Blocker | null): void {
  const group = draft.get(path);
  if (!isUp(group.phase) || group.stop) return;
  let gate = firstGate(draft, group, above);
  let allReady = true;
  for (const childPath of group.children) {
    let child = draft.get(childPath);
    if (isSteady(child)) continue;
    const starts = child.phase.kind === "idle" && wantsToRun(child) && !blockerOf(draft, gate, child);
    if (starts) begin(draft, childPath);
    // A supervisor whose children were all lost is still up, and waits for its turn as at first.
    const resumes = child.spec.kind === "group" && isUp(child.phase) && !child.attempted;
    const waits = resumes && blockerOf(draft, gate, child) !== null;
    if (resumes && !waits) draft.update(childPath, { attempted: true });
    if (child.spec.kind === "group" && !waits) startPass(draft, childPath, blockerBelow(draft, gate, child));
    if (starts || child.spec.kind === "group") child = draft.get(childPath);
    gate = nextGate(draft, group, gate, child);
    allReady &&= isReadyOrSkipped(draft, child);
  }
  if (allReady) becomeReady(draft, path);
}
