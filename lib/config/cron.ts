import { Cron } from "croner";
import { messageOf } from "../errors.ts";

/** Any line that is ever due is due within some years of this. */
const SOME_TIME_MS = Date.UTC(2024, 0, 1);

/** Given no function to call, croner only calculates and sets no timer. */
function parse(line: string, timezone: string | null): Cron {
  return new Cron(line, { mode: "5-or-6-parts", ...(timezone !== null && { timezone }) });
}

/** What is wrong with a cron line, to follow the name of its key. */
export function cronProblem(line: string): string | undefined {
  const fields = line.trim().split(/\s+/).length;
  // Croner would take a line with a colon for a single date.
  if (fields < 5 || fields > 6 || line.includes(":"))
    return 'must be a cron line of 5 fields, or 6 with seconds first, such as "0 7 * * *"';
  try {
    return parse(line, "UTC").nextRun(new Date(SOME_TIME_MS)) ? undefined : "is never due";
  } catch (error) {
    return `is not a valid cron line: ${messageOf(error).replace(/^CronPattern: /, "")}`;
  }
}

export function isTimeZone(name: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone: name }));
  } catch {
    return false;
  }
}

/**
 * Gives the first due time later than a wall time. A null zone is the machine's. The last answer is
 * kept, since the same question is asked until that time has come.
 */
export function timetableOf(line: string, timezone: string | null): (afterMs: number) => number | null {
  const cron = parse(line, timezone);
  let last: { afterMs: number; dueMs: number | null } | undefined;
  return (afterMs) => {
    if (last?.afterMs !== afterMs)
      last = { afterMs, dueMs: cron.nextRun(new Date(afterMs))?.getTime() ?? null };
    return last.dueMs;
  };
}
