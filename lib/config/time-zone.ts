// Time zones, in the spellings that the C library takes for TZ. Node.js knows only the names: it reads a rule as UTC, and
// a file as a zone with no summer time.
import { readFileSync, realpathSync, statSync } from "node:fs";
import { attempt } from "../errors.ts";

/** How far the local clock is ahead of UTC at an instant, in milliseconds. */
export type Zone = (wallMs: number) => number;

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const MAX_ZONE_FILE_BYTES = 1024 ** 2;

const LABEL = "(?:[A-Za-z]{3,}|<[\\w+-]{3,}>)";
const TIME = "([+-]?\\d{1,3}(?::[0-5]\\d){0,2})";
const DATE = `,(M(?:[1-9]|1[0-2])\\.[1-5]\\.[0-6]|J?\\d{1,3})(?:/${TIME})?`;
const RULE = new RegExp(`^${LABEL}${TIME}(?:${LABEL}${TIME}?${DATE}${DATE})?$`);
/** The zones of three letters that the system has too. Node.js has more, and takes BST for Bangladesh. */
const SHORT_NAMES = /^(CET|EET|EST|GMT|HST|MET|MST|PRC|ROC|ROK|UCT|UTC|WET)$/i;

/** Reads [+-]hh[:mm[:ss]]. */
function msOf(time: string): number {
  const [hours = 0, minutes = 0, seconds = 0] = time.replace(/^[+-]/, "").split(":").map(Number);
  return (time.startsWith("-") ? -1000 : 1000) * (hours * 3600 + minutes * 60 + seconds);
}

/** The start of a rule's day: Mmonth.week.weekday, Jn from 1 with no leap day, or n from 0. */
function dayOf(date: string, year: number): number {
  const [number = 0, week = 0, weekday = 0] = date.replace(/^[MJ]/, "").split(".").map(Number);
  if (date.startsWith("J")) return number < 60 ? Date.UTC(year, 0, number) : Date.UTC(year, 2, number - 59);
  if (!date.startsWith("M")) return Date.UTC(year, 0, number + 1);
  const weekStartMs = week === 5 ? Date.UTC(year, number, -6) : Date.UTC(year, number - 1, 7 * week - 6);
  return weekStartMs + ((weekday - new Date(weekStartMs).getUTCDay() + 7) % 7) * DAY_MS;
}

/** A POSIX rule, such as JST-9 or CET-1CEST,M3.5.0,M10.5.0/3. Its offsets count westward. */
function zoneOfRule(rule: string): Zone | undefined {
  const [, standard, summer, startDate, startTime = "2", endDate, endTime = "2"] = RULE.exec(rule) ?? [];
  if (standard === undefined) return undefined;
  const standardMs = -msOf(standard);
  const summerMs = summer === undefined ? standardMs + HOUR_MS : -msOf(summer);
  if (Math.max(Math.abs(standardMs), Math.abs(summerMs)) > DAY_MS) return undefined;
  if (!startDate || !endDate) return () => standardMs;
  return (wallMs) => {
    const year = new Date(wallMs + standardMs).getUTCFullYear();
    const startMs = dayOf(startDate, year) + msOf(startTime) - standardMs;
    const endMs = dayOf(endDate, year) + msOf(endTime) - summerMs;
    const isSummer =
      startMs < endMs ? wallMs >= startMs && wallMs < endMs : wallMs >= startMs || wallMs < endMs;
    return isSummer ? summerMs : standardMs;
  };
}

function zoneOfName(timeZone: string): Zone | undefined {
  const format = attempt(() => new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }));
  return format && ((wallMs) => msOf(/GMT([+-][\d:]+)/.exec(format.format(wallMs))?.[1] ?? "0"));
}

/** A name such as Europe/Paris, also as its file's path; an offset such as +05:30; or a POSIX rule. */
export function zoneNamed(spelling: string): Zone | undefined {
  if (/^[+-]([01]\d|2[0-3]):[0-5]\d$/.test(spelling)) return () => msOf(spelling);
  const name = spelling.replace(/^:?(\/.*\/zoneinfo[^/]*\/)?(posix\/)?/, "");
  return zoneOfName(name) ?? zoneOfRule(name);
}

/** Why a spelling that `zoneNamed` reads may not mean what its writer did. It follows the name of the key. */
export function zoneAmbiguity(spelling: string): string | undefined {
  if (/^[A-Z]{3}$/i.test(spelling) && !SHORT_NAMES.test(spelling))
    return "is an abbreviation, which may stand for several zones; write a name such as Europe/London or Asia/Kolkata";
  const [, sign] = /^:?(?:UTC|GMT)([+-])0*[1-9]/i.exec(spelling) ?? [];
  if (sign === undefined) return undefined;
  const [system, people] = sign === "+" ? ["behind", "ahead of"] : ["ahead of", "behind"];
  return `is ${system} UTC to the system, and ${people} it to most people; write a name such as Europe/Paris, or an offset such as "+03:00"`;
}

/** A link leads to the zone's name. A copy has none, but ends with the rule that is now in force. */
function zoneOfFile(path: string): Zone | undefined {
  try {
    const stats = statSync(path);
    if (!stats.isFile() || stats.size > MAX_ZONE_FILE_BYTES) return undefined;
    const rule = (): string => readFileSync(path, "latin1").trimEnd().split("\n").at(-1) ?? "";
    return zoneNamed(realpathSync(path)) ?? zoneOfRule(rule());
  } catch {
    return undefined;
  }
}

/** The zone that this machine's own programs keep. */
export function systemZone(): Zone {
  const spelling = process.env.TZ?.replace(/^:/, "") ?? "";
  const own = spelling.startsWith("/") ? zoneOfFile(spelling) : zoneOfRule(spelling);
  return own ?? ((wallMs) => -60_000 * new Date(wallMs).getTimezoneOffset());
}
