import type { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import type { AccessRules } from "../../../lib/rpc/handlers.ts";

/** A child cannot list tasks, so it can read only those whose ids it has been given. */
export const ACCESS: AccessRules<typeof PoolService> = {
  submitTasks: ["pool", "child"],
  submitInTurn: ["pool", "child"],
  getTask: ["read", "pool", "child"],
  waitTasks: ["read", "pool", "child"],
  listTasks: ["read", "pool"],
  cancelTask: [],
  retryTask: [],
  discardTask: [],
  changeTasks: [],
  discardLostTasks: [],
  listPools: ["read", "pool"],
  work: ["pool", "child"],
};
