// What the journal stores, as JSON.

import type { Intervention, Resource } from "../../../../lib/os/confinement.ts";
import type { Exit, Note } from "../../tree/model.ts";
import type { CauseKind, ChainEntry } from "../../tree/wording.ts";

export interface Entry {
  readonly revision: number;
  readonly wallMs: number;
  readonly path: string;
  readonly run: number;
  readonly kind: Note["kind"] | "limit";
  readonly message: string;
  readonly exit?: Exit;
  readonly breach?: Breach;
  /** Why a run started, was stopped or ended, and the child whose end began that. */
  readonly cause?: CauseKind;
  readonly causePath?: string;
  /** The name of the token that asked for it. */
  readonly token?: string;
  /** Whether a child that has started had run before. */
  readonly again?: boolean;
  /** Whether it is about a run that is not the child's current one, which meanwhile goes on running. */
  readonly otherRun?: boolean;
  readonly killedByPoolManager?: boolean;
  readonly jobOutcome?: JobOutcome;
  /** The state that a child was put in while it had no run. */
  readonly state?: "stopped" | "resting";
  /** For the end of a hook. If it failed, `lastLines` are the hook's. */
  readonly hook?: { readonly name: string; readonly succeeded: boolean };
  /** Why a run started. */
  readonly chain?: readonly ChainEntry[];
  /** The end of the output of a run that has ended. */
  readonly lastLines?: readonly string[];
}

/** What is done about a breach. With "warn" and "hold" the run goes on, and with "refuse" it was never started. */
export type BreachResponse = "warn" | "hold" | "refuse" | "restart" | "kill" | "out_of_memory";

/** Amounts are in the units of `Caps`. */
export interface Breach {
  readonly resource: Resource;
  /** Whose limit it is. For an overall cap, `measured` is the total. */
  readonly scope: Intervention["scope"];
  /** It is 0 if Heartwood set no limit, as when the machine itself ran out. */
  readonly limit: number;
  readonly measured: number;
  readonly response: BreachResponse;
}

export type JobOutcome =
  "succeeded" | "failed" | "timed_out" | "stopped" | "unknown" | "skipped" | "missed" | "overdue";
