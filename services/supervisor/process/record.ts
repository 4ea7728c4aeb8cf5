import type { FamilyHead, ProcessHost, ProcessId } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";

const UNBORN: ProcessId = { pid: 0, startTime: "" };

/** What the next supervisor needs in order to adopt a run. */
export interface RunRecord extends FamilyHead {
  readonly bootId: string;
  /** A copy of the state folder has these records too, and must leave their processes alone. */
  readonly folderId: string;
  readonly recipe: Recipe;
  readonly startedWallMs: number;
  /** The pid file that has yet to name the real main process. */
  readonly awaitedPidFile: string | null;
  /** When its time to stop gracefully is up, once it has been asked to. It is never asked twice. */
  readonly stopByMs?: number;
}

/** What is stored with the step that decides on a run, since we can be killed before its spawn has told us the pid. */
export function unbornRecord(host: ProcessHost, folderId: string, recipe: Recipe, run: number): RunRecord {
  const startedWallMs = Date.now();
  return { run, main: UNBORN, bootId: host.bootId, folderId, recipe, startedWallMs, awaitedPidFile: null };
}

/**
 * Gives a stored record, with the main process filled in if the last supervisor ended before it learnt the pid.
 * It gives undefined if such a run has left no trace, as when it was never spawned.
 */
export function completer(host: ProcessHost): (record: RunRecord) => RunRecord | undefined {
  let marked: Map<number, ProcessId[]> | undefined;
  return (record) => {
    if (record.main.pid !== UNBORN.pid) return record;
    marked ??= host.marked();
    const members = marked.get(record.run) ?? [];
    if (members.length === 0 || !host.founderOf) return undefined;
    return { ...record, main: host.founderOf(members) ?? UNBORN };
  };
}
