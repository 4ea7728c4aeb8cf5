import type { Targets } from "../report.ts";

export const COMMAND_ROW = "Tasks by `task submit --from --wait`, 1 at a time";
export const LIBRARY = "Heartwood's library";

const synced = (times: number) => ({ times, of: "BullMQ, synced" });
const memoryOnly = (times: number) => ({ times, of: "BullMQ, memory only" });

export const TASK_TARGETS: Targets = {
  "Tasks, 1 at a time in each worker": { must: synced(4), aim: memoryOnly(2) },
  "Tasks, 100 at a time in each worker": { must: synced(3), aim: memoryOnly(5) },
  [COMMAND_ROW]: { must: synced(3), aim: { times: 1, of: LIBRARY } },
  "Round trip, median": { must: synced(1), aim: memoryOnly(1) },
};
