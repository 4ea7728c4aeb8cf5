import { runService } from "../../lib/service/run.ts";
import { startPoolManager } from "./start.ts";

await runService("pool-manager", startPoolManager);
