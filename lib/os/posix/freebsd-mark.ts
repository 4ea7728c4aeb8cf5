import type { Libc } from "./libc.ts";
import { isMark, markOf, runIn, tagOf } from "./mark-number.ts";

/** The numbers are from <sys/resource.h> and <sys/sysctl.h>. A struct rlimit is two 64-bit words on every processor. */
const RLIMIT_UMTXP = 14;
const RLIM_INFINITY = 0x7fff_ffff_ffff_ffffn;
const [CTL_KERN, KERN_PROC, KERN_PROC_RLIMIT] = [1, 14, 37];
const SETRLIMIT = "int setrlimit(int, void *)";
const SYSCTL = "int sysctl(void *, unsigned int, void *, void *, void *, size_t)";

/**
 * Marks a run's processes with a number in the soft limit of RLIMIT_UMTXP, which caps a user's process-shared locks.
 * The kernel only compares their count with it, in 64 bits, so a mark is as good as no limit. Unlike a variable, it
 * survives `env -i` and a program that rewrites its title.
 */
export class FreeBsdMarks {
  readonly #libc: Pick<Libc, "call">;
  readonly #tag: bigint;

  constructor(libc: Pick<Libc, "call">, folderId: string) {
    this.#libc = libc;
    this.#tag = tagOf(folderId);
  }

  /** False if someone has set the limit, which is then left as it is. */
  canMark(): boolean {
    return this.#replaceableLimit() !== undefined;
  }

  /** Puts the mark on this process while `spawn` runs, so that the child inherits it. */
  wearing<T>(run: number, spawn: () => T): T {
    const own = run === 0 ? undefined : this.#replaceableLimit();
    if (!own) return spawn();
    this.#libc.call(SETRLIMIT, RLIMIT_UMTXP, BigUint64Array.of(markOf(this.#tag, run), RLIM_INFINITY));
    try {
      return spawn();
    } finally {
      this.#libc.call(SETRLIMIT, RLIMIT_UMTXP, own);
    }
  }

  /**
   * The run whose mark the process has in its limit. Any user could put the mark on a process of theirs, and we can read
   * the limit of any process that we can see, so it counts only if we may signal the process.
   */
  inLimit(pid: number): number | undefined {
    const name = Int32Array.of(CTL_KERN, KERN_PROC, KERN_PROC_RLIMIT, pid, RLIMIT_UMTXP);
    const limit = new BigUint64Array(2);
    // A 32-bit size_t is the low half of this little-endian word.
    const length = BigUint64Array.of(BigInt(limit.byteLength));
    if (this.#libc.call(SYSCTL, name, name.length, limit, length, null, 0) !== 0) return undefined;
    const [soft = RLIM_INFINITY] = limit;
    // FreeBSD's infinity has the form of a mark, so a folder with the highest tag would claim every process.
    const run = soft === RLIM_INFINITY ? undefined : runIn(soft, this.#tag);
    return run !== undefined && this.#libc.call("int kill(int, int)", pid, 0) === 0 ? run : undefined;
  }

  /** Our own limit, if it is infinite or is the mark of an instance that we run under. */
  #replaceableLimit(): BigUint64Array | undefined {
    const own = new BigUint64Array(2);
    if (this.#libc.call("int getrlimit(int, void *)", RLIMIT_UMTXP, own) !== 0) return undefined;
    const [soft = 0n, hard] = own;
    return hard === RLIM_INFINITY && (soft === RLIM_INFINITY || isMark(soft)) ? own : undefined;
  }
}
