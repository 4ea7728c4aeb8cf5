// Computes when a cron line is due in a time zone. When the clocks change it does what Vixie cron does: a job at a fixed time of day
// runs once that day, and any other simply follows the new time.
import { type CronLine, parseCronLine } from "./cron.ts";
import { systemZone, type Zone, zoneNamed } from "./time-zone.ts";

const HOUR_MS = 3_600_000;
/** No zone changes twice within this time. */
const DAY_MS = 24 * HOUR_MS;
/** Cron takes a larger change for a correction, and makes up for nothing. */
const LARGEST_CHANGE_MS = 3 * HOUR_MS;

/** The instant after `fromMs`, up to `toMs`, at which the offset changes, if it does. */
function changeWithin(zone: Zone, fromMs: number, toMs: number): number | undefined {
  const before = zone(fromMs);
  if (zone(toMs) === before) return undefined;
  let [lowMs, highMs] = [fromMs, toMs];
  while (highMs - lowMs > 1) {
    const middleMs = Math.floor((lowMs + highMs) / 2);
    if (zone(middleMs) === before) lowMs = middleMs;
    else highMs = middleMs;
  }
  return highMs;
}

/** The earliest local time that a fixed job may still run for. Around a change, that is where the old clock left off. */
function earliestLocalMs(zone: Zone, atMs: number): number {
  const localMs = atMs + zone(atMs);
  const changeMs = changeWithin(zone, atMs - LARGEST_CHANGE_MS, atMs);
  if (changeMs === undefined) return localMs;
  const oldOffsetMs = zone(changeMs - 1);
  if (Math.abs(zone(changeMs) - oldOffsetMs) > LARGEST_CHANGE_MS) return localMs;
  return atMs === changeMs ? changeMs + oldOffsetMs : Math.max(localMs, changeMs + oldOffsetMs);
}

function firstDueMs({ nextLocalMs, isFixed }: CronLine, zone: Zone, earliestMs: number): number | null {
  for (let fromMs = earliestMs; ; ) {
    const offsetMs = zone(fromMs);
    const localMs = nextLocalMs((isFixed ? earliestLocalMs(zone, fromMs) : fromMs + offsetMs) - 1);
    if (localMs === null) return null;
    // A time that the clocks left out is due at the change.
    const dueMs = Math.max(localMs - offsetMs, fromMs);
    const changeMs = changeWithin(zone, fromMs, Math.min(dueMs, fromMs + DAY_MS));
    if (changeMs === undefined && dueMs <= fromMs + DAY_MS) return dueMs;
    fromMs = changeMs ?? Math.max(fromMs + DAY_MS, dueMs - 2 * DAY_MS);
  }
}

/**
 * Gives the first due time later than a wall time. A null zone is the machine's. The last answer is
 * kept, since the same question is asked until that time has come.
 */
export function timetableOf(
  line: string,
  timezone: string | null,
  seed = "",
): (afterMs: number) => number | null {
  const cron = parseCronLine(line, seed);
  const zone = timezone === null ? systemZone() : zoneNamed(timezone);
  if (!zone) throw new Error(`${timezone} is not a time zone`);
  let last: { afterMs: number; dueMs: number | null } | undefined;
  return (afterMs) => {
    if (last?.afterMs !== afterMs) last = { afterMs, dueMs: firstDueMs(cron, zone, Math.floor(afterMs) + 1) };
    return last.dueMs;
  };
}
