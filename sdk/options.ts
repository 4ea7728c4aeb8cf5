// Reads what callers pass. A mistake in an argument is thrown at once, and names the argument.
import { inspect } from "node:util";
import { MAX_TIMER_MS } from "../lib/async/wait.ts";
import { parseDuration } from "../lib/config/units.ts";

/** A number of seconds, or text such as "500ms", "30s" or "3m", as in the config file. */
export type Duration = number | string;

export function invalid(name: string, expected: string, value: unknown): TypeError {
  return new TypeError(`${name} must be ${expected}, not ${inspect(value)}`);
}

export function positiveMs(name: string, duration: Duration, mostMs = MAX_TIMER_MS): number {
  const ms = parseDuration(duration);
  if (ms && ms <= mostMs) return ms;
  const expected = `a duration from 1ms to ${Math.floor(mostMs / 3_600_000)}h, such as 30 or "30s"`;
  throw invalid(name, expected, duration);
}

export function countUpTo(name: string, value: number, most: number): number {
  if (Number.isInteger(value) && value >= 1 && value <= most) return value;
  throw invalid(name, `a whole number from 1 to ${most}`, value);
}

export function checkName(name: string, text: string): string {
  if (typeof text !== "string" || text === "") throw invalid(name, "text that is not empty", text);
  return text;
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw invalid(name, "a function", value);
}

/** Refuses a misspelt option, which would otherwise do nothing in silence. */
export function checkKeys<Options extends object>(
  what: string,
  options: Options,
  known: readonly (keyof Options & string)[],
): void {
  const stray = Object.keys(options).find((key) => !(known as readonly string[]).includes(key));
  if (stray !== undefined)
    throw new TypeError(`${what} has no option "${stray}"; it has ${known.join(", ")}`);
}
