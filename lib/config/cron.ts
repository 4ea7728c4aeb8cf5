// Reads a cron line as Vixie cron and cronie do. Croner matches the fields, on a clock with no time zone.
import { createHash } from "node:crypto";
import { Cron } from "croner";
import { messageOf } from "../errors.ts";

export const AT_START = "@reboot";

/** Any line that is ever due is due within some years of this. */
const SOME_TIME_MS = Date.UTC(2024, 0, 1);
const MAX_LINE_CHARACTERS = 1000;

const NICKNAMES = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
]);

interface Field {
  readonly name: string;
  readonly low: number;
  readonly high: number;
  /** The words for its values, from `low` on. */
  readonly words?: readonly string[];
}

const FIELDS: readonly Field[] = [
  { name: "second", low: 0, high: 59 },
  { name: "minute", low: 0, high: 59 },
  { name: "hour", low: 0, high: 23 },
  { name: "day of the month", low: 1, high: 31 },
  {
    name: "month",
    low: 1,
    high: 12,
    words: "january february march april may june july august september october november december".split(" "),
  },
  {
    name: "day of the week",
    low: 0,
    high: 7,
    words: "sunday monday tuesday wednesday thursday friday saturday".split(" "),
  },
];

export interface CronLine {
  /** The first match later than a time. Both are a local clock's readings, written as if they were UTC. */
  readonly nextLocalMs: (afterMs: number) => number | null;
  /** Whether it names times of day, as "30 2,14 * * *" does and "30 * * * *" does not. */
  readonly isFixed: boolean;
}

/** The six fields, seconds first. It throws if the line has another form. */
function fieldsOf(line: string): [field: Field, text: string][] {
  const text = line.trim().toLowerCase();
  if (/^(cron_)?tz=/.test(text)) throw new Error("give the zone as `timezone`, and not in the line");
  if (text.startsWith("@") && !NICKNAMES.has(text))
    throw new Error(`the names are ${[...NICKNAMES.keys()].join(", ")} and ${AT_START}`);
  if (text.length > MAX_LINE_CHARACTERS)
    throw new Error(`it has more than ${MAX_LINE_CHARACTERS} characters`);
  const given = (NICKNAMES.get(text) ?? text).split(/\s+/);
  const texts = given.length === 5 ? ["0", ...given] : given;
  return FIELDS.map((field, index) => [field, texts[index] ?? ""]);
}

/** One item of a field's list, in the forms that croner reads. `pick` chooses a number below the one that it is given. */
function plainItem(item: string, { name, low, high, words }: Field, pick: (count: number) => number): string {
  const isWeek = high === 7;
  const digits = item.replace(/[a-z]{3,}/g, (word) => {
    const index = words?.findIndex((whole) => whole.startsWith(word)) ?? -1;
    return index < 0 ? word : String(low + index);
  });
  // Sunday is both 0 and 7, so it may end a range. It must not get two chances in a random choice.
  const numbered = isWeek ? digits.replace(/^(\+?[1-7][-~])0+(?!\d)/, "$17") : digits;
  const [, from = "", mark, to = "", stepText] =
    /^(\*|\d*)(?:([-~])(\d*))?(?:\/(\d+))?$/.exec(numbered) ?? [];
  const step = stepText === undefined ? undefined : Number(stepText);
  const isRandom = mark === "~" && from !== "*";
  if (!isRandom && (from === "" || (mark ? from === "*" || to === "" : step === undefined))) return numbered;
  const first = from === "*" || from === "" ? low : Number(from);
  const last = to === "" ? high - Number(isWeek && isRandom) : Number(to);
  if (Math.max(first, last) > high || first < low)
    throw new Error(`the ${name} ${item} is not within ${low} to ${high}`);
  if (first > last)
    throw new Error(`the ${name} ${item} runs backwards; write ${first}-${high},${low}-${last} to go round`);
  if (step === 0) throw new Error(`the ${name} ${item} has a step of 0`);
  const start = isRandom ? first + pick(Math.min(step ?? high + 1, last - first + 1)) : first;
  if (step === undefined) return isRandom ? String(start) : `${first}-${last}`;
  return start + step > last ? String(start) : `${start}-${last}/${step}`;
}

/** `seed` decides the choices that a "~" leaves open. It throws if the line is not valid. */
export function parseCronLine(line: string, seed = ""): CronLine {
  const fields = fieldsOf(line);
  const plain = fields.map(([field, text]) => {
    const pick = (count: number): number =>
      createHash("sha256").update(`${seed} ${field.name}`).digest().readUInt32BE() % count;
    return text
      .split(",")
      .map((item) => plainItem(item, field, pick))
      .join();
  });
  // As in cron, only the first character counts: "*/2" is open, and "1-31" is not.
  const [, anyMinute, anyHour, anyDay, , anyWeekday] = fields.map(([, text]) => /^[*?]/.test(text));
  // Given no function to call, croner only calculates and sets no timer.
  const cron = new Cron(plain.join(" "), { mode: "6-part", utcOffset: 0, domAndDow: anyDay || anyWeekday });
  return {
    nextLocalMs: (afterMs) => cron.nextRun(new Date(afterMs))?.getTime() ?? null,
    isFixed: !anyMinute && !anyHour,
  };
}

export function isAtStart(schedule: string | null): boolean {
  return schedule?.trim().toLowerCase() === AT_START;
}

/** What is wrong with a cron line, to follow the name of its key. */
export function cronProblem(line: string): string | undefined {
  if (isAtStart(line)) return undefined;
  const fields = line.trim().split(/\s+/).length;
  // Croner would take a line with a colon for a single date.
  if (!/^\s*(@|(cron_)?tz=)/i.test(line) && (fields < 5 || fields > 6 || line.includes(":")))
    return 'must be a cron line of 5 fields, or 6 with seconds first, such as "0 7 * * *", or a name such as "@daily"';
  try {
    parseCronLine(line);
    return undefined;
  } catch (error) {
    return `is not a valid cron line: ${messageOf(error).replace(/^CronPattern: /, "")}`;
  }
}

/** For a valid line, such as one for 30 February. */
export function isNeverDue(line: string): boolean {
  return !isAtStart(line) && parseCronLine(line).nextLocalMs(SOME_TIME_MS) === null;
}

/** For a valid line. Cron takes a step of 90 minutes, but not to mean every 90 minutes. */
export function cronWarnings(line: string): string[] {
  if (isAtStart(line)) return [];
  return fieldsOf(line).flatMap(([{ name, low, high }, text]) =>
    Number(/\/(\d+)/.exec(text)?.[1]) > high - low + 1
      ? `schedule has a step longer than the range of the ${name}, so ${text} matches its first value alone`
      : [],
  );
}
