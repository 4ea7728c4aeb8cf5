import { type Timestamp, timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import {
  type Data,
  GetTaskResponseSchema,
  type ListTasksResponse,
  ListTasksResponseSchema,
  type Task,
  TaskState,
} from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { eachPage } from "../../../lib/client/paging.ts";
import { formatDuration, formatSize } from "../../../lib/config/units.ts";
import { MAX_PAGE_SIZE } from "../../../lib/rpc/paging.ts";
import type { PoolClient } from "../../../lib/tasks/client.ts";
import { fromData } from "../../../lib/tasks/data.ts";
import { clip } from "../../../lib/tasks/limits.ts";
import type { ClientOptions } from "../../options.ts";
import { printStreamJson } from "../../output/stream-json.ts";
import { type Cell, type Column, StreamedTable } from "../../output/table.ts";
import { inert, paint, print, printJson, type Style, write } from "../../output/terminal.ts";
import { attemptLines } from "./attempt-log.ts";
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
  readonly name?: string;
  readonly group?: string;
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
    group: task.group,
    submitted: timeText(task.createTime),
    started: timeText(task.startTime),
    due: timeText(task.dueTime),
    ended: timeText(task.endTime),
    payload: dataText(task.payload),
    checkpoint: dataText(task.checkpoint),
    result: dataText(task.result),
    error: task.error?.message,
    stack: task.error?.stack,
    log: (await attemptLines(task, options)).join("\n"),
  };
  for (const [label, text] of Object.entries(fields)) {
    const lines = text ? text.split("\n").map(inert) : [];
    if (text) print(paint("dim", label.padEnd(11)) + lines.join(`\n${" ".repeat(11)}`));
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

const COLUMNS: readonly Column[] = [
  "ID",
  "NAME",
  "STATE",
  { title: "ATTEMPTS", align: "right" },
  { title: "AGE", align: "right" },
  "DETAIL",
];

async function* pagesOf(
  client: PoolClient,
  pool: string,
  options: ListOptions,
): AsyncGenerator<ListTasksResponse> {
  const state = TaskState[(options.state ?? "unspecified").toUpperCase() as keyof typeof TaskState];
  let { limit: left = Number.POSITIVE_INFINITY } = options;
  const { name, group } = options;
  const pages = eachPage((pageToken) =>
    client.listTasks({ pool, state, name, group, pageSize: Math.min(left, MAX_PAGE_SIZE), pageToken }),
  );
  for await (const page of pages) {
    yield page;
    left -= page.tasks.length;
    if (left <= 0) return;
  }
}

/** It prints each page as it comes, and so holds only one, however many tasks there are. */
export function list(pool: string, options: ListOptions): Promise<void> {
  return withPoolClient(options, async (client) => {
    const pages = pagesOf(client, pool, options);
    if (options.json) return printStreamJson(ListTasksResponseSchema, "tasks", pages, ["nextPageToken"]);
    const table = new StreamedTable(COLUMNS);
    let count = 0;
    for await (const { tasks } of pages) {
      if (tasks.length > 0) await write(`${table.add(tasks.map(rowOf))}\n`);
      count += tasks.length;
    }
    if (count === 0)
      print(
        `Pool ${pool} has no ${options.state ? `${options.state} ` : ""}tasks${options.name || options.group ? " that match" : ""}.`,
      );
  });
}
