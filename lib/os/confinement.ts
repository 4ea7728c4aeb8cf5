// How a host holds a family to its limits. The supervisor samples every limited family on every host, and
// decides what follows a breach. A host adds whatever its system can do sooner or more exactly.

export const RESOURCES = ["memory", "cpu", "handles", "processes"] as const;
export type Resource = (typeof RESOURCES)[number];

export const PRIORITIES = ["idle", "below_normal", "normal", "above_normal", "high"] as const;
export type Priority = (typeof PRIORITIES)[number];

/** For a whole family: bytes, percent of one core, handles, and processes (not threads). Absent is no cap. */
export type Caps = { readonly [R in Resource]?: number };

/** The limits that a run is spawned with. A run that has a Confinement also counts toward the overall caps. */
export interface Confinement {
  /** Only those that are to be enforced. A host ignores any that its system cannot hold. */
  readonly caps: Caps;
  readonly priority?: Priority;
  /** Some of `Confiner.cores()`, and never none. */
  readonly cores?: readonly number[];
}

/** The same shape as ProcessId in os.ts. */
interface Member {
  readonly pid: number;
  readonly startTime: string;
}

/** The system killed a process of the run, or refused it something, to hold a cap. */
export interface Intervention {
  readonly resource: "memory" | "processes";
  /** Whose cap it was. "machine" is none of ours: the machine itself ran out. */
  readonly scope: "run" | "overall" | "machine";
  /** The most that the run used, if the system tells. */
  readonly peak?: number;
}

export interface Enforcement {
  /**
   * "system": it is refused, held back or killed at the cap. "pausing": by `Confiner.pause`.
   * "sampling": it is seen at the next sample. "none": it cannot even be measured.
   */
  readonly by: "system" | "pausing" | "sampling" | "none";
  /** For an operator, such as "cgroup v2 memory.max". */
  readonly how: string;
}

export interface Verdict {
  readonly holds: "yes" | "partly" | "no";
  /** For an operator: by what means, or what falls short. */
  readonly how: string;
}

/** What this host can do, for `heartwood doctor`. */
export interface Abilities {
  /** Such as "Linux 6.1, with a delegated cgroup". */
  readonly host: string;
  readonly limits: Readonly<Record<Resource, Enforcement>>;
  readonly overall: Enforcement;
  readonly priority: Verdict;
  readonly affinity: Verdict;
  /** Those of Heartwood's promises that depend on the host. */
  readonly promises: {
    /** There are never two copies of a child. */
    readonly runsOnce: Verdict;
    /** No descendant outlives its child. */
    readonly stops: Verdict;
    /** No child dies or restarts when one of Heartwood's own processes is killed. */
    readonly crashIsHarmless: Verdict;
  };
}

/**
 * Enforces limits. `ProcessHost.spawn` puts a request's confinement in force before the program can start another
 * process. If the system refuses a limit, neither the spawn nor any method here fails: the listener of `onRefusal` is
 * told instead.
 */
export interface Confiner {
  /** Set where `exactMemory` counts what has been paged out too, and so can be more than `ProcessHost.usage` shows. */
  readonly countsPagedOut?: true;
  /** Changes nothing on the machine, so that a command may ask. */
  abilities(): Abilities;
  /** The cores that this process may use, in ascending order. */
  cores(): number[];
  /**
   * The listener gets the rest of a sentence that begins with "Heartwood". The same refusal always has the same text,
   * so that it can be shown once.
   */
  onRefusal(listener: (text: string) => void): void;
  /** Caps all confined runs together, in memory and processes. It is called before any spawn, and on a change. */
  setOverall(caps: Caps): void;
  /** Replaces the caps of a live run, which may be an adopted one, or one that was born with no confinement. */
  updateCaps(run: number, members: readonly Member[], confinement: Confinement): void;
  /**
   * The system's latest intervention in the run since the last call. It is called while the run lives, and once more
   * before `release`.
   */
  intervention(run: number): Intervention | undefined;
  /** Kills the whole family in one operation, if the system can. The caller also kills each member. */
  kill(run: number): void;
  /** Frees what was set up for the run. Call it once the family is gone. */
  release(run: number): void;
  /**
   * Releases every run but those in `keep`, including an earlier supervisor's. If `keep` is empty, it undoes all our
   * changes to the system.
   */
  tidy(keep: readonly number[]): void;
  /**
   * The members' memory, with what they share counted once. It may be slow: unless it `countsPagedOut`,
   * it is asked only when `ProcessHost.usage` shows too much.
   */
  exactMemory(members: readonly Member[]): number;
  /**
   * Suspends the members until the function that it returns is called, or this process dies, however it
   * dies. It is used only if the CPU limit is enforced by "pausing".
   */
  pause(run: number, members: readonly Member[]): () => void;
}
