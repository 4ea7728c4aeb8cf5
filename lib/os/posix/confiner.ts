import { availableParallelism, getPriority, release, setPriority, type } from "node:os";
import type { Abilities, Confinement, Confiner, Enforcement } from "../confinement.ts";
import type { ProcessId, SpawnRequest } from "../os.ts";
import { NICE } from "./nice.ts";
import { findProgram } from "./program.ts";

/** What the host can do on this system beyond POSIX. */
interface Extras {
  /** It puts each run's mark in a resource limit. */
  readonly marksLimit: boolean;
  /** It learns the exit code of a process that is not its child. */
  readonly learnsExits: boolean;
}

/** POSIX holds no limit on a whole family, so all is left to the supervisor's samples. Only the priority is set. */
export class PortableConfiner implements Confiner {
  readonly #memoryOf: (members: readonly ProcessId[]) => number;
  readonly #extras: Extras;
  #onRefusal = (_: string): void => {};

  constructor(memoryOf: (members: readonly ProcessId[]) => number, extras: Extras) {
    this.#memoryOf = memoryOf;
    this.#extras = extras;
  }

  /** The command with its priority, which `nice` sets before it becomes the program. */
  commandFor(request: SpawnRequest): readonly string[] {
    const { argv, confinement, user } = request;
    const step =
      (this.#niceOf(confinement, user?.uid ?? process.geteuid?.()) ?? getPriority()) - getPriority();
    return step === 0 ? argv : ["/usr/bin/nice", "-n", String(step), findProgram(request), ...argv.slice(1)];
  }

  abilities(): Abilities {
    const sampled = (how: string): Enforcement => ({ by: "sampling", how });
    return {
      host: `${type()} ${release()}, by process groups and ps`,
      limits: {
        memory: sampled(
          process.platform === "darwin"
            ? "the family's footprint, compressed memory included"
            : "the family's resident memory, from ps",
        ),
        cpu: sampled("CPU time from ps; a breach is reported, and nothing is slowed"),
        handles: { by: "none", how: "ps does not show them" },
        processes: sampled("the family's processes, from ps"),
      },
      overall: sampled("the sum of the families' samples"),
      priority: { holds: "partly", how: "nice; above normal only for a child that runs as root" },
      affinity: { holds: "no", how: "POSIX has no way to choose cores" },
      promises: {
        runsOnce: {
          holds: "yes",
          how: "a process is known by its pid and start time, and marked in its environment",
        },
        stops: {
          holds: "partly",
          how: this.#extras.marksLimit
            ? "descendants are found by a mark in their umtxp limit; a daemonised one is missed if that was reset, as by su -l, and ps does not show its HEARTWOOD_MARK"
            : "a daemonised descendant is missed if it has left its process group and ps does not show its HEARTWOOD_MARK",
        },
        crashIsHarmless: {
          holds: "yes",
          how: this.#extras.learnsExits
            ? "the next supervisor adopts the children; an exit while neither a supervisor nor the launcher runs has no known code, and is a failure"
            : "the next supervisor adopts the children, but cannot learn their exit codes, so each of their exits is a failure",
        },
      },
    };
  }

  cores(): number[] {
    return [...Array(availableParallelism()).keys()];
  }

  onRefusal(listener: (text: string) => void): void {
    this.#onRefusal = listener;
  }

  updateCaps(_run: number, members: readonly ProcessId[], confinement: Confinement): void {
    const nice = this.#niceOf(confinement, process.geteuid?.());
    for (const { pid } of members) {
      try {
        if (nice !== undefined) setPriority(pid, nice);
      } catch {
        // It has ended, or has lowered its own priority further.
      }
    }
  }

  exactMemory(members: readonly ProcessId[]): number {
    return this.#memoryOf(members);
  }

  pause(): never {
    throw new Error("nothing is paused on this system: a killed supervisor could not wake it");
  }

  intervention(): undefined {
    return undefined;
  }

  setOverall(): void {}
  kill(): void {}
  release(): void {}
  tidy(): void {}

  /**
   * Returns the nice value to set, if that is allowed. It reports each part of the confinement that this system
   * cannot apply.
   */
  #niceOf(confinement: Confinement | undefined, uid: number | undefined): number | undefined {
    if (confinement?.cores) this.#onRefusal("cannot keep a child to some of the cores on this system");
    const nice = confinement?.priority && NICE[confinement.priority];
    if (nice === undefined || nice >= getPriority() || uid === 0) return nice;
    this.#onRefusal("cannot raise the priority of a child that does not run as root");
    return undefined;
  }
}
