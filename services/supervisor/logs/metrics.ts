import type { Metrics } from "../../../lib/service/metrics.ts";
import type { Logs } from "./logs.ts";

export function measureLogs(metrics: Metrics, logs: Logs): void {
  metrics.totals(
    "heartwood_log_dropped_bytes_total",
    "Children's output that could not be stored.",
    [],
    () => [[{}, logs.droppedBytes]],
  );
}
