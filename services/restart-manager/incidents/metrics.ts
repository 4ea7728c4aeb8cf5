import { Counter, Gauge, type Registry } from "prom-client";
import { KINDS } from "../core/incidents.ts";
import type { Incidents } from "./incidents.ts";
import type { Outbox } from "./outbox.ts";

/** A sink is labelled by its place in `incidents.sinks`, since its URL may be a secret. */
export function addIncidentMetrics(registry: Registry, incidents: Incidents, outbox: Outbox): void {
  const registers = [registry];
  new Gauge({
    name: "heartwood_incidents_open",
    help: "Open incidents of each kind.",
    labelNames: ["kind"],
    registers,
    collect() {
      const { open } = incidents;
      for (const kind of KINDS) this.set({ kind }, open.filter((incident) => incident.kind === kind).length);
    },
  });
  new Gauge({
    name: "heartwood_outbox_waiting",
    help: "Openings and resolutions that a sink has yet to take.",
    labelNames: ["sink"],
    registers,
    collect() {
      this.reset();
      for (const { index, waiting } of outbox.status) this.set({ sink: index }, waiting);
    },
  });
  new Gauge({
    name: "heartwood_outbox_oldest_age_seconds",
    help: "How long a sink's next delivery has waited, or 0 when none waits.",
    labelNames: ["sink"],
    registers,
    collect() {
      this.reset();
      const nowMs = Date.now();
      for (const { index, oldestQueuedAtMs = nowMs } of outbox.status)
        this.set({ sink: index }, Math.max(nowMs - oldestQueuedAtMs, 0) / 1000);
    },
  });
  new Counter({
    name: "heartwood_outbox_deliveries_total",
    help: "Deliveries by outcome: delivered, failed (an attempt, to be repeated) or dropped (the outbox was full).",
    labelNames: ["sink", "outcome"],
    registers,
    collect() {
      this.reset();
      for (const { index, outcomes } of outbox.status)
        for (const [outcome, count] of Object.entries(outcomes)) this.inc({ sink: index, outcome }, count);
    },
  });
}
