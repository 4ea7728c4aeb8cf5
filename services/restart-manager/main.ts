import { runService } from "../../lib/service/run.ts";
import { restartImplementation } from "./handlers.ts";
import { Histories } from "./histories.ts";

await runService("restart-manager", async (service) => {
  const histories = new Histories(service.folder.database("restart-manager"));
  await service.listen(restartImplementation(service, histories));
  return () => histories.close();
});
