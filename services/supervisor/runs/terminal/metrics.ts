import type { Metrics } from "../../../../lib/service/metrics.ts";
import type { Terminals } from "./terminals.ts";

export function measureTerminals(metrics: Metrics, { open }: Terminals): void {
  metrics.gauge("heartwood_terminals", "Runs that have a terminal.", () => open.size);
  metrics.gauge("heartwood_terminal_watchers", "Clients that are attached to a terminal or watch one.", () =>
    [...open.values()].reduce((sum, { watchers }) => sum + watchers, 0),
  );
}
