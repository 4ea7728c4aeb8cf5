import { isWatched } from "../../../lib/config/types.ts";
import type { Metrics } from "../../../lib/service/metrics.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { JobStore } from "./job-store.ts";
import { jobPath } from "./paths.ts";

/** The label is `path`, because Prometheus keeps the label `job` for itself. */
export function measureJobs(metrics: Metrics, applied: AppliedConfig, jobStore: JobStore): void {
  metrics.gauges(
    "heartwood_job_lateness_seconds",
    "How long after its due time a job last started. For one that runs elsewhere, how late its ping was, or is.",
    ["path"],
    () =>
      applied.config.jobs.flatMap((job) => {
        const state = jobStore.states.get(job.name);
        if (!state || job.schedule === null) return [];
        const owedSinceMs = isWatched(job) ? state.owedSinceWallMs : null;
        const latenessMs = owedSinceMs === null ? state.latenessMs : Math.max(Date.now() - owedSinceMs, 0);
        return [[{ path: jobPath(job.name) }, latenessMs / 1000]];
      }),
  );
  metrics.gauges(
    "heartwood_job_grace_seconds",
    "The grace of each scheduled job that has one.",
    ["path"],
    () =>
      applied.config.jobs.flatMap(({ name, schedule, graceMs }) =>
        schedule === null || graceMs === null ? [] : [[{ path: jobPath(name) }, graceMs / 1000]],
      ),
  );
}
