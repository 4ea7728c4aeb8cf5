import { type PoolService, TaskAction } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import type { Change, Descriptions } from "../../../lib/service/audit.ts";
import { poolOfTask } from "../../../lib/tasks/id.ts";
import { counted } from "../../../lib/wording.ts";

const DONE: Readonly<Partial<Record<TaskAction, string>>> = {
  [TaskAction.CANCEL]: "cancelled",
  [TaskAction.RETRY]: "retried",
  [TaskAction.DISCARD]: "discarded",
  [TaskAction.MOVE]: "moved",
};

function ofTask(id: string, done: string): Change {
  return { path: `pools/${poolOfTask(id)}`, text: `had its task ${id} ${done}` };
}

/** What the journal says of each change to tasks. Submits are left out, since they would crowd out all else. */
export const CHANGES: Descriptions<typeof PoolService> = {
  cancelTask: ({ id }) => ofTask(id, "cancelled"),
  retryTask: ({ id }) => ofTask(id, "retried"),
  discardTask: ({ id }) => ofTask(id, "discarded"),
  changeTasks({ pool, action, toPool }, { count }) {
    const done = toPool ? `moved to pool ${toPool}` : DONE[action];
    return count ? { path: `pools/${pool}`, text: `had ${counted(count, "task")} ${done}` } : undefined;
  },
  discardLostTasks: ({ pool }) => ({ path: `pools/${pool}`, text: "had its lost tasks discarded" }),
};
