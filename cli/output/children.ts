import { Severity } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import {
  type Child,
  ChildKind,
  ChildState,
  Health,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { formatDuration, formatSize } from "../../lib/config/units.ts";
import { toMs } from "../../lib/rpc/time.ts";
import { describeSpend } from "../../lib/spend/wording.ts";
import { SEVERITY_STYLES } from "./problems.ts";
import { type Cell, type Column, table } from "./table.ts";
import { inert, paint, print, type Style } from "./terminal.ts";

const STATE_STYLES: Readonly<Partial<Record<ChildState, Style>>> = {
  [ChildState.RUNNING]: "green",
  [ChildState.STARTING]: "cyan",
  [ChildState.WAITING]: "cyan",
  [ChildState.RESTING]: "cyan",
  [ChildState.STOPPING]: "yellow",
  [ChildState.BACKOFF]: "yellow",
  [ChildState.FAILED]: "red",
};

const COLUMNS: readonly Column[] = [
  "PATH",
  "STATE",
  "HEALTH",
  { title: "PID", align: "right", spare: 1 },
  { title: "UPTIME", align: "right", spare: 4 },
  { title: "RESTARTS", align: "right" },
  { title: "CPU", align: "right", spare: 2 },
  { title: "MEMORY", align: "right", spare: 3 },
  "",
];

export function stateWord(state: ChildState): string {
  return (ChildState[state] ?? "unknown").toLowerCase();
}

export function stateCell({
  state,
  severity = Severity.UNSPECIFIED,
}: {
  state: ChildState;
  severity?: Severity;
}): Cell {
  return { text: stateWord(state), style: SEVERITY_STYLES[severity] ?? STATE_STYLES[state] ?? "dim" };
}

function healthCell({ health, severity }: Child): Cell {
  if (health === Health.UNSPECIFIED) return "";
  if (severity === Severity.FAILING) return { text: "failing", style: "red" };
  return {
    text: (Health[health] ?? "").toLowerCase(),
    style: health === Health.HEALTHY ? "green" : "yellow",
  };
}

function rowOf(child: Child, depth: number): Cell[] {
  const { path, pid, restarts, cpuPercent, memoryBytes } = child;
  const isProcess = child.kind === ChildKind.PROCESS;
  const uptimeMs = toMs(child.uptime);
  const detail = child.detail || [...child.listen, ...child.spend.map(describeSpend)].join(", ");
  const about = [child.strategy, detail].filter(Boolean).join(": ");
  const note = [about, child.statusText && `it says "${child.statusText}"`].filter(Boolean).join("; ");
  return [
    { text: "  ".repeat(depth) + path, style: isProcess ? undefined : "bold" },
    stateCell(child),
    healthCell(child),
    pid > 0 ? String(pid) : "",
    uptimeMs === null ? "" : uptimeMs < 1000 ? "0s" : formatDuration(Math.floor(uptimeMs / 1000) * 1000),
    isProcess || restarts > 0 ? String(restarts) : "",
    memoryBytes > 0 ? `${cpuPercent.toFixed(1)}%` : "",
    memoryBytes > 0 ? formatSize(Number(memoryBytes)) : "",
    { text: note, style: "dim" },
  ];
}

/** Each row has its whole path, so that it can be copied into a command. */
export function childrenTable(children: readonly Child[]): string {
  const depthOf = (child: Child): number => child.path.split("/").length;
  const top = children.reduce((least, child) => Math.min(least, depthOf(child)), Number.POSITIVE_INFINITY);
  return table(
    COLUMNS,
    children.map((child) => rowOf(child, depthOf(child) - top)),
  );
}

/** One line for each process that a command dealt with. */
export function printChildren(children: readonly Child[], isShown = (_: Child): boolean => true): void {
  const processes = children.filter((child) => child.kind === ChildKind.PROCESS);
  for (const { path, state, pid, detail } of (processes.length > 0 ? processes : children).filter(isShown)) {
    const more = detail || (pid > 0 ? `pid ${pid}` : "");
    print(
      `${inert(path)}: ${paint(STATE_STYLES[state], stateWord(state))}${more ? ` (${inert(more)})` : ""}`,
    );
  }
}
