import { countBy, type Metrics } from "../../../lib/service/metrics.ts";
import { GAP_KINDS } from "../core/troubles.ts";
import { CLASSES, STATUSES, tallyOf } from "../core/verdicts.ts";
import type { Sweeper } from "./sweeper.ts";

export function measureSweeps(metrics: Metrics, sweeper: Sweeper): void {
  const sweeps = metrics.counter("heartwood_sweeps_total", "Sweeps that have run.");
  sweeper.onSweep(() => sweeps.inc());
  const seconds = (name: string, help: string, readMs: () => number): void =>
    metrics.gauge(name, help, () => Math.round(readMs() * 10) / 10_000);
  seconds("heartwood_sweep_age_seconds", "The time since the last sweep.", () => sweeper.ageMs);
  seconds("heartwood_sweep_duration_seconds", "How long the last sweep took to judge.", () => sweeper.tookMs);
  seconds(
    "heartwood_sweep_interval_seconds",
    "The config's heartbeat.check_interval.",
    () => sweeper.settings?.intervalMs ?? 0,
  );
  metrics.gauges(
    "heartwood_verdicts",
    "The last sweep's verdicts, by the class of the process and what its signal says.",
    ["class", "status"],
    () => {
      const countOf = tallyOf(sweeper.verdicts ?? []);
      return CLASSES.flatMap((processClass) =>
        STATUSES.map((status) => [{ class: processClass, status }, countOf(processClass, status)] as const),
      );
    },
  );
  metrics.gauges(
    "heartwood_coverage_gaps",
    "Senders that no config declares, and programs, pools and jobs that lack a required owner.",
    ["kind"],
    () => countBy("kind", GAP_KINDS, [...sweeper.record.troubles.values()]),
  );
}
