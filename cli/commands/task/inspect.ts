import { type Timestamp, timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import {
  type Data,
  GetTaskResponseSchema,
  ListTasksResponseSchema,
  type Task,
  TaskState,
} from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { formatDuration, formatSize } from "../../../lib/config/units.ts";
import { MAX_PAGE_SIZE } from "../../../lib/rpc/paging.ts";
import { fromData } from "../../../lib/tasks/data.ts";
import { clip } from "../../../lib/tasks/limits.ts";
import type { ClientOptions } from "../../options.ts";
import { type Cell, table } from "../../output/table.ts";
import { inert, paint, print, printJson, type Style } from "../../output/terminal.ts";
import { withPoolClient } from "./client.ts";
import { jsonLine, progressText, stateName } from "./format.ts";

const SHOWN_CHARACTERS = 2000;
const DETAIL_CHARACTERS = 100;
const STYLES: Partial<Record<TaskState, Style>> = {
  [TaskState.RUNNING]: "cyan",
  [TaskState.SUCCEEDED]: "green",
  [TaskState.DEAD]: "red",
  [TaskState.CANCELLED]: "dim",
};

interface ListOptions extends ClientOptions {
  readonly state?: string;
  readonly limit?: number;
}

function dataText(data: Data | undefined): string | undefined {
  if (!data) return undefined;
  const encoded = fromData(data);
  return typeof encoded === "string"
    ? clip(jsonLine(encoded), SHOWN_CHARACTERS)
    : `raw bytes (${formatSize(encoded.length)})`;
}

const timeText = (time: Timestamp | undefined): string | undefined =>
  time && timestampDate(time).toISOString();

export async function get(id: string, options: ClientOptions): Promise<void> {
  const response = await withPoolClient(options, (client) => client.getTask({ id }));
  const { task } = response;
  if (options.json || !task) return printJson(GetTaskResponseSchema, response);
  const fields = {
    id: task.id,
    name: task.name,
    state: stateName(task),
    progress: progressText(task),
    attempts: String(task.attempts),
    priority: task.priority === 0 ? undefined : String(task.priority),
    key: task.key,
    submitted: timeText(task.createTime),
    started: timeText(task.startTime),
    due: timeText(task.dueTime),
    ended: timeText(task.endTime),
    payload: dataText(task.payload),
    result: dataText(task.result),
    error: task.error?.message,
    stack: task.error?.stack,
  };
  for (const [label, text] of Object.entries(fields)) {
    if (text)
      print(
        `${paint("dim", label.padEnd(11))}${text
          .split("\n")
          .map(inert)
          .join(`\n${" ".repeat(11)}`)}`,
      );
  }
}

function rowOf(task: Task): Cell[] {
  const ageMs = task.createTime ? Math.max(Date.now() - timestampMs(task.createTime), 0) : 0;
  const detail = progressText(task) || (task.error?.message.split("\n")[0] ?? "");
  const state = { text: stateName(task), style: STYLES[task.state] };
  return [
    task.id,
    task.name,
    state,
    String(task.attempts),
    formatDuration(ageMs),
    clip(detail, DETAIL_CHARACTERS),
  ];
}

export async function list(pool: string, options: ListOptions): Promise<void> {
  const { limit = Number.POSITIVE_INFINITY } = options;
  const state = TaskState[(options.state ?? "unspecified").toUpperCase() as keyof typeof TaskState];
  const tasks: Task[] = [];
  let pageToken = "";
  await withPoolClient(options, async (client) => {
    do {
      const pageSize = Math.min(limit - tasks.length, MAX_PAGE_SIZE);
      const page = await client.listTasks({ pool, state, pageSize, pageToken });
      tasks.push(...page.tasks);
      pageToken = page.nextPageToken;
    } while (pageToken !== "" && tasks.length < limit);
  });
  if (options.json) return printJson(ListTasksResponseSchema, { tasks, nextPageToken: pageToken });
  if (tasks.length === 0)
    return print(`Pool ${pool} has no ${options.state ? `${options.state} ` : ""}tasks.`);
  const columns = [
    { title: "ID" },
    { title: "NAME" },
    { title: "STATE" },
    { title: "ATTEMPTS", align: "right" },
    { title: "AGE", align: "right" },
    { title: "DETAIL" },
  ] as const;
  print(table(columns, tasks.map(rowOf)));
}
