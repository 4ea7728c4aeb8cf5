import { existsSync } from "node:fs";
import type { FamilyHead, OpenFamily, ProcessId } from "../os.ts";
import type { Libc } from "./libc.ts";
import type { Marks } from "./mark.ts";
import {
  childrenOfThread,
  hasOwnChildListOf,
  listedBytesOf,
  numbersIn,
  type Stat,
  statOf,
  statOfSame,
  treeOf,
} from "./proc.ts";
import { Unmarked } from "./unmarked.ts";

export interface Spawned {
  readonly run: number;
  readonly startTime: string;
}

function idOf({ pid, startTime }: Stat): ProcessId {
  return { pid, startTime };
}

function addTo(families: Map<number, ProcessId[]>, run: number, stats: readonly Stat[]): void {
  const members = families.get(run) ?? [];
  for (const stat of stats) members.push(idOf(stat));
  families.set(run, members);
}

/**
 * Guesses which member we spawned: the oldest one, if it leads a session. The guess is wrong if that process has
 * ended and the oldest that is left was started by `setsid PROGRAM`, but the system keeps no better evidence.
 */
export function findMainProcess(members: readonly ProcessId[]): ProcessId | undefined {
  const [oldest] = members.toSorted((a, b) => Number(a.startTime) - Number(b.startTime) || a.pid - b.pid);
  const stat = oldest && statOfSame(oldest);
  return stat && stat.session === stat.pid && !stat.onlyForked ? oldest : undefined;
}

/** Finds every descendant of a run: by its mark, or else by its parent or by the other evidence in unmarked.ts. */
export class Families {
  listOpen: () => readonly OpenFamily[] = () => [];
  readonly #libc: Libc;
  /** By run, the members at the last scan that had lost their mark and could not be marked again. */
  readonly #remembered = new Map<number, ProcessId[]>();
  readonly #marks: Marks;
  /** Each of our own children that we spawned, with its run. */
  readonly #spawned: ReadonlyMap<number, Spawned>;
  /**
   * The first run that this supervisor spawned. As a subreaper we inherit the orphans of this run and later ones, so
   * their members can be found without scanning all of /proc.
   */
  #firstOwnRun = Number.POSITIVE_INFINITY;
  readonly #listsChildren = existsSync(`/proc/self/task/${process.pid}/children`);

  constructor(libc: Libc, marks: Marks, spawned: ReadonlyMap<number, Spawned>) {
    this.#libc = libc;
    this.#marks = marks;
    this.#spawned = spawned;
  }

  noteBirth(run: number): void {
    if (run !== 0 && this.#listsChildren) this.#firstOwnRun = Math.min(this.#firstOwnRun, run);
  }

  of(heads: readonly FamilyHead[]): Map<number, ProcessId[]> {
    const wanted = new Set(heads.map(({ run }) => run));
    const families = new Map<number, ProcessId[]>();
    const adopted = heads.filter(({ run }) => run < this.#firstOwnRun);
    if (adopted.length < heads.length) {
      let unmarked: Unmarked | undefined;
      const runOfUnmarked = (stat: Stat | undefined): number | undefined => {
        unmarked ??= this.#unmarked(heads);
        return stat && (unmarked.byKinship(stat) ?? unmarked.ofOwnOrphan(stat, this.#firstOwnRun));
      };
      // Our own zombies count until they are reaped: only then are their children sure to be in the list.
      for (const pid of this.#childrenFor(wanted)) {
        const run =
          this.#spawned.get(pid)?.run ?? this.#marks.inLimit(pid, true) ?? runOfUnmarked(statOf(pid));
        if (run !== undefined && wanted.has(run) && run >= this.#firstOwnRun)
          addTo(families, run, treeOf(pid));
      }
    }
    if (adopted.length > 0) {
      let all = this.#scanAll(adopted, wanted);
      // A process that forks and exits during a scan can be missed along with its child, so an empty family is
      // scanned twice.
      if (adopted.some(({ run }) => !all.has(run))) all = this.#scanAll(adopted, wanted);
      for (const { run } of adopted) families.set(run, all.get(run) ?? []);
    }
    for (const run of wanted) this.#restoreMarks(run, families.get(run) ?? []);
    return families;
  }

  marked(): Map<number, ProcessId[]> {
    return this.#scanAll(this.listOpen());
  }

  strays(): ProcessId[] {
    const orphans = childrenOfThread(process.pid, process.pid).filter((pid) => !this.#spawned.has(pid));
    return orphans.flatMap(treeOf).map(idOf);
  }

  /** Our children that may be of these runs. If those that we spawned fill the kernel's list, there is no orphan in it. */
  #childrenFor(runs: ReadonlySet<number>): number[] {
    const pids: number[] = [];
    let bytes = 0;
    this.#spawned.forEach(({ run }, pid) => {
      bytes += listedBytesOf(pid);
      if (runs.has(run)) pids.push(pid);
    });
    return bytes > 0 && hasOwnChildListOf(bytes) ? pids : childrenOfThread(process.pid, process.pid);
  }

  /**
   * Marks again the members that have lost their mark, or else remembers them. The evidence that identified them,
   * such as a parent, may be gone by the next scan.
   */
  #restoreMarks(run: number, members: readonly ProcessId[]): void {
    const unmarked = members.filter(({ pid }) => !this.#spawned.has(pid) && !this.#marks.restore(pid, run));
    if (unmarked.length > 0) this.#remembered.set(run, unmarked);
    else this.#remembered.delete(run);
  }

  #unmarked(heads: readonly FamilyHead[]): Unmarked {
    const withRemembered = heads.map((head) => {
      const remembered = this.#remembered.get(head.run);
      return remembered ? { ...head, known: [...(head.known ?? []), ...remembered] } : head;
    });
    return new Unmarked(this.#libc, this.#marks, withRemembered, this.listOpen());
  }

  /**
   * Scans every process of the machine. Reading a mark takes one system call, so the slower /proc/PID/stat is read
   * only for a process that has a wanted mark or none.
   */
  #scanAll(heads: readonly FamilyHead[], wanted?: ReadonlySet<number>): Map<number, ProcessId[]> {
    const runs = new Map<number, number | undefined>();
    const stats = new Map<number, Stat>();
    for (const pid of numbersIn("/proc")) {
      const run = this.#marks.inLimit(pid, false);
      if (run !== undefined) runs.set(pid, run);
      const stat = run === undefined || !wanted || wanted.has(run) ? statOf(pid) : undefined;
      if (stat) stats.set(pid, stat);
    }
    // An `up` that was typed in a marked shell must not kill itself as a leftover.
    for (let own = statOf(process.pid); own; own = statOf(own.parent)) runs.set(own.pid, undefined);
    const unmarked = this.#unmarked(heads);
    const runOf = (pid: number): number | undefined => {
      const stat = stats.get(pid);
      if (stat && !runs.has(pid)) {
        runs.set(pid, undefined);
        runs.set(pid, unmarked.byKinship(stat) ?? runOf(stat.parent) ?? unmarked.ofAny(stat));
      }
      return runs.get(pid);
    };
    const families = new Map<number, ProcessId[]>();
    for (const stat of stats.values()) {
      const run = stat.dead ? undefined : runOf(stat.pid);
      if (run !== undefined) addTo(families, run, [stat]);
    }
    return families;
  }
}
