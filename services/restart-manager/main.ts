import { runService } from "../../lib/service/run.ts";
import { restartImplementation } from "./handlers.ts";
import { Histories } from "./histories.ts";
import { incidentHandlers } from "./incidents/handlers.ts";
import { Incidents } from "./incidents/incidents.ts";
import { addIncidentMetrics } from "./incidents/metrics.ts";
import { Outbox } from "./incidents/outbox.ts";
import { senderOf } from "./incidents/send.ts";
import { Store } from "./store.ts";

/** How often old incidents are pruned, and what a full disk refused is saved again. */
const TIDY_MS = 5000;
/** The incident that ends Heartwood, when the root gives up, has only this long to leave. */
const LAST_DELIVERIES_MS = 2000;

await runService("restart-manager", async (service) => {
  const { log } = service;
  const store = new Store(service.folder.database("restart-manager"), log);
  const outbox = new Outbox(store, log, senderOf(service));
  const incidents = new Incidents(store, outbox, log);
  addIncidentMetrics(service.metrics, incidents, outbox);
  await service.listen(restartImplementation(service, new Histories(store), incidentHandlers(incidents)));
  const tidying = setInterval(() => {
    incidents.prune();
    store.save();
  }, TIDY_MS);
  return async () => {
    clearInterval(tidying);
    await outbox.close(LAST_DELIVERIES_MS);
    store.close();
  };
});
