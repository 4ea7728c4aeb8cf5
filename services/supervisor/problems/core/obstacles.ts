// Finds the failure behind a wait, which may be several waiting children away.

import { isMeantToRun, isUnfinishedSetup, isUsable } from "../../tree/gates.ts";
import {
  ancestorsOf,
  childrenOf,
  hasFailedForGood,
  hasRole,
  isReplicaSet,
  type Node,
  nodeAt,
  type Tree,
} from "../../tree/model.ts";
import type { View } from "../../tree/view.ts";

/** A node that is parked or has failed for good, and so keeps another from starting. */
type Obstacle = Node | undefined;

function firstOf(nodes: readonly Node[], find: (node: Node) => Obstacle): Obstacle {
  return nodes.map(find).find(Boolean);
}

/** A parked child's trial changes nothing for those that wait, until it is ready. */
function hasFailed(node: Node): boolean {
  const { phase, trial, held } = node;
  const isOnTrial = Boolean(trial) && phase.kind === "starting" && node.spec.kind === "process";
  return !held && (phase.kind === "parked" || isOnTrial || hasFailedForGood(node));
}

export class Obstacles {
  readonly #tree: Tree;
  /** For each waiting node, the first thing that it waits for. */
  readonly #awaited = new Map<string, string>();
  readonly #found = new Map<string, Obstacle>();

  constructor(tree: Tree, views: readonly View[]) {
    this.#tree = tree;
    // While a large tree starts, much waits and nothing has failed.
    if (!views.some(({ node }) => hasFailed(node))) return;
    for (const { node, waitsFor } of views)
      if (waitsFor !== undefined) this.#awaited.set(node.spec.path, waitsFor);
  }

  /** What keeps a waiting node from starting. Every dependency counts, and not only the one that `status` names. */
  before(node: Node): Obstacle {
    const { path } = node.spec;
    const awaited = this.#awaited.get(path);
    if (awaited === undefined || this.#found.has(path)) return this.#found.get(path);
    // A supervisor and its children can each lead to the other.
    this.#found.set(path, undefined);
    const dependencies = [node, ...ancestorsOf(this.#tree, node)].flatMap(({ spec }) => spec.dependsOn);
    const found =
      firstOf(this.#nodesAt([awaited]), (other) => this.#ofTurn(other)) ??
      firstOf(this.#nodesAt(dependencies), (other) => this.#ofDependency(other));
    this.#found.set(path, found);
    return found;
  }

  #nodesAt(paths: readonly string[]): Node[] {
    return paths.flatMap((path) => this.#tree.nodes.get(path) ?? []);
  }

  /** What keeps a node from letting the siblings after it start. */
  #ofTurn(node: Node): Obstacle {
    const tree = this.#tree;
    if (hasFailed(node)) return node;
    if (isReplicaSet(node) && isUnfinishedSetup(tree, node)) return this.#ofDependency(node);
    const parent = node.parent === null ? undefined : nodeAt(tree, node.parent).spec;
    const awaitsReadiness = parent?.kind === "group" && parent.strategy !== "one_for_one";
    return awaitsReadiness ? this.#ofReadiness(node) : this.before(node);
  }

  /** A supervisor becomes ready without its failed children, but not without those that wait. */
  #ofReadiness(node: Node): Obstacle {
    if (node.phase.kind !== "starting" || node.stop) return this.before(node);
    const awaited = childrenOf(this.#tree, node).filter((child) => !hasRole(child, "on_demand"));
    return firstOf(awaited, (child) => this.#ofReadiness(child));
  }

  /** What keeps a node from being of use to those that depend on it. It mirrors `isUsable`. */
  #ofDependency(node: Node): Obstacle {
    const tree = this.#tree;
    if (node.held || isUsable(tree, node)) return undefined;
    const own = [node, ...ancestorsOf(tree, node)].find(hasFailed) ?? this.before(node);
    if (own) return own;
    const needed = childrenOf(tree, node).filter(isMeantToRun);
    const found = needed.map((child) => this.#ofDependency(child));
    const isOneEnough = isReplicaSet(node) && !isUnfinishedSetup(tree, node);
    return isOneEnough && found.includes(undefined) ? undefined : found.find(Boolean);
  }
}
