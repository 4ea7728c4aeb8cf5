import { type Entry, nameOf, type ObservedProcess, type RunId, type Side } from "./evidence.ts";

export interface Snapshot {
  /** The paths that must be running. */
  readonly wanted: readonly string[];
  /** What Heartwood lists as running. */
  readonly running: readonly (RunId & { readonly pid: number; readonly side: Side })[];
  readonly alive: readonly ObservedProcess[];
  readonly ledger: readonly Entry[];
  /** When the faults stopped. */
  readonly calmSinceMs: number;
}

/** What is not yet as it should be once the faults have stopped. */
export function unsettled({ wanted, running, alive, ledger, calmSinceMs }: Snapshot): string[] {
  const listed = new Set(running.map(nameOf));
  const starts = ledger.filter((entry) => entry.kind === "start");
  const victims = ledger
    .filter((entry) => entry.kind === "harm")
    .filter(({ how }) => how !== "starved" && how !== "cancel");
  const harmed = new Set(victims.map(nameOf));
  const isChild = ({ side }: { side: Side }): boolean => side === "child";
  const isOutdated = (child: RunId): boolean => {
    const version = starts.findLast((start) => nameOf(start) === nameOf(child))?.version ?? -1;
    return ledger.some((edit) => edit.kind === "edit" && edit.path === child.path && edit.version > version);
  };
  return [
    ...wanted
      .filter((path) => !running.some((child) => child.path === path))
      .map((path) => `${path} is not running`),
    ...running
      .filter((child) => isChild(child) && !alive.some(({ pid }) => pid === child.pid))
      .map((child) => `${nameOf(child)} is listed as running, and its pid ${child.pid} is gone`),
    ...running
      .filter((child) => isChild(child) && isOutdated(child))
      .map((child) => `${nameOf(child)} has an old definition`),
    ...alive
      .filter(
        (seen) =>
          harmed.has(nameOf(seen)) || seen.side === "hook" || (isChild(seen) && !listed.has(nameOf(seen))),
      )
      .map((seen) => `pid ${seen.pid} (${seen.command}) of ${nameOf(seen)} should be gone`),
    ...(starts.some(({ side, atMs }) => side === "job" && atMs > calmSinceMs)
      ? []
      : ["the job has not run again"]),
  ];
}
