import { isBeingReplaced, type Node, type Tree } from "../../tree/model.ts";
import { hasStreak } from "./streaks.ts";

function isNodeSteady(node: Node): boolean {
  const { phase, held, rests, rollHalt, failedReplacement } = node;
  const isSettled =
    phase.kind === "running" || phase.kind === "done" || (phase.kind === "idle" && held !== null);
  return isSettled && !rests && !rollHalt && !failedReplacement && !hasStreak(node) && !isBeingReplaced(node);
}

/**
 * Whether each node is running, has ended or is stopped, with nothing pending. Until such a tree takes a step, its view
 * stays the same and its nodes call for no incident, however much time passes.
 */
export function isSteady(tree: Tree): boolean {
  return [...tree.nodes.values()].every(isNodeSteady);
}
