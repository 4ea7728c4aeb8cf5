import type { Tree, TreeEvent } from "../../tree/model.ts";

/** The name under which the ledger keeps a subtree at rest. */
export const SPEND = "spend";

/**
 * The events that make the tree's rests match the ledger's. A path that is not in the tree gets one too, since a
 * `configure` earlier in the same step may add it. `what` says why a rest is over.
 */
export function restEventsOf(tree: Tree, wanted: ReadonlyMap<string, string>, what: string): TreeEvent[] {
  const reasonAt = (path: string): string | undefined =>
    tree.nodes.get(path)?.rests?.find(({ by }) => by === SPEND)?.reason;
  const over = [...tree.nodes.keys()].filter((path) => !wanted.has(path) && reasonAt(path) !== undefined);
  return [
    ...[...wanted].flatMap(([path, reason]): TreeEvent[] =>
      reasonAt(path) === reason ? [] : [{ type: "rest", path, by: SPEND, reason }],
    ),
    ...over.map((path): TreeEvent => ({ type: "release", path, by: SPEND, what })),
  ];
}
