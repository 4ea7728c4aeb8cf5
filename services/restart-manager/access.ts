import type { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import type { AccessRules } from "../../lib/rpc/handlers.ts";

export const ACCESS: AccessRules<typeof RestartService> = {
  listHistories: ["read"],
  decide: [],
  listIncidents: ["read"],
  listSinks: ["read"],
  testSinks: [],
  acknowledgeIncidents: [],
  createMute: [],
  deleteMute: [],
  listMutes: ["read"],
  reportTroubles: [],
};
