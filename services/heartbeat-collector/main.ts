import { runService } from "../../lib/service/run.ts";
import { Collector } from "./collector.ts";
import { openCollectorDatabase } from "./database.ts";
import { Extensions } from "./extensions.ts";
import { heartbeatImplementation } from "./handlers.ts";
import { History } from "./history/history.ts";
import { PointStore } from "./history/points.ts";

await runService("heartbeat-collector", async (service) => {
  const database = openCollectorDatabase(service.folder.database("heartbeat-collector"));
  const collector = new Collector(new Extensions(database, service.log));
  const history = new History(new PointStore(database), service.log, Date.now());
  await service.listen(heartbeatImplementation(service, collector, history));
  void collector.run(service.signal);
  return () => database.close();
});
