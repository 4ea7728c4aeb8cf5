import type { Parts } from "../parts.ts";
import { FIRST_ERRAND_RUN } from "../process/errand.ts";
import { sweep } from "../process/sweep.ts";

const SWEEP_PATIENCE_MS = 10_000;

/** Kills every marked process that was not adopted. Nothing is spawned until they are gone. */
export async function sweepUnadopted({ driver, host, journal, runner }: Parts): Promise<number> {
  let total = 0;
  for (;;) {
    const patience = driver.clock.abortAfter(SWEEP_PATIENCE_MS);
    const { processes, runs, survivors } = await sweep(host, (run) => runner.runs.has(run), patience.signal);
    patience.abort();
    total += processes;
    driver.skipRunsUpTo(Math.max(0, ...runs.filter((run) => run < FIRST_ERRAND_RUN)));
    if (survivors.length === 0) break;
    journal.notice(
      `nothing is started while these leftover processes outlast SIGKILL: ${survivors.map(({ pid }) => pid).join(", ")}`,
    );
  }
  if (total > 0) journal.notice(`swept away ${total} leftover ${total === 1 ? "process" : "processes"}`);
  return total;
}
