import { runService } from "../../lib/service/run.ts";
import { Collector } from "./collector.ts";
import { openCollectorDatabase } from "./database.ts";
import { Extensions } from "./extensions.ts";
import { heartbeatImplementation } from "./handlers.ts";
import { FigureStore } from "./history/figure-points.ts";
import { History } from "./history/history.ts";
import { measureFigures } from "./history/metrics.ts";
import { PointStore } from "./history/points.ts";
import { Deadman } from "./sweep/deadman.ts";
import { measureSweeps } from "./sweep/metrics.ts";
import { SweepRecord } from "./sweep/record.ts";
import { reportTroubles } from "./sweep/report.ts";
import { Sweeper } from "./sweep/sweeper.ts";

await runService("heartbeat-collector", async (service) => {
  const database = openCollectorDatabase(service.folder.database("heartbeat-collector"));
  database.watch(() => service.startAfresh());
  const collector = new Collector(
    new Extensions(database, service.log),
    service.endpoints.peers && service.log,
  );
  const history = new History(new PointStore(database), new FigureStore(database), service.log, Date.now());
  const sweeper = new Sweeper(collector, new SweepRecord(database, service.log), service.log);
  const deadman = new Deadman(service, collector.judge);
  sweeper.onSweep((settings) => void deadman.afterSweep(settings));
  measureFigures(service.metrics, history.figures);
  measureSweeps(service.metrics, sweeper);
  reportTroubles(service, sweeper);
  await service.listen(heartbeatImplementation(service, { collector, history, sweeper, deadman }));
  void sweeper.run(service.signal);
  void collector.run(service.signal);
  return () => database.close();
});
