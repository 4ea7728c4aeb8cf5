// Fills in the ${VAR} of numbers, durations, sizes and flags. Text is filled in for each run, but these shape the tree,
// so they are filled in once, when the config is read, and the result is stored.
import { messageOf } from "../errors.ts";
import { availableEnvironment, type Environment } from "./environment.ts";
import { valueAt } from "./invalid-keys.ts";
import { configSchema } from "./keys/top.ts";
import type { Diagnostic, EnvLayer } from "./types.ts";
import { flatIssues, isMap, MALFORMED_TEMPLATE } from "./values.ts";
import { fillIn, isWellFormed, valueIn } from "./variables.ts";

type Keys = Diagnostic["at"];
type Written = Record<string, unknown>;

/** A value as it was before it was filled in. */
export interface Template {
  readonly at: Keys;
  readonly text: string;
}

export interface Filled {
  readonly written: Written;
  readonly templates: readonly Template[];
  /** The values that cannot be filled in, which are left as they were. */
  readonly problems: readonly Diagnostic[];
}

/** A copy with each text at its keys. In it no two keys share a value, as they may after a YAML alias. */
export function withTexts(written: Written, texts: readonly Template[]): Written {
  if (texts.length === 0) return written;
  const copy: Written = JSON.parse(JSON.stringify(written));
  for (const { at, text } of texts)
    Reflect.set(Object(valueAt(copy, at.slice(0, -1))), at.at(-1) ?? "", text);
  return copy;
}

/** The `env_file` and `env` of the top level, or of one program, pool or job. They have not been checked yet. */
function layersOf(level: unknown): EnvLayer[] {
  if (!isMap(level)) return [];
  const files = [level.env_file].flat().filter((file) => typeof file === "string");
  const values = Object.entries(isMap(level.env) ? level.env : {}).map(([name, value]) => [
    name,
    String(value),
  ]);
  return [
    ...files.map((file) => ({ file })),
    ...(values.length > 0 ? [{ values: Object.fromEntries(values) }] : []),
  ];
}

/** The keys of the program, pool or job that holds this key. They are empty if none does. */
function holderOf(at: Keys): Keys {
  let end = at[0] === "worker_pools" || at[0] === "jobs" ? 2 : 0;
  while (at[end] === "children") end += 2;
  return at.slice(0, end);
}

export function fillValues(written: Written, folder: string, base: Environment): Filled {
  const unfilled = flatIssues(configSchema.safeParse(written).error?.issues ?? []).filter(
    ({ isUnfilled }) => isUnfilled,
  );
  if (unfilled.length === 0) return { written, templates: [], problems: [] };
  const top = availableEnvironment(folder, base, layersOf(written));
  const [templates, values, problems]: [Template[], Template[], Diagnostic[]] = [[], [], []];
  for (const { at } of unfilled) {
    const text = String(valueAt(written, at));
    const holder = holderOf(at);
    const layers = holder.length > 0 ? layersOf(valueAt(written, holder)) : [];
    if (!isWellFormed(text)) {
      problems.push({ at, message: MALFORMED_TEMPLATE });
      continue;
    }
    try {
      const env = layers.length > 0 ? availableEnvironment(folder, top, layers) : top;
      values.push({ at, text: fillIn(text, (name) => valueIn(env, name)?.trim()) });
      templates.push({ at, text });
    } catch (error) {
      problems.push({ at, message: `cannot be filled in: ${messageOf(error)}` });
    }
  }
  return { written: withTexts(written, values), templates, problems };
}

/** Joins the problems of filling in with those of the result. A message names variables, and never quotes a value. */
export function problemsOfFilled(filled: Filled, found: readonly Diagnostic[]): Diagnostic[] {
  const failed = new Set(filled.problems.map(({ at }) => at.join("\0")));
  const texts = new Map(filled.templates.map(({ at, text }) => [at.join("\0"), text]));
  const explained = (problem: Diagnostic): Diagnostic => {
    const text = texts.get(problem.at.join("\0"));
    return text ? { ...problem, message: `${problem.message} (it is filled in from ${text})` } : problem;
  };
  return [...filled.problems, ...found.filter(({ at }) => !failed.has(at.join("\0"))).map(explained)];
}
