// A child with `max_clients` is a set of replicas that run on demand, and each client is given one of them.

import { refusal } from "../../../lib/rpc/refusals.ts";
import { counted } from "../../../lib/wording.ts";
import {
  childrenOf,
  hasFailedForGood,
  hasRole,
  isLive,
  isReplicaSet,
  type Node,
  type Tree,
} from "../tree/model.ts";

/** The process that a new client of this node is to have. Any other kind of node is returned as it is. */
export function slotFor(tree: Tree, node: Node, isTaken: (path: string) => boolean): Node {
  const slots = isReplicaSet(node) ? childrenOf(tree, node).filter((each) => hasRole(each, "on_demand")) : [];
  const usable = slots.filter(({ held, leaving }) => !held && !leaving);
  if (usable.length === 0) return slots[0] ?? node;
  const free = usable.filter(({ spec }) => !isTaken(spec.path));
  // One that has failed is a problem until it is used again. One that is still stopping would keep the client waiting.
  const slot = free.find(hasFailedForGood) ?? free.find(({ phase }) => !isLive(phase)) ?? free[0];
  if (slot) return slot;

  throw refusal(
    "ALREADY_ATTACHED",
    `${node.spec.path} already has ${counted(usable.length, "client")}, and takes no more; wait for one to leave, or raise \`max_clients\``,
  );
}
