import { type Task, TaskAction, TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { eachPage } from "../../lib/client/paging.ts";
import { counted } from "../model/format.ts";
import type { Report } from "../model/reports.ts";
import { type Api, failureOf, firstItems, type Listed } from "./api.ts";
import type { Query } from "./polled.ts";
import { POOLS } from "./queries.ts";

/** The timeline reads no more of one pool's. */
export const MAX_DEAD_TASKS = 1000;

const DONE: Record<TaskAction, string> = {
  [TaskAction.UNSPECIFIED]: "changed",
  [TaskAction.CANCEL]: "cancelled",
  [TaskAction.RETRY]: "queued again",
  [TaskAction.DISCARD]: "discarded",
  [TaskAction.MOVE]: "moved",
};

export function tasksOf(
  request: { pool: string; state: TaskState; name: string; group?: string },
  limit: number,
): Query<Listed<Task>> {
  const { pool, state, name, group = "" } = request;
  return {
    key: `tasks ${pool} ${state} ${JSON.stringify([name, group])}`,
    // Finding a name or a group means reading through the pool.
    everyMs: name || group ? 10_000 : 2000,
    load: ({ pools }, options) =>
      firstItems(
        limit,
        (paging) =>
          pools.listTasks({ ...request, ...paging, pageSize: name || group ? 0 : paging.pageSize }, options),
        (page) => page.tasks,
      ),
  };
}

/** Of every pool. */
export const DEAD_TASKS: Query<Listed<Task>> = {
  key: "dead tasks",
  everyMs: 30_000,
  async load(api, options) {
    const pools = (await POOLS.load(api, options)).filter(({ dead }) => dead > 0);
    const lists: Listed<Task>[] = [];
    for (const { name } of pools)
      lists.push(
        await tasksOf({ pool: name, state: TaskState.DEAD, name: "" }, MAX_DEAD_TASKS).load(api, options),
      );
    return { items: lists.flatMap(({ items }) => items), hasMore: lists.some(({ hasMore }) => hasMore) };
  },
};

/** The tasks that were changed before a failure stay changed, so the report counts them. */
export async function changeAll(
  { pools }: Api,
  request: { pool: string; action: TaskAction; name: string; group: string; toPool?: string },
): Promise<Report> {
  let count = 0;
  const done = (): string => `${counted(count, "task was", "tasks were")} ${DONE[request.action]}`;
  try {
    for await (const page of eachPage((pageToken) => pools.changeTasks({ ...request, pageToken })))
      count += page.count;
  } catch (error) {
    if (count === 0) throw error;
    return { tone: "bad", title: `At least ${done()}, and then it failed:`, text: failureOf(error) };
  }
  return { tone: count > 0 ? "good" : "warn", title: `${done()}.` };
}
