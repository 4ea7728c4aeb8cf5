import { sleep } from "../../../lib/async/wait.ts";
import type { ProcessHost, ProcessId } from "../../../lib/os/os.ts";

const POLL_MS = 10;

export interface Swept {
  readonly processes: number;
  /** The runs that they belonged to. */
  readonly runs: readonly number[];
  /** Those that were still there when the signal fired. */
  readonly survivors: readonly ProcessId[];
}

/** Kills every process that carries this folder's mark and that `keep` does not claim, until none is left. */
export async function sweep(
  host: ProcessHost,
  keep: (run: number) => boolean,
  signal: AbortSignal,
  extra: () => ProcessId[] = () => [],
): Promise<Swept> {
  const pids = new Set<number>();
  const runs = new Set<number>();
  // One empty look proves little: a process can fork and exit while the list is being read.
  for (let emptyLooks = 0; ; ) {
    const unclaimed = [...host.marked()].filter(([run]) => !keep(run));
    const targets = [...unclaimed.flatMap(([, members]) => members), ...extra()];
    for (const [run] of unclaimed) runs.add(run);
    for (const target of targets) {
      host.signal(target, "SIGKILL");
      pids.add(target.pid);
    }
    emptyLooks = targets.length === 0 ? emptyLooks + 1 : 0;
    if (emptyLooks === 2 || signal.aborted)
      return { processes: pids.size, runs: [...runs], survivors: targets };
    if (targets.length > 0) await sleep(POLL_MS);
  }
}
