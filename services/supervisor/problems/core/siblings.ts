// The nodes that a failing sibling keeps taking down. No single wait of theirs is long enough to be a problem.

import { hasRole, type Node, subtreeOf, type Tree } from "../../tree/model.ts";
import type { View } from "../../tree/view.ts";
import { nameOf } from "../../tree/wording.ts";
import type { Kind, Problem } from "./problem.ts";
import { EMPTY, FRESH_START_CALM_MS, type TroubleHistory, upForMs } from "./troubles.ts";

const REPEATED_FAILURE: readonly Kind[] = ["restarting", "flapping", "escalated", "parked", "on_trial"];

interface SiblingFacts {
  readonly tree: Tree;
  readonly views: readonly View[];
  readonly histories: ReadonlyMap<string, TroubleHistory>;
  readonly nowMs: number;
}

/** A node is listed once its sibling has been failing for `lastingMs`, or at once if it, or a child under it, fails too. */
export function siblingProblems(
  found: readonly Problem[],
  { tree, views, histories, nowMs }: SiblingFacts,
  lastingMs: number,
): Problem[] {
  const culprits = new Map(
    found.filter(({ kind }) => REPEATED_FAILURE.includes(kind)).map(({ path, kind }) => [path, kind]),
  );
  if (culprits.size === 0) return [];
  const listed = new Set(found.map(({ path }) => path));
  const failsToo = ({ spec }: Node): boolean => (histories.get(spec.path) ?? EMPTY).failures.length >= 2;
  return views.flatMap(({ node, state }): Problem[] => {
    const { path } = node.spec;
    const cause = node.stop?.cause ?? node.cause;
    if (cause.kind !== "sibling" || listed.has(path)) return [];
    const culprit = cause.failure.path;
    if (!culprits.has(culprit) || node.held || node.rests || state === "exited" || hasRole(node, "on_demand"))
      return [];
    const isBack = culprits.get(culprit) === "parked" || upForMs(node, nowMs) >= FRESH_START_CALM_MS;
    if (state === "running" && isBack) return [];
    const { troubles, failures } = histories.get(culprit) ?? EMPTY;
    const hasLasted = troubles.length > 0 || failures.some(({ atMs }) => nowMs - atMs >= lastingMs);
    if (!hasLasted && !subtreeOf(tree, node).some(failsToo)) return [];
    const text = `${nameOf(path)} cannot stay up, because its sibling ${nameOf(culprit)} keeps failing`;
    return [{ path, kind: "blocked", text, holdsSubtree: true }];
  });
}
