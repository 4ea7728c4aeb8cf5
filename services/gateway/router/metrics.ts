import type { Counter, Metrics } from "../../../lib/service/metrics.ts";

export interface RouterMetrics {
  readonly messages: Counter<"type">;
  readonly errors: Counter<"reason">;
}

/** No label holds a name or a topic, which users choose without limit. */
export function routerMetrics(
  metrics: Metrics,
  read: { connections(): number; mail(): number },
): RouterMetrics {
  metrics.gauge("heartwood_router_connections", "Open connections to the router.", read.connections);
  metrics.gauge("heartwood_router_mailbox_messages", "Commands that are waiting or unanswered.", read.mail);
  return {
    messages: metrics.counter("heartwood_router_messages_total", "Messages sent to the router, by type.", [
      "type",
    ]),
    errors: metrics.counter(
      "heartwood_router_errors_total",
      "Messages that were refused, failed or dropped, by reason.",
      ["reason"],
    ),
  };
}
