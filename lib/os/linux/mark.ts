import { type Libc, RLIMIT_LOCKS } from "./libc.ts";
import { readProc } from "./proc.ts";

const PRLIMIT = "int prlimit(int, int, void *, void *)";

/**
 * Marks a run's processes with a number in the soft limit of RLIMIT_LOCKS, which the kernel ignores.
 * Unlike a variable, it survives `env -i`, a double fork, and a program that rewrites its title. The
 * high half names the state folder and the low half the run.
 */
export class Marks {
  readonly #libc: Libc;
  readonly #tag: bigint;
  readonly #folderId: string;
  readonly #limit = new BigUint64Array(2);

  constructor(libc: Libc, folderId: string) {
    this.#libc = libc;
    this.#folderId = folderId;
    this.#tag = (BigInt(`0x${folderId.slice(0, 8)}`) >> 2n) | (1n << 30n);
  }

  /** The variable that carries the same mark, for a process whose limits were reset, as PAM may do. */
  variable(run: number): Record<string, string> {
    return run === 0 ? {} : { HEARTWOOD_MARK: `${this.#folderId}.${run}` };
  }

  /** Wears the mark while `spawn` runs, so that the child is born with it. */
  wearing<T>(run: number, spawn: () => T): T {
    if (run === 0) return spawn();
    const own = new BigUint64Array(2);
    this.#libc.must(PRLIMIT, 0, RLIMIT_LOCKS, null, own);
    // Under a finite hard limit this fails, and the variable and the session are all that is left.
    this.#libc.call(
      PRLIMIT,
      0,
      RLIMIT_LOCKS,
      BigUint64Array.of((this.#tag << 32n) | BigInt(run), own[1] ?? 0n),
      null,
    );
    try {
      return spawn();
    } finally {
      this.#libc.call(PRLIMIT, 0, RLIMIT_LOCKS, own, null);
    }
  }

  /**
   * The run whose mark the process has in its limit. Any user could put the mark on a process of theirs,
   * so unless it is `ours` by descent, it counts only if we may signal it.
   */
  inLimit(pid: number, ours: boolean): number | undefined {
    const soft = this.#softLimit(pid, ours);
    return soft >> 32n === this.#tag ? Number(soft & 0xffff_ffffn) : undefined;
  }

  /** The system call is refused for a setuid or setgid program, and in most containers for another user's. */
  #softLimit(pid: number, ours: boolean): bigint {
    if (this.#libc.call(PRLIMIT, pid, RLIMIT_LOCKS, null, this.#limit) === 0) return this.#limit[0] ?? 0n;
    if (!ours && this.#libc.call("int kill(int, int)", pid, 0) !== 0) return 0n;
    return BigInt(/^Max file locks +(\d+)/m.exec(readProc(`${pid}/limits`))?.[1] ?? 0);
  }

  /** The run whose mark the process has in its environment. */
  inEnvironment(pid: number): number | undefined {
    const run = new RegExp(`(?:^|\0)HEARTWOOD_MARK=${this.#folderId}\\.(\\d+)\0`).exec(
      readProc(`${pid}/environ`),
    )?.[1];
    return run === undefined ? undefined : Number(run);
  }
}
