import { existsSync } from "node:fs";
import type { FamilyHead, ProcessId } from "../os.ts";
import type { Marks } from "./mark.ts";
import { allStats, childrenOfThread, type Stat, statOf, treeOf } from "./proc.ts";

function idOf({ pid, startTime }: Stat): ProcessId {
  return { pid, startTime };
}

function addTo(families: Map<number, ProcessId[]>, run: number, stats: readonly Stat[]): void {
  const members = families.get(run) ?? [];
  for (const stat of stats) members.push(idOf(stat));
  families.set(run, members);
}

/** Finds every descendant of a run: by its mark, else its session, else its parent. */
export class Families {
  readonly #marks: Marks;
  /** Each of our own children that we spawned, with its run. */
  readonly #spawned: ReadonlyMap<number, { readonly run: number }>;
  /** Runs that began under this process. As a subreaper it inherits all their orphans, so they are cheap to find. */
  readonly #bornHere = new Set<number>();
  readonly #listsChildren = existsSync(`/proc/self/task/${process.pid}/children`);

  constructor(marks: Marks, spawned: ReadonlyMap<number, { readonly run: number }>) {
    this.#marks = marks;
    this.#spawned = spawned;
  }

  noteBirth(run: number): void {
    if (run !== 0 && this.#listsChildren) this.#bornHere.add(run);
  }

  of(heads: readonly FamilyHead[]): Map<number, ProcessId[]> {
    const sessions = new Map(heads.map(({ run, main }) => [main.pid, run]));
    const wanted = new Set(heads.map(({ run }) => run));
    const families = new Map<number, ProcessId[]>();
    const adopted = heads.filter(({ run }) => !this.#bornHere.has(run));
    if (adopted.length < heads.length) {
      // Our own zombies count until they are reaped: only then are their children sure to be in the list.
      for (const pid of childrenOfThread(process.pid, process.pid)) {
        const run = this.#spawned.get(pid)?.run ?? this.#runOf(pid, sessions);
        if (run !== undefined && wanted.has(run) && this.#bornHere.has(run))
          addTo(families, run, treeOf(pid));
      }
    }
    if (adopted.length > 0) {
      let all = this.#visitAll(sessions);
      // A process that forks and exits during one visit can be missed along with its child.
      if (adopted.some(({ run }) => !all.has(run))) all = this.#visitAll(sessions);
      for (const { run } of adopted) families.set(run, all.get(run) ?? []);
    }
    for (const run of wanted) if (!families.get(run)?.length) this.#bornHere.delete(run);
    return families;
  }

  marked(): Map<number, ProcessId[]> {
    return this.#visitAll(new Map());
  }

  strays(): ProcessId[] {
    const orphans = childrenOfThread(process.pid, process.pid).filter((pid) => !this.#spawned.has(pid));
    return orphans.flatMap(treeOf).map(idOf);
  }

  #runOf(pid: number, sessions: ReadonlyMap<number, number>, stat?: Stat): number | undefined {
    return (
      this.#marks.inLimit(pid) ??
      sessions.get((stat ?? statOf(pid))?.session ?? 0) ??
      this.#marks.inEnvironment(pid)
    );
  }

  #visitAll(sessions: ReadonlyMap<number, number>): Map<number, ProcessId[]> {
    const stats = new Map(allStats().map((stat) => [stat.pid, stat]));
    // An `up` that was typed in a marked shell must not sweep itself away.
    const runs = new Map<number, number | undefined>();
    for (let own = stats.get(process.pid); own && !runs.has(own.pid); own = stats.get(own.parent))
      runs.set(own.pid, undefined);
    const runOf = (stat: Stat | undefined): number | undefined => {
      if (!stat) return undefined;
      if (!runs.has(stat.pid)) {
        runs.set(stat.pid, undefined);
        runs.set(stat.pid, this.#runOf(stat.pid, sessions, stat) ?? runOf(stats.get(stat.parent)));
      }
      return runs.get(stat.pid);
    };
    const families = new Map<number, ProcessId[]>();
    for (const stat of stats.values()) {
      const run = stat.dead ? undefined : runOf(stat);
      if (run !== undefined) addTo(families, run, [stat]);
    }
    return families;
  }
}
