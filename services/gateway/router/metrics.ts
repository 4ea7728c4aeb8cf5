import { Counter, Gauge, type Registry } from "prom-client";

export interface RouterMetrics {
  readonly messages: Counter<"type">;
  readonly errors: Counter<"reason">;
}

/** No label holds a name or a topic, which users choose without limit. */
export function routerMetrics(
  registry: Registry,
  read: { connections(): number; mail(): number },
): RouterMetrics {
  const registers = [registry];
  const gauge = (name: string, help: string, value: () => number): Gauge =>
    new Gauge({
      name,
      help,
      registers,
      collect() {
        this.set(value());
      },
    });
  gauge("heartwood_router_connections", "Open connections to the router.", read.connections);
  gauge("heartwood_router_mailbox_messages", "Commands that are waiting or unanswered.", read.mail);
  return {
    messages: new Counter({
      name: "heartwood_router_messages_total",
      help: "Messages sent to the router, by type.",
      labelNames: ["type"],
      registers,
    }),
    errors: new Counter({
      name: "heartwood_router_errors_total",
      help: "Messages that were refused, failed or dropped, by reason.",
      labelNames: ["reason"],
      registers,
    }),
  };
}
