import { runService } from "../../lib/service/run.ts";
import { startGateway } from "./gateway.ts";

await runService("gateway", startGateway);
