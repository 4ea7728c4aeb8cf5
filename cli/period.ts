// The times of --since and --until.
import { type Timestamp, timestampFromDate } from "@bufbuild/protobuf/wkt";
import { InvalidArgumentError } from "commander";
import { parseDuration } from "../lib/config/units.ts";
import { CommandError, EXIT } from "./exit.ts";

/** A local time whose day depends on the rest of the period. */
type TimeOfDay = readonly [hours: number, minutes: number, seconds: number];

export type Time = Date | TimeOfDay;

export interface Period {
  readonly since?: Time;
  readonly until?: Time;
  readonly follow?: boolean;
}

function dateOf(text: string): Date | undefined {
  const day = /^\d{4}-\d\d-\d\d/.exec(text)?.[0];
  // Date would take 31 February for a day in March, and a date with no time for midnight in UTC.
  if (day === undefined || !new Date(day).toJSON()?.startsWith(day)) return undefined;
  return new Date(text === day ? `${day}T00:00` : text);
}

/** A duration back from now, a time of day, or an ISO 8601 date or time. */
export function parseTime(text: string): Time {
  const [, hours, minutes, seconds = 0] = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?$/.exec(text) ?? [];
  if (hours !== undefined) return [Number(hours), Number(minutes), Number(seconds)];
  const agoMs = parseDuration(text);
  const date = agoMs === undefined ? dateOf(text) : new Date(Date.now() - agoMs);
  if (date && !Number.isNaN(date.getTime())) return date;
  throw new InvalidArgumentError(
    "It must be a duration such as 10m, a time of day such as 03:00, or a time such as 2026-03-01T09:30:00Z.",
  );
}

/** A time of day is the nearest such time at or before `from`, or at or after it. */
function resolve(time: Time, from: Date, direction: "before" | "after"): Date {
  if (time instanceof Date) return time;
  const onDay = (days: number): Date =>
    new Date(from.getFullYear(), from.getMonth(), from.getDate() + days, ...time);
  const today = onDay(0);
  if (direction === "before") return today <= from ? today : onDay(-1);
  return today >= from ? today : onDay(1);
}

/** Throws if the period ends before it begins, since no answer would look like no news. */
export function datesOf(period: Period, now = new Date()): { since?: Date; until?: Date } {
  const latestStart = period.until instanceof Date && period.until < now ? period.until : now;
  const since = period.since && resolve(period.since, latestStart, "before");
  const until =
    period.until && resolve(period.until, since ?? now, since || period.follow ? "after" : "before");
  if (since && until && since > until)
    throw new CommandError(
      "`until` is earlier than `since`; a duration counts back from now, so `since` takes the longer one",
      EXIT.usage,
    );
  return { since, until };
}

/** The period as a request has it. */
export function periodOf(period: Period): { since?: Timestamp; until?: Timestamp } {
  const { since, until } = datesOf(period);
  return { since: since && timestampFromDate(since), until: until && timestampFromDate(until) };
}
