import { JobOutcome, type JobRun } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { type Api, isRefusal } from "./api.ts";

const POLL_MS = 500;

/**
 * Starts a run, and looks at it until it ends or the signal fires. A call that waited for the end would hold one of
 * the browser's few connections for as long as the run lasts.
 */
export async function runToEnd(
  { supervisor }: Api,
  name: string,
  signal: AbortSignal,
): Promise<JobRun | undefined> {
  let { run } = await supervisor.runJob({ name });
  const number = run?.number;
  while (run?.outcome === JobOutcome.RUNNING) {
    await sleep(POLL_MS, signal);
    if (signal.aborted) return undefined;
    try {
      run = (await supervisor.listJobRuns({ name })).runs.find((each) => each.number === number);
    } catch (error) {
      // The run goes on through an outage.
      if (isRefusal(error)) return undefined;
    }
  }
  return run;
}
