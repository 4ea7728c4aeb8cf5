import { countBy, type Metrics } from "../../../lib/service/metrics.ts";
import { KINDS } from "../core/kinds.ts";
import { muteOf } from "../core/mutes.ts";
import type { Incidents } from "./incidents.ts";
import type { Outbox } from "./outbox.ts";

/** A sink is labelled by its place in `incidents.sinks`, since its URL may be a secret. */
export function addIncidentMetrics(metrics: Metrics, incidents: Incidents, outbox: Outbox): void {
  metrics.gauges("heartwood_incidents_open", "Open incidents of each kind.", ["kind"], () =>
    countBy("kind", KINDS, incidents.open),
  );
  metrics.gauge(
    "heartwood_incidents_unacknowledged",
    "Open incidents that nobody has acknowledged, muted or not.",
    () => incidents.open.filter(({ acknowledged }) => !acknowledged).length,
  );
  metrics.gauge("heartwood_incidents_muted", "Open incidents that a mute covers.", () => {
    const { open, mutes } = incidents;
    return open.filter(({ path }) => muteOf(path, mutes)).length;
  });
  metrics.gauge("heartwood_mutes", "Mutes that have not ended.", () => incidents.mutes.length);
  metrics.totals(
    "heartwood_chat_messages_total",
    "Messages that were queued for the chat sinks: alert (one incident or outage), digest, reminder or resolved.",
    ["type"],
    () => Object.entries(incidents.chatMessages).map(([type, count]) => [{ type }, count]),
  );
  metrics.gauges("heartwood_outbox_waiting", "Deliveries that a sink has yet to take.", ["sink"], () =>
    outbox.status.map(({ index, waiting }) => [{ sink: index }, waiting]),
  );
  metrics.gauges(
    "heartwood_outbox_oldest_age_seconds",
    "How long a sink's next delivery has waited, or 0 when none waits.",
    ["sink"],
    () => {
      const nowMs = Date.now();
      return outbox.status.map(({ index, oldestQueuedAtMs = nowMs }) => [
        { sink: index },
        Math.max(nowMs - oldestQueuedAtMs, 0) / 1000,
      ]);
    },
  );
  metrics.totals(
    "heartwood_outbox_deliveries_total",
    "Deliveries by outcome: delivered, shortened (taken without its text), failed (an attempt, to be repeated), refused (and lost) or dropped (the outbox was full).",
    ["sink", "outcome"],
    () =>
      outbox.status.flatMap(({ index, outcomes }) =>
        Object.entries(outcomes).map(([outcome, count]) => [{ sink: index, outcome }, count] as const),
      ),
  );
}
