// Decides from one listing which run each process belongs to. No I/O.
import type { ProcessId } from "../os.ts";
import type { Listed } from "./ps.ts";

export function keyOf({ pid, startTime }: ProcessId): string {
  return `${pid} ${startTime}`;
}

export interface Evidence {
  /** By `keyOf`: the main processes, those that carry a mark, and the members at the last look. */
  readonly known: ReadonlyMap<string, number>;
  /** The run that began each process group. The number may since have passed to a stranger. */
  readonly groups: ReadonlyMap<number, number>;
  /** The groups whose leader has only just ended, so that their number cannot have been reused yet. */
  readonly justEnded: ReadonlySet<number>;
  /** We and our ancestors are in no family, whatever marks we carry. */
  readonly ownPid: number;
}

/**
 * The run of each process that has one, by pid. A member's children are members. So is its process
 * group, if it leads that group or the run began it.
 */
export function kinship(
  rows: readonly Listed[],
  { known, groups, justEnded, ownPid }: Evidence,
): Map<number, number> {
  const others = new Map(rows.map((row) => [row.pid, row]));
  for (let own = others.get(ownPid); own; own = others.get(own.parent)) others.delete(own.pid);
  const runs = new Map<number, number>();
  const trusted = new Map([...groups].filter(([group]) => justEnded.has(group)));
  for (let found = -1; found !== runs.size; ) {
    found = runs.size;
    for (const row of others.values()) {
      const run =
        runs.get(row.pid) ?? known.get(keyOf(row)) ?? runs.get(row.parent) ?? trusted.get(row.group);
      if (run === undefined) continue;
      runs.set(row.pid, run);
      if (row.group === row.pid || groups.get(row.group) === run) trusted.set(row.group, run);
    }
  }
  return runs;
}

/** The run that a process's environment names. `command` keeps its arguments from being taken for variables. */
export function markIn(withEnvironment: string, command: string, folderId: string): number | undefined {
  const run = new RegExp(`(?:^| )HEARTWOOD_MARK=${folderId}\\.(\\d+)(?: |$)`).exec(
    withEnvironment.replace(command, ""),
  )?.[1];
  return run === undefined ? undefined : Number(run);
}

/**
 * Guesses which of a run's members we spawned: the oldest one, if it leads a process group. `ps` gives start times in
 * whole seconds, so no process counts whose parent is a member.
 */
export function mainAmong(members: readonly Listed[]): ProcessId | undefined {
  const pids = new Set(members.map(({ pid }) => pid));
  const startMs = ({ startTime }: Listed): number => Date.parse(`${startTime} UTC`);
  const [oldest] = members
    .filter(({ parent }) => !pids.has(parent))
    .sort((a, b) => startMs(a) - startMs(b) || a.pid - b.pid);
  return oldest && oldest.group === oldest.pid ? { pid: oldest.pid, startTime: oldest.startTime } : undefined;
}
