// Ends what one task has started, inside a worker whose family lives on. It needs native code only on Windows.
import { getEnvironmentData, setEnvironmentData } from "node:worker_threads";
import { sleep } from "../async/wait.ts";
import { FamilyOrphans } from "./linux/family-orphans.ts";
import { numbersIn, readProc, statOf } from "./linux/proc.ts";
import { listAllWithEnvironment } from "./posix/ps.ts";
import { sendSignal } from "./posix/signal.ts";
import type { Api, Handle } from "./windows/api.ts";

/** Descendants inherit it, so it finds those whose parent has gone. */
export const MARK_VARIABLE = "HEARTWOOD_TASK_MARK";

/** On Windows, the mark of what a worker starts without our seeing it, as a native library does. */
const WORKER_MARK = "worker";
/** Under this key, each thread of a worker on Windows finds the handle of the job around it. */
const JOB_KEY = "heartwood job";

const HAS_PROC = process.platform === "linux" && process.env.HEARTWOOD_PORTABLE !== "1";

const MARK = new RegExp(`(?:^|[\\0 ])${MARK_VARIABLE}=([\\w.-]+)`);
/** What was read of a process is trusted for this long. No system hands a pid out again so soon. */
const FRESH_MS = 500;
const RECHECK_MS = 5;
/** How long to keep trying. A process that survives, as another user's would, is dealt with when the worker ends. */
const PATIENCE_MS = 1000;

/** Whether an environment, with a NUL between its variables, still says which task or run it comes from. */
export function hasMark(environment: string): boolean {
  return /(^|\0)HEARTWOOD_(TASK_)?MARK=/.test(environment);
}

export type OrphanList = Pick<FamilyOrphans, "list">;

const loadWindowsApi = async (): Promise<Api> => new (await import("./windows/api.ts")).Api();

/**
 * A worker calls this once, before it starts any process or thread. It resolves to the orphans of its own family, or to
 * undefined where those cannot be told from other processes.
 */
export async function trackOwnFamily(): Promise<OrphanList | undefined> {
  if (process.platform !== "win32") return HAS_PROC ? new FamilyOrphans() : undefined;
  const { Descendants, encloseOwnProcess } = await import("./windows/descendants.ts");
  const api = await loadWindowsApi();
  const job = encloseOwnProcess(api);
  setEnvironmentData(JOB_KEY, job);
  process.env[MARK_VARIABLE] = WORKER_MARK;
  const descendants = new Descendants(api, job);
  return {
    list: () =>
      descendants
        .list()
        .filter(({ parent }) => parent === undefined)
        .map((orphan) => ({ ...orphan, environment: descendants.environmentOf(orphan) })),
  };
}

export interface Spawned {
  /** Every process whose mark begins with this text is ended. */
  readonly mark: string;
  /** Children that have yet to be reaped. They may have lost the mark. */
  readonly pids: readonly number[];
  /** Children to leave alone, with their descendants. */
  readonly spared?: readonly number[];
}

interface Seen {
  readonly pid: number;
  readonly parent: number | undefined;
  readonly mark: string;
}

function withDescendants(roots: readonly number[], all: readonly Seen[]): Set<number> {
  const found = new Set(roots);
  for (const member of found) for (const { pid, parent } of all) if (parent === member) found.add(pid);
  return found;
}

/** The pids among `all` that belong to what was spawned, by their marks or by their parents. */
function select(all: readonly Seen[], { mark, pids, spared = [] }: Spawned): number[] {
  const roots = all.filter((each) => each.mark.startsWith(mark) || pids.includes(each.pid));
  const kept = withDescendants(spared, all);
  const found = withDescendants(
    roots.map(({ pid }) => pid),
    all,
  );
  return [...found].filter((pid) => !kept.has(pid));
}

/** Repeats `killRound` until it finds none alive. Each round is given the pids that the one before has killed. */
async function untilGone(
  pids: readonly number[],
  killRound: (known: readonly number[]) => number[],
): Promise<void> {
  const untilMs = performance.now() + PATIENCE_MS;
  for (let known = pids; performance.now() < untilMs; await sleep(RECHECK_MS)) {
    known = killRound(known);
    if (known.length === 0) return;
  }
}

export class Subprocesses {
  /**
   * A cache of what was read from /proc, which saves most of the reading when tasks are short. Null is for a process
   * that cannot be ours.
   */
  readonly #seen = new Map<number, Seen | null>();
  #clearedAtMs = 0;
  #windowsApi: Promise<Api> | undefined;

  /** Kills them and their descendants, and resolves when they are gone. It never rejects. */
  async end(spawned: Spawned): Promise<void> {
    try {
      await (process.platform === "win32" ? this.#killInJob(spawned) : this.#killBySignal(spawned));
    } catch (error) {
      console.error("A task's subprocesses could not be ended:", error);
    }
  }

  #killBySignal(spawned: Spawned): Promise<void> {
    return untilGone(spawned.pids, (pids) => {
      const found = select(HAS_PROC ? this.#readProc() : this.#askPs(), { ...spawned, pids });
      const living = found.filter((pid) => !HAS_PROC || statOf(pid)?.dead === false);
      for (const pid of living) sendSignal(pid, "SIGKILL");
      return living;
    });
  }

  async #killInJob(spawned: Spawned): Promise<void> {
    const job = getEnvironmentData(JOB_KEY) as Handle | undefined;
    // Outside a worker, each command is started in a job of its own, which ends all that it leaves.
    if (job === undefined) return;
    const { Descendants } = await import("./windows/descendants.ts");
    this.#windowsApi ??= loadWindowsApi();
    const descendants = new Descendants(await this.#windowsApi, job);
    await untilGone(spawned.pids, (pids) => {
      const all = descendants.list().map((each) => {
        // A process moves its environment once as it starts, so a second reading finds it at rest.
        const environment = descendants.environmentOf(each) ?? descendants.environmentOf(each) ?? "";
        return { ...each, mark: MARK.exec(environment)?.[1] ?? "" };
      });
      const found = select(all, { ...spawned, pids });
      descendants.kill(all.filter(({ pid }) => found.includes(pid)));
      return found;
    }).finally(() => descendants.close());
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
