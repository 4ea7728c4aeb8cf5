// The figures in children's heartbeats, for Prometheus.

import type { Metrics } from "../../../lib/service/metrics.ts";
import type { Figures } from "../core/figures.ts";

/** Of each metric. Children choose the names of their own, so without a bound they could swamp Prometheus. */
const MAX_SERIES = 2000;

export function measureFigures(metrics: Metrics, all: ReadonlyMap<string, Figures>): void {
  const counting = () => [...all].filter(([, { countsTasks }]) => countsTasks);
  const byPath = (field: "activeTasks" | "completedTasks" | "errors") =>
    counting()
      .slice(0, MAX_SERIES)
      .map(([path, figures]) => [{ path }, figures[field]] as const);
  const custom = () =>
    [...all].flatMap(([path, { custom }]) =>
      [...custom].map(([name, value]) => [{ path, name }, value] as const),
    );
  metrics.gauges(
    "heartwood_child_active_tasks",
    "The pieces of work that a child has in hand, as its last heartbeat said.",
    ["path"],
    () => byPath("activeTasks"),
  );
  metrics.totals(
    "heartwood_child_completed_tasks_total",
    "The pieces of work that a child's run has finished, as its heartbeats say.",
    ["path"],
    () => byPath("completedTasks"),
  );
  metrics.totals(
    "heartwood_child_errors_total",
    "The errors that a child's run has had, as its heartbeats say.",
    ["path"],
    () => byPath("errors"),
  );
  metrics.restrict("heartwood_child_custom_metric");
  metrics.gauges(
    "heartwood_child_custom_metric",
    "The last value of each custom metric in a child's heartbeats.",
    ["path", "name"],
    () => custom().slice(0, MAX_SERIES),
  );
  metrics.gauge(
    "heartwood_child_figures_left_out",
    "Figures in children's last heartbeats that are past a bound, and so are not exported.",
    () => {
      const refused = [...all.values()].reduce((sum, { leftOut }) => sum + leftOut, 0);
      return (
        refused + Math.max(custom().length - MAX_SERIES, 0) + 3 * Math.max(counting().length - MAX_SERIES, 0)
      );
    },
  );
}
