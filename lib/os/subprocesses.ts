// Ends what one task has started, inside a worker whose family lives on. It needs no native code.
import { join } from "node:path";
import { sleep } from "../async/wait.ts";
import { FamilyOrphans } from "./linux/family-orphans.ts";
import { numbersIn, readProc, statOf } from "./linux/proc.ts";
import { ask, listAllWithEnvironment } from "./posix/ps.ts";
import { sendSignal } from "./posix/signal.ts";

/** Descendants inherit it, so it finds those whose parent has gone. */
export const MARK_VARIABLE = "HEARTWOOD_TASK_MARK";

const HAS_PROC = process.platform === "linux" && process.env.HEARTWOOD_PORTABLE !== "1";

const MARK = new RegExp(`(?:^|[\\0 ])${MARK_VARIABLE}=([\\w.-]+)`);
/** What was read of a process is trusted for this long. No system hands a pid out again so soon. */
const FRESH_MS = 500;
const RECHECK_MS = 5;
/** How long to keep trying. A process that survives, as another user's would, is dealt with when the worker ends. */
const PATIENCE_MS = 1000;

/** Whether an environment, as /proc gives it, still says which task or run it comes from. */
export function hasMark(environment: string): boolean {
  return /(^|\0)HEARTWOOD_(TASK_)?MARK=/.test(environment);
}

export type OrphanList = Pick<FamilyOrphans, "list">;

/** Undefined where the orphans of this process's own family cannot be told from other processes. */
export function orphansOfOwnFamily(): OrphanList | undefined {
  return HAS_PROC ? new FamilyOrphans() : undefined;
}

export interface Spawned {
  /** Every process whose mark begins with this text is ended. */
  readonly mark: string;
  /** Children that have yet to be reaped. They may have lost the mark, and on Windows it cannot be read. */
  readonly pids: readonly number[];
  /** Children to leave alone, with their descendants. */
  readonly spared?: readonly number[];
}

interface Seen {
  readonly pid: number;
  readonly parent: number;
  readonly mark: string;
}

function withDescendants(roots: readonly number[], all: readonly Seen[]): Set<number> {
  const found = new Set(roots);
  for (const member of found) for (const { pid, parent } of all) if (parent === member) found.add(pid);
  return found;
}

function killTreeOnWindows(pid: number): void {
  const taskkill = join(process.env.SystemRoot ?? "C:\\Windows", "System32", "taskkill.exe");
  ask(taskkill, ["/T", "/F", "/PID", String(pid)]);
  sendSignal(pid, "SIGKILL");
}

export class Subprocesses {
  /**
   * A cache of what was read from /proc, which saves most of the reading when tasks are short. Null is for a process
   * that cannot be ours.
   */
  readonly #seen = new Map<number, Seen | null>();
  #clearedAtMs = 0;

  /** Kills them and their descendants, and resolves when they are gone. It never rejects. */
  async end({ mark, pids, spared = [] }: Spawned): Promise<void> {
    const doomed = pids.filter((pid) => !spared.includes(pid));
    try {
      if (process.platform === "win32") doomed.forEach(killTreeOnWindows);
      else await this.#kill(mark, doomed, spared);
    } catch (error) {
      console.error("A task's subprocesses could not be ended:", error);
    }
  }

  async #kill(mark: string, pids: readonly number[], spared: readonly number[]): Promise<void> {
    const untilMs = performance.now() + PATIENCE_MS;
    for (let known = pids; performance.now() < untilMs; await sleep(RECHECK_MS)) {
      const all = HAS_PROC ? this.#readProc() : this.#askPs();
      const roots = all.filter((each) => each.mark.startsWith(mark) || known.includes(each.pid));
      const kept = withDescendants(spared, all);
      known = [
        ...withDescendants(
          roots.map(({ pid }) => pid),
          all,
        ),
      ].filter((pid) => !kept.has(pid) && (!HAS_PROC || statOf(pid)?.dead === false));
      if (known.length === 0) return;
      for (const pid of known) sendSignal(pid, "SIGKILL");
    }
  }

  #readProc(): Seen[] {
    if (performance.now() - this.#clearedAtMs > FRESH_MS) {
      this.#seen.clear();
      this.#clearedAtMs = performance.now();
    }
    const ownStart = Number(statOf(process.pid)?.startTime);
    const read = (pid: number): Seen | null => {
      const stat = statOf(pid);
      if (!stat || pid === process.pid || Number(stat.startTime) < ownStart) return null;
      const environment = readProc(`${pid}/environ`);
      const seen = { pid, parent: stat.parent, mark: MARK.exec(environment)?.[1] ?? "" };
      // In the middle of an exec a process shows no environment, and before it, its parent's.
      if (environment !== "" && !stat.onlyForked) this.#seen.set(pid, seen);
      return seen;
    };
    return numbersIn("/proc").flatMap((pid) => {
      const seen = this.#seen.has(pid) ? this.#seen.get(pid) : read(pid);
      if (seen === null) this.#seen.set(pid, null);
      return seen ?? [];
    });
  }

  #askPs(): Seen[] {
    return listAllWithEnvironment()
      .filter(({ dead, pid }) => !dead && pid !== process.pid)
      .map(({ pid, parent, command }) => ({ pid, parent, mark: MARK.exec(command)?.[1] ?? "" }));
  }
}
