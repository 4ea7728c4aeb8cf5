import { realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../errors.ts";
import type { FamilyHead, OpenFamily } from "../os.ts";
import { refusesSignals } from "../posix/signal.ts";
import type { Libc } from "./libc.ts";
import type { Marks } from "./mark.ts";
import { numbersIn, pathOfDescriptor, readProc, type Stat, statOf, statOfSame } from "./proc.ts";
import { otherOwnerOf, withFileIds } from "./users.ts";

const ACCESS_MODE = { mask: 0o3, readAndWrite: 0o2 } as const;

function startTimeOf({ main, firstStartTime }: FamilyHead): number {
  return Number(firstStartTime ?? main.startTime);
}

function realPathOf(name: string): string {
  return attempt(() => join(realpathSync.native(dirname(name)), basename(name))) ?? name;
}

/**
 * Finds the run of a process that has lost the mark in its resource limit, as after `su` or `sudo`. Make a new one
 * for each scan.
 */
export class Unmarked {
  readonly #libc: Libc;
  readonly #marks: Marks;
  readonly #heads: readonly FamilyHead[];
  readonly #open: readonly OpenFamily[];
  /** By pid, the members that were found earlier and still live. */
  readonly #known = new Map<number, number>();
  readonly #sessions = new Map<number, number>();
  readonly #formerSessions = new Map<number, number>();
  /** The start time of the oldest run that is looked for. No older process can be a member. */
  readonly #earliestStart: number;

  /** `heads` are the runs that are looked for, and `open` all the children's. */
  constructor(libc: Libc, marks: Marks, heads: readonly FamilyHead[], open: readonly OpenFamily[]) {
    this.#libc = libc;
    this.#marks = marks;
    this.#heads = heads;
    this.#open = open;
    this.#earliestStart = heads.reduce((least, head) => Math.min(least, startTimeOf(head)), Infinity);
    for (const { run, main, isMainLongGone, known = [] } of heads) {
      if (main.pid > 0) (isMainLongGone ? this.#formerSessions : this.#sessions).set(main.pid, run);
      for (const { pid, session } of [main, ...known].flatMap((member) => statOfSame(member) ?? [])) {
        this.#known.set(pid, run);
        if (session > 0) this.#sessions.set(session, run);
      }
    }
  }

  /** Finds a process's run by the members that were found earlier, by its session, or by its environment. */
  byKinship({ pid, session }: Stat): number | undefined {
    const run = this.#known.get(pid) ?? this.#sessions.get(session) ?? this.#marks.inEnvironment(pid);
    if (run !== undefined || !this.#formerSessions.has(session)) return run;
    // The id of a session whose leader is long gone may have been reused. So it is trusted only for a process that we
    // may not signal, where a mistake can kill nothing.
    return refusesSignals(pid) ? this.#formerSessions.get(session) : undefined;
  }

  /** For an orphan that came to us, and so is sure to descend from a run that began here. */
  ofOwnOrphan(stat: Stat, firstOwnRun: number): number | undefined {
    if (!this.#mayBeOurs(stat)) return undefined;
    const older = this.#open.filter((head) => head.run >= firstOwnRun && isOlder(head, stat));
    return this.#byHint(stat) ?? this.#byOutput(stat) ?? (older.length === 1 ? older[0]?.run : undefined);
  }

  /** For any process of the machine whose parent is in no family. */
  ofAny(stat: Stat): number | undefined {
    if (!this.#mayBeOurs(stat)) return undefined;
    const run = this.#byOutput(stat);
    if (run !== undefined) return run;
    const byHint = this.#byHint(stat);
    return byHint !== undefined && this.#isOrphanOf(stat, byHint) ? byHint : undefined;
  }

  #mayBeOurs(stat: Stat): boolean {
    return Number(stat.startTime) >= this.#earliestStart && !this.#marks.hasAny(stat.pid);
  }

  /** If two runs have the same hint, it is the older one's, which is likely to end later. */
  #byHint(stat: Stat): number | undefined {
    const hint = this.#marks.hintOf(stat.pid);
    if (hint === undefined) return undefined;
    const runs = [...this.#open, ...this.#heads]
      .filter((head) => this.#marks.hintFor(head.run) === hint && isOlder(head, stat))
      .map(({ run }) => run);
    return runs.length > 0 ? Math.min(...runs) : undefined;
  }

  /**
   * Confirms a hint, since another instance may have given the same one to a run of its own. The process's parent
   * must be one that inherits this run's orphans, and no process with a different mark may have the same hint.
   */
  #isOrphanOf({ parent }: Stat, run: number): boolean {
    const main = this.#heads.find((head) => head.run === run)?.main;
    const reapers = new Set([1, main && statOfSame(main)?.parent]);
    for (let own = statOf(process.pid); own; own = statOf(own.parent)) reapers.add(own.pid);
    const isRival = (pid: number): boolean =>
      this.#marks.hintOf(pid) === this.#marks.hintFor(run) &&
      this.#marks.hasAny(pid) &&
      this.#marks.inLimit(pid, true) !== run;
    return reapers.has(parent) && !numbersIn("/proc").some(isRival);
  }

  /**
   * Finds a process's run by the pipe on its stdout or stderr. A run gets that pipe open for both reading and
   * writing, which tells it from an outsider: a reader has the pipe on another descriptor, and a redirection opens it
   * only for writing.
   */
  #byOutput(stat: Stat): number | undefined {
    let paths = twoWayOutputsOf(stat.pid);
    const owner = paths === undefined && otherOwnerOf(stat.pid);
    if (owner) paths = withFileIds(this.#libc, owner, () => twoWayOutputsOf(stat.pid));
    const isWrittenTo = (name: string): boolean =>
      paths?.some((path) => basename(path) === basename(name) && path === realPathOf(name)) ?? false;
    if (!paths?.length) return undefined;
    return this.#open.find((family) => isOlder(family, stat) && family.outputs.some(isWrittenTo))?.run;
  }
}

/** The files that it has as stdout or stderr for both reading and writing. Undefined if neither can be seen. */
function twoWayOutputsOf(pid: number): string[] | undefined {
  const outputs = [1, 2].map((fd) => ({ fd, path: pathOfDescriptor(pid, fd) }));
  if (outputs.every(({ path }) => path === "")) return undefined;
  const isTwoWay = (fd: number): boolean => {
    const flags = /^flags:\t(\d+)/m.exec(readProc(`${pid}/fdinfo/${fd}`))?.[1] ?? "0";
    return (Number.parseInt(flags, 8) & ACCESS_MODE.mask) === ACCESS_MODE.readAndWrite;
  };
  return outputs.filter(({ fd, path }) => path.startsWith("/") && isTwoWay(fd)).map(({ path }) => path);
}

function isOlder(head: FamilyHead, { startTime }: Stat): boolean {
  return startTimeOf(head) <= Number(startTime);
}
