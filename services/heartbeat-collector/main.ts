import { runService } from "../../lib/service/run.ts";
import { Collector } from "./collector.ts";
import { Extensions } from "./extensions.ts";
import { heartbeatImplementation } from "./handlers.ts";

await runService("heartbeat-collector", async (service) => {
  const extensions = new Extensions(service.folder.database("heartbeat-collector"), service.log);
  const collector = new Collector(extensions);
  await service.listen(heartbeatImplementation(service, collector));
  void collector.run(service.signal);
  return () => extensions.close();
});
