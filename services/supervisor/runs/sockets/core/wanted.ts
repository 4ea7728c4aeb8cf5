import { ancestorsOf, isLive, type Node, type Tree } from "../../../tree/model.ts";
import { blockerOfRestart } from "../../../tree/restarts.ts";

function isAtRest({ held, rests, phase, stop }: Node): boolean {
  return (
    held !== null ||
    rests !== undefined ||
    phase.kind === "parked" ||
    phase.kind === "done" ||
    stop?.final === true
  );
}

/**
 * Whether a node that is down is to run again with no help from a person, and before any trial. Its clients wait for
 * one that is, and are refused by one that is not.
 */
export function isComingBack(tree: Tree, node: Node, seen = new Set<Node>()): boolean {
  const chain = [node, ...ancestorsOf(tree, node)];
  if (chain.some(isAtRest)) return false;
  if (seen.has(node)) return true;
  seen.add(node);
  const outermost = chain.findLast(({ phase }) => !isLive(phase));
  const blocker =
    outermost?.phase.kind === "idle" && outermost.parent !== null && blockerOfRestart(tree, outermost);
  if (!blocker || blocker.kind === "stopping") return true;
  return blocker.kind !== "survivor" && mayGetReady(tree, blocker.path, seen);
}

function mayGetReady(tree: Tree, path: string, seen: Set<Node>): boolean {
  const node = tree.nodes.get(path);
  if (!node || !isComingBack(tree, node, seen)) return false;
  const unready = node.children.filter((child) => tree.nodes.get(child)?.phase.kind !== "running");
  return unready.length === 0 || unready.some((child) => mayGetReady(tree, child, seen));
}
