import { everyTick } from "../../lib/async/ticks.ts";
import { runService } from "../../lib/service/run.ts";
import { CHANGES } from "./audit.ts";
import { restartImplementation } from "./handlers.ts";

import { Incidents, TICK_MS } from "./incidents/incidents.ts";
import { addIncidentMetrics } from "./incidents/metrics.ts";
import { Outbox } from "./incidents/outbox.ts";
import { senderOf } from "./incidents/send.ts";
import { Store } from "./store.ts";

/** How long a shutdown waits for deliveries. It matters when the root gives up, since that incident also ends Heartwood. */
const SHUTDOWN_GRACE_MS = 2000;

await runService("restart-manager", async (service) => {
  const { log } = service;
  const store = new Store(service.folder.database("restart-manager"), log);
  store.database.watch(() => service.startAfresh());
  const send = senderOf(service, (text): string => incidents.mask(text));
  const outbox = new Outbox(store, log, send);
  const incidents: Incidents = new Incidents(store, outbox, log);
  addIncidentMetrics(service.metrics, incidents, outbox);
  const implementation = restartImplementation(service, store, incidents, outbox);
  await service.listen(service.audit.around(implementation, CHANGES));
  const stopTicking = everyTick(TICK_MS, () => incidents.tick());
  return async () => {
    stopTicking();
    incidents.close();
    await outbox.close(SHUTDOWN_GRACE_MS);
    store.close();
  };
});
