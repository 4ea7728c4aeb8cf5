// Answers the calls that only read, from a copy of the database, while no restart-manager runs.

import { failed } from "../../lib/incidents/attempt.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import type { StoredRestartManager } from "../../lib/instance/stored.ts";
import { SILENT_LOG } from "../../lib/service/log.ts";
import { incidentHandlers } from "./incidents/handlers.ts";
import { Incidents } from "./incidents/incidents.ts";
import { onCallHandlers } from "./incidents/on-call-handlers.ts";
import { Outbox } from "./incidents/outbox.ts";
import { Store } from "./store.ts";

export function open(stateDir: string): StoredRestartManager {
  const store = new Store(":memory:", SILENT_LOG, new StateFolder(stateDir).database("restart-manager"));
  // It is never given the sinks, so it attempts no delivery.
  const outbox = new Outbox(store, SILENT_LOG, async () => failed("Heartwood is not running"));
  const incidents = new Incidents(store, outbox, SILENT_LOG);
  const { listMutes } = onCallHandlers(incidents, outbox);
  const { listIncidents } = incidentHandlers(incidents);
  return { handlers: { listIncidents, listMutes } };
}
