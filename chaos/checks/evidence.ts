// What the checks are given, and what they return.
import type { CauseKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";

/** What a process belongs to: a program or a worker, a job, a hook, Heartwood itself, or none that can be told. */
export type Side = "child" | "job" | "hook" | "heartwood" | "unknown";

export interface RunId {
  readonly path: string;
  /** Heartwood's run id. For Heartwood's own processes, which not all have one, their start time. */
  readonly run: number;
}

/** A run began, by its own account. */
export interface Start extends RunId {
  readonly kind: "start";
  readonly side: Side;
  readonly pid: number;
  /** The version of its definition, or of Heartwood's own installation. */
  readonly version: number;
  readonly atMs: number;
}

/** Something was done to a run that it may not survive. It is written down before it is done. */
export interface Harm extends RunId {
  readonly kind: "harm";
  /** The signal; "broken", "restart", "rest" or "cancel"; or "starved" when it was the machine that held it up. */
  readonly how: string;
  readonly atMs: number;
}

/** A lasting fault began or is about to be mended. A pool's dead task has its id in `task`. */
export interface FaultChange {
  readonly kind: "break" | "mend";
  readonly path: string;
  readonly task?: string;
  readonly atMs: number;
}

/** A line of the ledger, to which the children and the chaos run append. */
export type Entry =
  | Start
  | Harm
  | FaultChange
  /** All of Heartwood is about to be killed. The `up` that follows forgives earlier failures. */
  | { readonly kind: "blackout"; readonly path: ""; readonly atMs: number }
  /** A hook, which `how` names, has done its work. */
  | (RunId & { readonly kind: "hook"; readonly how: string; readonly atMs: number })
  /** A run found the lock of its path taken. */
  | (RunId & { readonly kind: "clash"; readonly atMs: number })
  /** A child's definition was changed in the file, or an upgrade is about to replace one of Heartwood's processes. */
  | { readonly kind: "edit"; readonly path: string; readonly version: number; readonly atMs: number };

/** An event of Heartwood's journal. */
export interface JournalEvent extends RunId {
  readonly kind: "started" | "failed" | "ended" | "other";
  readonly cause: CauseKind;
  /** The child whose end began that cause. */
  readonly causePath: string;
  /** The signal that ended the run, unless Heartwood says that it sent that itself. */
  readonly outsideSignal?: string;
  readonly message: string;
  readonly atMs: number;
}

/** A living process, as /proc shows it. */
export interface ObservedProcess extends RunId {
  readonly pid: number;
  readonly startTicks: number;
  readonly command: string;
  readonly side: Side;
  /** Set for a process of Heartwood's: the number of the installation that it runs from. */
  readonly version?: number;
  /** Set for a frozen process of Heartwood's: how often it has given up the CPU, which grows if it thaws. */
  readonly frozenAt?: number;
}

export interface Violation {
  readonly promise:
    | "no second copy"
    | "no orphan"
    | "no healthy child restarted"
    | "one outcome for each task"
    | "a reason for each restart"
    | "a bad config is refused"
    | "check names what is wrong"
    | "check raises no false alarm"
    | "a pool scales"
    | "a cancelled task stops"
    | "a group runs in order"
    | "a rate holds"
    | "a checkpoint is kept"
    | "a supervisor gives up at its budget"
    | "a held socket stays open"
    | "a terminal is kept"
    | "hooks run in order"
    | "spending is counted once"
    | "everything converges";
  readonly text: string;
  /** Whose history shows the cause. */
  readonly path?: string;
}

export function nameOf({ path, run }: RunId): string {
  return `${path} (run ${run})`;
}
