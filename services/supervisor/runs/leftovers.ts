import { sleep } from "../../../lib/async/wait.ts";
import type { ProcessHost, ProcessId } from "../../../lib/os/os.ts";
import { REFUSED_PATIENCE_MS } from "./family.ts";

const POLL_MS = 10;

export interface Leftovers {
  readonly processes: number;
  /** The runs that they belonged to. */
  readonly runs: readonly number[];
  /** Those that we may not signal, or that were still there when the signal fired. */
  readonly survivors: readonly ProcessId[];
  /** The survivors again, grouped by run. Those that belong to no run are left out. */
  readonly survivorsByRun: ReadonlyMap<number, readonly ProcessId[]>;
}

/** Kills every process that carries this folder's mark and that `keep` does not claim, until none is left. */
export async function killLeftovers(
  host: ProcessHost,
  keep: (run: number) => boolean,
  signal: AbortSignal,
  extra: () => ProcessId[] = () => [],
): Promise<Leftovers> {
  const pids = new Set<number>();
  const runs = new Set<number>();
  // It takes two empty scans in a row, because a process can fork and exit while the list is being read.
  for (let emptyScans = 0, refusedMs = 0; ; ) {
    const unclaimed = [...host.marked()].filter(([run]) => !keep(run));
    const targets = [...unclaimed.flatMap(([, members]) => members), ...extra()];
    for (const [run] of unclaimed) runs.add(run);
    for (const target of targets) {
      host.signal(target, "SIGKILL");
      pids.add(target.pid);
    }
    emptyScans = targets.length === 0 ? emptyScans + 1 : 0;
    refusedMs = targets.every((target) => host.refusesSignals?.(target)) ? refusedMs + POLL_MS : 0;
    if (emptyScans === 2 || refusedMs > REFUSED_PATIENCE_MS || signal.aborted) {
      for (const { pid } of targets) pids.delete(pid);
      return {
        processes: pids.size,
        runs: [...runs],
        survivors: targets,
        survivorsByRun: new Map(unclaimed),
      };
    }
    if (targets.length > 0) await sleep(POLL_MS);
  }
}
