import type { Tree } from "../../tree/model.ts";

/** About what a spawn takes. */
const SPAWN_MS = 2;
/** A child's early call waits this much longer at most. */
const LONGEST_MS = 250;

/**
 * How long to put off a spawn. When the services and the children start together, one core is left for spawning the
 * children, and the services for which there is no other wait for that. `due` counts the runs that are yet to be spawned.
 */
export function headStartMs({ nodes }: Tree, path: string, due: number, cores: number): number {
  const { spec, children = [] } = nodes.get("system") ?? {};
  if (spec?.kind !== "group" || !spec.letsRootStart || nodes.get(path)?.starts !== 1) return 0;
  // The gateway is the last, and takes the pings.
  const isPutOff = children.toReversed().indexOf(path) >= cores - 1;
  return isPutOff ? Math.min(SPAWN_MS * Math.max(due - children.length, 0), LONGEST_MS) : 0;
}
