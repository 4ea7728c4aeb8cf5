import { uptime } from "node:os";
import { ANY_BOOT, type FamilyHead, type ProcessHost, type ProcessId } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";
import { type Store, StoredMap } from "../state/store.ts";
import type { Progress } from "./core/machine.ts";
import type { Notified } from "./notify/core/message.ts";

const UNSPAWNED: ProcessId = { pid: 0, startTime: "" };

/** What the next supervisor needs in order to adopt a run. */
export interface RunRecord extends FamilyHead, Progress {
  readonly bootId: string;
  /** A copy of the state folder has these records too, and must leave their processes alone. */
  readonly folderId: string;
  readonly recipe: Recipe;
  readonly startedWallMs: number;
  /** The pid file that has yet to name the real main process. */
  readonly awaitedPidFile: string | null;
  /** The path of its socket, if it has `ready: notify`. */
  readonly notifySocket?: string;
  readonly notified?: Notified;
  /** What it left for the next run when it asked to be restarted. */
  readonly note?: string;
  /** Why it is killed, if the tree did not ask for that. Without it, the journal would show an unexplained SIGKILL. */
  readonly killedBecause?: string;
  /** When it ended and what it printed last. It is set when its `after_stop` hook begins. */
  readonly ending?: { readonly wallMs: number; readonly tail: string };
  /** Set if it began beside another run of its child, which may have the pipes that are named after their path. */
  readonly isBeside?: boolean;
}

/** What a run's named pipes are called, without their endings. No child's name has an @. */
export function pipeStemOf({ recipe, run, isBeside }: RunRecord): string {
  return isBeside ? `${recipe.path}@${run}` : recipe.path;
}

/** The first record of a run, which has no pid. It is stored before the spawn, in case we are killed during that. */
export function unspawnedRecord(host: ProcessHost, folderId: string, recipe: Recipe, run: number): RunRecord {
  const startedWallMs = Date.now();
  return { run, main: UNSPAWNED, bootId: host.bootId, folderId, recipe, startedWallMs, awaitedPidFile: null };
}

/** Whether it was spawned since the machine started. Only Linux has an id for each boot. */
export function isOfThisBoot(host: ProcessHost, { main, bootId, startedWallMs }: RunRecord): boolean {
  if (main.pid === UNSPAWNED.pid) return false;
  if (host.bootId !== ANY_BOOT && !host.hasBootIdOfItsOwn) return bootId === host.bootId;
  return startedWallMs >= Date.now() - uptime() * 1000;
}

/** Whether it cannot be adopted through no fault of its own, because its handles were lost with the last supervisor. */
export function endedWithSupervisor(host: ProcessHost, { bootId }: RunRecord): boolean {
  return host.hasBootIdOfItsOwn === true && bootId !== host.bootId;
}

/** Whether it had a process, or got as far as a hook. */
export function hasRun({ main, hasBegun, end }: RunRecord): boolean {
  return main.pid !== UNSPAWNED.pid || hasBegun === true || end !== undefined;
}

/** A run that the last supervisor left with no process has no exit to tell of. */
export function withEndIfUnspawned(record: RunRecord): RunRecord {
  if (record.main.pid !== UNSPAWNED.pid || record.end) return record;
  return { ...record, end: { kind: "cannot_start", problem: "the supervisor ended during its start" } };
}

/** The stored records, by run. */
export class RunRecords {
  /** Those that the last supervisor left. */
  readonly earlier: ReadonlyMap<number, RunRecord>;
  readonly #stored: StoredMap<RunRecord>;
  readonly #host: ProcessHost;
  #marked: Map<number, ProcessId[]> | undefined;

  constructor(store: Store, host: ProcessHost) {
    this.#host = host;
    this.#stored = new StoredMap(store, "run");
    this.earlier = new Map([...this.#stored.rows.values()].map((record) => [record.run, record]));
  }

  set(record: RunRecord): void {
    this.#stored.set(String(record.run), record);
  }

  delete(run: number): void {
    this.#stored.set(String(run), undefined);
  }

  /**
   * An earlier record, with the main process filled in if the last supervisor ended before it learnt the pid.
   * Undefined if such a run has left no trace, as when it was never spawned.
   */
  withMain(run: number): RunRecord | undefined {
    const record = this.earlier.get(run);
    if (record?.main.pid !== UNSPAWNED.pid) return record;
    this.#marked ??= this.#host.marked();
    const members = this.#marked.get(run) ?? [];
    if (members.length === 0 || !this.#host.findMainProcess) return undefined;
    return { ...record, main: this.#host.findMainProcess(members) ?? UNSPAWNED };
  }
}
