import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { drawLine } from "./terminal.ts";

const formatClock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }).format;
export const formatMinute = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" })
  .format;
export const formatDay = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" }).format;
export const formatCount = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 }).format;

export function msOf(time: Timestamp | undefined): number {
  return time ? timestampMs(time) : 0;
}

/** "1 task", "2 tasks". */
export function counted(count: number, one: string, many = `${one}s`): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

export function formatPercent(percent: number): string {
  return `${percent.toFixed(percent < 100 ? 1 : 0)}%`;
}

export function formatBytes(bytes: number): string {
  if (bytes < 2 ** 20) return `${Math.round(bytes / 2 ** 10)} KB`;
  const megabytes = bytes / 2 ** 20;
  return megabytes < 1000
    ? `${megabytes.toFixed(megabytes < 10 ? 1 : 0)} MB`
    : `${(megabytes / 1024).toFixed(1)} GB`;
}

/** Its two largest units: "45s", "3m 20s", "2d 4h". */
export function formatSpan(ms: number): string {
  const seconds = Math.max(Math.floor(ms / 1000), 0);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (seconds < 60) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m ${seconds % 60}s`;
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** The local time, with the day unless that is the day of `nowMs`. */
export function formatTime(wallMs: number, nowMs: number): string {
  const today = new Date(wallMs).toDateString() === new Date(nowMs).toDateString();
  return today ? formatClock(wallMs) : `${formatDay(wallMs)} ${formatClock(wallMs)}`;
}

/** What a terminal would show of a line, with the characters that could hide or reorder text spelled out. */
export function plainText(line: string): string {
  return drawLine(line)
    .spans.map(({ text }) => text)
    .join("");
}

/** A service's sentence, with its UTC times in the reader's own zone. */
export function formatMessage(text: string, nowMs: number): string {
  return text
    .split("\n")
    .map(plainText)
    .join("\n")
    .replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?Z/g, (time) =>
      Number.isNaN(Date.parse(time)) ? time : formatTime(Date.parse(time), nowMs),
    );
}
