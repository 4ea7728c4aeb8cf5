// The types of a config's values, as zod schemas. Each error says what is wanted in words that a user can act on.
import * as z from "zod/mini";
import { MAX_TIMER_MS } from "../async/wait.ts";
import { attempt } from "../errors.ts";
import { splitAddress } from "../instance/endpoints.ts";
import { SIGNAL_HINT, signalName } from "./signals.ts";
import { didYouMean, meantBy, nearest } from "./suggestions.ts";
import { formatDuration, parseDuration, parseSize } from "./units.ts";
import { isWellFormed } from "./variables.ts";

export const NAME = /^[A-Za-z][A-Za-z0-9_-]{0,63}$/;
export const YEARS_MS = 3650 * 86_400_000;
export const MALFORMED_TEMPLATE =
  "has a ${ that is neither ${NAME} nor ${NAME:-default}; write $${ for a literal one";
/** The issue by which the form of an `either` that does not apply steps aside. */
const OTHER_FORM = "has the other form";

export type Type<T> = z.ZodMiniType<T>;

export interface Issue {
  readonly at: readonly (string | number)[];
  readonly message: string;
  /** For an unknown key, the keys that it may stand for. */
  readonly candidates?: readonly string[];
  /** As in `Diagnostic`. */
  readonly isUnfilled?: boolean;
}

/** Zod's issues as a flat list, with a union's replaced by those of the form that applies. */
export function flatIssues(issues: readonly z.core.$ZodIssue[], outer: Issue["at"] = []): Issue[] {
  return issues.flatMap((issue) => {
    const at = [...outer, ...issue.path] as Issue["at"];
    if (issue.code === "invalid_union") return flatIssues(issue.errors.flat(), at);
    return issue.message === OTHER_FORM ? [] : [{ ...issue, at }];
  });
}

/** Adds to what `z.toJSONSchema` says of a type. scripts/reference/json-schema.ts reads it. */
export function annotated<T extends z.ZodMiniType>(type: T, meta: z.core.GlobalMeta): T {
  z.globalRegistry.add(type, meta);
  return type;
}

/**
 * A single value, which `read` parses. `wanted` follows "must be". Without `meta`, it is text. With `meta.isFilled`, a
 * ${VAR} in it is filled in when the config is read: see filled-values.ts.
 */
export function scalar<T>(
  wanted: string,
  read: (value: unknown) => T | undefined,
  meta?: { readonly enum?: readonly string[]; readonly [keyword: string]: unknown },
): Type<T> {
  const type = z.transform((input: unknown, { issues }) => {
    const value = read(input);
    if (value !== undefined) return value;
    const hint = meta?.enum && keyword(input) ? meantBy(keyword(input) ?? "", meta.enum) : undefined;
    const isTemplate = meta && typeof input === "string" && input.includes("${");
    const advice = isTemplate && !meta.isFilled ? "; a ${VAR} is not filled in here" : didYouMean(hint);
    const message = `${input === null ? "has no value; it " : ""}must be ${wanted}${advice}`;
    issues.push({
      code: "custom",
      message,
      input,
      ...(isTemplate && meta.isFilled ? { isUnfilled: true } : {}),
    });
    return z.NEVER;
  });
  return annotated(type as Type<T>, meta ?? { scalar: "text" });
}

export function refined<T>(type: Type<T>, isValid: (value: T) => boolean, message: string): Type<T> {
  return type.check(z.refine(isValid, message));
}

export function converted<A, B>(type: Type<A>, convert: (value: A) => B): Type<B> {
  return annotated(z.pipe(type, z.transform(convert)) as Type<B>, z.globalRegistry.get(type) ?? {});
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A value with two forms. The input picks the form, so that an error is reported against that one alone. */
export function either<A, B>(
  isFirst: (value: unknown) => boolean,
  first: Type<A>,
  second: Type<B>,
): Type<A | B> {
  const only = (wanted: boolean) =>
    z.transform((input: unknown, { issues }) => {
      if (isFirst(input) !== wanted) issues.push({ code: "custom", message: OTHER_FORM, input });
      return input;
    });
  return z.union([z.pipe(only(true), first), z.pipe(only(false), second)]);
}

export function suggestion(word: string, known: readonly string[]): string {
  return didYouMean(nearest(word, known));
}

/** Puts a check of each key's name before an object or a record. An empty map may be written with no value. */
export function mapLike<T>(
  type: Type<T>,
  notAMap: (input: unknown) => string,
  checkName: (name: string, given: object) => Omit<Issue, "at"> | undefined,
): Type<T> {
  const names = z.transform((input: unknown, { issues }) => {
    if (input !== null && !isMap(input)) issues.push({ code: "custom", message: notAMap(input), input });
    const given = isMap(input) ? input : {};
    for (const name of Object.keys(given)) {
      const issue = checkName(name, given);
      // An issue with this code does not stop the pipe, so the values are checked too.
      if (issue)
        issues.push({ ...issue, code: "unrecognized_keys", keys: [name], path: [name], input: given });
    }
    return given as unknown;
  });
  return z.pipe(names, type);
}

/** A map whose keys the user chooses. */
export function mapOf<T>(pattern: RegExp, rule: string, value: Type<T>): Type<Record<string, T>> {
  const type = mapLike(
    z.record(z.string(), value),
    (input) => `must be a map of names, as in {NAME: …}${Array.isArray(input) ? ", and not a list" : ""}`,
    (name) => (pattern.test(name) && name !== "__proto__" ? undefined : { message: rule }),
  );
  return annotated(type, { propertyNames: { pattern: pattern.source } });
}

export function named<T>(value: Type<T>): Type<Record<string, T>> {
  return mapOf(NAME, "is not a valid name: use a letter, then up to 63 letters, digits, _ or -", value);
}

/** A list, or one item alone. An empty one may be written with no value. */
export function listOf<T>(item: Type<T>): Type<readonly T[]> {
  const written = z.nullable(either(Array.isArray, z.array(item), item));
  return converted(written, (given) => [given ?? []].flat() as T[]);
}

function textOf(value: unknown): string | undefined {
  const text = typeof value === "number" || typeof value === "boolean" ? String(value) : value;
  return typeof text === "string" && !text.includes("\0") ? text : undefined;
}

function numberOf(value: unknown): number {
  return typeof value === "number" || (typeof value === "string" && /^[+-]?[\d.]+$/.test(value))
    ? Number(value)
    : Number.NaN;
}

/** Ignores letter case, and takes "-" for "_". */
export function keyword(value: unknown): string | undefined {
  return textOf(value)?.trim().toLowerCase().replaceAll("-", "_");
}

export function oneOf<const Words extends readonly string[]>(...words: Words): Type<Words[number]> {
  return scalar(`one of ${words.join(", ")}`, (value) => words.find((word) => word === keyword(value)), {
    enum: words,
  });
}

export function integer(min: number, max: number): Type<number> {
  return scalar(
    `a whole number from ${min} to ${max}`,
    (value) => {
      const number = numberOf(value);
      return Number.isInteger(number) && number >= min && number <= max ? number : undefined;
    },
    { type: "integer", minimum: min, maximum: max, isFilled: true },
  );
}

export function decimal(min: number, max: number): Type<number> {
  return scalar(
    `a number from ${min} to ${max}`,
    (value) => (numberOf(value) >= min && numberOf(value) <= max ? numberOf(value) : undefined),
    { type: "number", minimum: min, maximum: max, isFilled: true },
  );
}

/** The default limit is what one timer can hold. */
export function duration(minMs = 0, maxMs = MAX_TIMER_MS): Type<number> {
  const days = Math.floor(maxMs / 86_400_000);
  const range = `from ${minMs === 0 ? "0" : formatDuration(minMs)} to ${days > 0 ? `${days}d` : formatDuration(maxMs)}`;
  return scalar(
    `a duration ${range}: a number of seconds, or 500ms, 30s, 5m, 1h`,
    (value) => {
      const ms = parseDuration(value);
      return ms !== undefined && ms >= minMs && ms <= maxMs ? ms : undefined;
    },
    { scalar: "duration", isFilled: true },
  );
}

export const size = scalar(
  "a size of at least 1 byte: a number of bytes, or 64KB, 10MB, 1G",
  (value) => parseSize(value) || undefined,
  { scalar: "size", isFilled: true },
);

export const FLAG_WORDS = { yes: ["true", "yes", "on"], no: ["false", "no", "off"] };

export const flag = scalar(
  "true or false",
  (value) => {
    const word = keyword(value) ?? "";
    if (FLAG_WORDS.yes.includes(word)) return true;
    return FLAG_WORDS.no.includes(word) ? false : undefined;
  },
  { scalar: "flag", isFilled: true },
);

export const text = scalar("text", (value) => (textOf(value)?.trim() ? textOf(value) : undefined));

function wellFormed(value: Type<string>): Type<string> {
  return refined(value, isWellFormed, MALFORMED_TEMPLATE);
}

/** Text that may hold ${VAR}. */
export const template = wellFormed(text);

/** As `template`, but it may be empty. */
export const word = wellFormed(scalar('text (write "" for none)', textOf));

/** `watch: true` and `cwd: ~/app` would name a file called true and a folder called ~. */
function pathWith(home: string): Type<string> {
  return refined(
    scalar("a path", (value) =>
      typeof value !== "boolean" && textOf(value)?.trim() ? textOf(value) : undefined,
    ),
    (given) => !/^~([/\\]|$)/.test(given),
    `begins with ~, which only a shell expands; write ${home}`,
  );
}

export const path = pathWith("the folder in full");

/** A path that may hold ${VAR}. */
export const pathTemplate = wellFormed(pathWith("${HOME}"));

export const command: Type<string | readonly string[]> = either(
  Array.isArray,
  refined(z.array(word), (words) => Boolean(words[0]), "must begin with the program to run"),
  scalar("a shell string or a list of words", (value) => (textOf(value)?.trim() ? textOf(value) : undefined)),
);

export const signal = scalar(SIGNAL_HINT, (value) => signalName(textOf(value) ?? ""));

export const pattern = scalar("a valid regular expression", (value) => {
  const source = textOf(value);
  return attempt(() => (source && RegExp(source) ? source : undefined));
});

/** A port, or host:port. */
export function parseAddress(value: string): { host: string | null; port: number } | undefined {
  const { host = null, port } = splitAddress(value) ?? {};
  return port ? { host, port } : undefined;
}

export function isHttpUrl(value: string): boolean {
  return /^https?:\/\//i.test(value) && URL.canParse(value);
}

/** An address or a URL. One that holds a ${VAR} is checked when it is filled in. */
export function target(wanted: string, isValid: (value: string) => unknown): Type<string> {
  return scalar(wanted, (value) => {
    const given = typeof value === "string" || typeof value === "number" ? String(value) : "";
    return isWellFormed(given) && (given.includes("${") || isValid(given)) ? given : undefined;
  });
}
