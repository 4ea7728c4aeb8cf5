import { cronProblem, isNeverDue } from "../../lib/config/cron.ts";
import type { Note } from "./settings.ts";

/** Undefined if a job could not have it as its schedule. */
function usable(line: string): string | undefined {
  return cronProblem(line) || isNeverDue(line) ? undefined : line;
}

/** The line with its day, month and weekday fields rewritten. A name such as @daily has none. */
function withDays(line: string, change: (day: string, month: string, weekday: string) => string[]): string {
  const fields = line.split(/\s+/);
  const [day = "", month = "", weekday = ""] = fields.slice(-3);
  return fields.length < 5 ? line : [...fields.slice(0, -3), ...change(day, month, weekday)].join(" ");
}

/** PM2 needs both day fields to match, counts "2/5" from the 3rd, and reads "?" as the time of the app's start. */
export function pm2CronLine(text: string, note: Note): string | undefined {
  if (text.includes("?"))
    note(
      'a "?" in cron_restart stood for the time of the start, and now stands for a random time of day, or any day',
    );
  const later = (field: string): string => field.replace(/^\d+(?=\/)/, (first) => String(Number(first) + 1));
  const line = withDays(text, (...fields) => {
    const [day = "", month = "", weekday = ""] = fields.map((field) => field.replace("?", "*"));
    const isEither = !day.startsWith("*") && !weekday.startsWith("*");
    return [later(day), later(month), isEither ? `+${weekday}` : weekday];
  });
  return usable(line.replaceAll("?", "~"));
}

/** In process-compose either day field will do, even one such as "*" with a step, and the week ends at 6. */
export function composeCronLine(text: string): string | undefined {
  const line = withDays(text, (day, month, given) => {
    const weekday = given.replace(/(?<=^|,)(\d|[a-z]{3})\//gi, "$1-6/");
    if ([day, weekday].some((field) => /^[*?](\/1)?$/.test(field))) return [day, month, weekday];
    return [day.replace(/^\*(?=\/)/, "1-31"), month, weekday.replace(/^\*(?=\/)/, "0-6")];
  });
  return usable(line);
}

/** Undefined if the interval does not fit evenly into a minute, an hour or a day. */
export function cronLineEvery(ms: number): string | undefined {
  const fits = (unitMs: number, whole: number): boolean => ms % unitMs === 0 && whole % (ms / unitMs) === 0;
  if (ms === 86_400_000) return "0 0 * * *";
  if (fits(3_600_000, 24)) return `0 */${ms / 3_600_000} * * *`;
  if (fits(60_000, 60)) return `*/${ms / 60_000} * * * *`;
  return fits(1000, 60) ? `*/${ms / 1000} * * * * *` : undefined;
}
