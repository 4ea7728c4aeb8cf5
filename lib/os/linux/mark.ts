import { isMark, markOf, runIn, tagOf } from "../posix/mark-number.ts";
import { HINTS, type HintCarrier, hintCarrier } from "./hint.ts";
import { type Libc, prlimitOf, RLIMIT_LOCKS } from "./libc.ts";
import { readProc } from "./proc.ts";
import { otherOwnerOf, withRealIds } from "./users.ts";

const UNLIMITED = 0xffff_ffff_ffff_ffffn;

/**
 * Marks a run's processes with a number in the soft limit of RLIMIT_LOCKS, which the kernel ignores.
 * Unlike a variable, it survives `env -i`, a double fork, and a program that rewrites its title.
 * A run also gets a hint, for when PAM has reset that limit.
 */
export class Marks {
  readonly #libc: Libc;
  readonly #prlimit: string;
  readonly #tag: bigint;
  readonly #folderId: string;
  readonly #limit = new BigUint64Array(2);
  readonly #hints: HintCarrier | undefined;

  constructor(libc: Libc, folderId: string) {
    this.#libc = libc;
    this.#prlimit = prlimitOf(libc);
    this.#folderId = folderId;
    this.#tag = tagOf(folderId);
    this.#hints = hintCarrier(libc);
  }

  /** The variable that carries the same mark, for a process whose limits were reset, as PAM may do. */
  variable(run: number): Record<string, string> {
    return run === 0 ? {} : { HEARTWOOD_MARK: `${this.#folderId}.${run}` };
  }

  /** Puts the mark on this process while `spawn` runs, so that the child inherits it. */
  wearing<T>(run: number, spawn: () => T): T {
    if (run === 0) return spawn();
    const own = new BigUint64Array(2);
    this.#libc.must(this.#prlimit, 0, RLIMIT_LOCKS, null, own);
    const marked = BigUint64Array.of(markOf(this.#tag, run), own[1] ?? 0n);
    // Under a finite hard limit this fails, and the family can then be found only by its variable and its session.
    this.#libc.call(this.#prlimit, 0, RLIMIT_LOCKS, marked, null);
    this.#hints?.set(this.hintFor(run));
    try {
      return spawn();
    } finally {
      this.#libc.call(this.#prlimit, 0, RLIMIT_LOCKS, own, null);
      this.#hints?.set(undefined);
    }
  }

  /**
   * Puts the mark back on a member whose limit was reset, so that any later supervisor finds it and all
   * that it starts. False if it is left with no mark.
   */
  restore(pid: number, run: number): boolean {
    const soft = this.#softLimit(pid, true);
    // A limit that someone has set is left as it is.
    if (soft !== UNLIMITED) return isMark(soft);
    const limit = BigUint64Array.of(markOf(this.#tag, run), UNLIMITED);
    const set = (): boolean => this.#libc.call(this.#prlimit, pid, RLIMIT_LOCKS, limit, null) === 0;
    if (set()) return true;
    // Without CAP_SYS_RESOURCE, root may set only the limits of a process that has its own real ids.
    const owner = otherOwnerOf(pid);
    try {
      return owner !== undefined && withRealIds(this.#libc, { ...owner, groups: [] }, set);
    } catch {
      return false;
    }
  }

  /** Whether it has the mark of any instance in its limit. */
  hasAny(pid: number): boolean {
    return isMark(this.#softLimit(pid, true));
  }

  hintFor(run: number): number {
    return (Number(this.#tag) + run) % HINTS;
  }

  hintOf(pid: number): number | undefined {
    return this.#hints?.of(pid);
  }

  /**
   * The run whose mark the process has in its limit. Any user could put the mark on a process of theirs,
   * so unless it is `ours` by descent, it counts only if we may signal it.
   */
  inLimit(pid: number, ours: boolean): number | undefined {
    return runIn(this.#softLimit(pid, ours), this.#tag);
  }

  /** The system call is refused for a setuid or setgid program, and in most containers for another user's. */
  #softLimit(pid: number, ours: boolean): bigint {
    if (this.#libc.call(this.#prlimit, pid, RLIMIT_LOCKS, null, this.#limit) === 0)
      return this.#limit[0] ?? 0n;
    if (!ours && this.#libc.call("int kill(int, int)", pid, 0) !== 0) return 0n;
    const soft = /^Max file locks +(\w+)/m.exec(readProc(`${pid}/limits`))?.[1] ?? 0;
    return soft === "unlimited" ? UNLIMITED : BigInt(soft);
  }

  /** The run whose mark the process has in its environment. */
  inEnvironment(pid: number): number | undefined {
    const run = new RegExp(`(?:^|\0)HEARTWOOD_MARK=${this.#folderId}\\.(\\d+)\0`).exec(
      readProc(`${pid}/environ`),
    )?.[1];
    return run === undefined ? undefined : Number(run);
  }
}
