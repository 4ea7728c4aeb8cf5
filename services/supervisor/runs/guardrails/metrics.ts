import type { Metrics } from "../../../../lib/service/metrics.ts";
import type { Runner } from "../runner.ts";
import type { ProgressWatch } from "./progress.ts";

export function measureProgress(metrics: Metrics, runner: Runner): void {
  const seconds = (msOf: (watch: ProgressWatch) => number): [{ path: string }, number][] =>
    [...runner.runs.values()].flatMap(({ run, monitor }) => {
      const watch = runner.at(run.path)?.run === run && monitor.guardrails?.progress;
      return watch ? [[{ path: run.path }, Math.round(msOf(watch)) / 1000]] : [];
    });
  metrics.gauges(
    "heartwood_progress_age_seconds",
    "How long each running child with `progress` has gone without any. It is 0 while the child is idle.",
    ["path"],
    () => seconds(({ quietMs }) => quietMs),
  );
  metrics.gauges("heartwood_progress_timeout_seconds", "Its `progress.timeout`.", ["path"], () =>
    seconds(({ config }) => config.timeoutMs),
  );
}
