// Finds where an ecosystem file's values come from process.env, so that they stay references. The file is
// executed as it is, then with a mark in each variable that it read, then with those variables unset.
import { isMap } from "../../../lib/config/values.ts";
import type { Draft } from "../draft.ts";
import {
  isUsableDefault,
  isVariableName,
  namesIn,
  reference,
  replaceReferences,
  type Variables,
} from "../references.ts";
import { scalarText } from "../settings.ts";
import { type Source, sourceError } from "../source.ts";
import { type Execution, execute } from "./execute.ts";

/** A mark is a number, so that it comes through parseInt as well as through a template string. */
const MARK = /73916(\d{5})48207/g;
/** Files take it for granted that these are set. */
const ALWAYS_SET = ["HOME", "PATH", "PWD", "USER", "USERPROFILE"];
/** A shorter value could be part of another by chance. */
const MIN_TELLING_CHARACTERS = 8;
const SECRET_NAME = /KEY|SECRET|TOKEN|PASS|AUTH|CREDENTIAL|DSN|UR[IL]/i;

/** One value, as each of the three executions gave it. */
interface Outcomes {
  readonly real: unknown;
  readonly marked: unknown;
  readonly unset: unknown;
}

interface Tracing {
  readonly draft: Draft;
  /** The variables that were marked, in the order of their marks. */
  readonly names: readonly string[];
  /** Those that are looked for everywhere, since a package may have fetched them unmarked. */
  readonly secrets: readonly string[];
}

/** What stands in `text` between the literal parts of a marked value. */
function between(literals: readonly string[], text: string | undefined): string[] | undefined {
  const pattern = literals.map((literal) => literal.replace(/\W/g, "\\$&")).join("(.*?)");
  return text === undefined ? undefined : new RegExp(`^${pattern}$`, "s").exec(text)?.slice(1);
}

/** The marked value with references for its marks, if filling those in gives the real one. */
function byMarks(
  { real, marked, unset }: Outcomes,
  names: readonly string[],
  env: Variables,
): string | undefined {
  const parts = scalarText(marked)?.split(MARK) ?? [];
  if (parts.length < 2) return undefined;
  const literals = parts.filter((_, index) => index % 2 === 0);
  const [withNone, withReal] = [unset, real].map((value) => between(literals, scalarText(value)));
  const text = parts
    .map((part, index) => {
      if (index % 2 === 0) return part;
      const name = names[Number(part)] ?? "";
      const seen = (env[name] ? withNone : withReal)?.[(index - 1) / 2];
      // In `A || B`, what stands in for A is no default, but B's value.
      const isConstant = (text: string): boolean =>
        withNone ? text === withNone[(index - 1) / 2] : byValues(text, names, env, "") === text;
      const isDefault =
        seen !== undefined && seen !== "undefined" && isUsableDefault(seen) && isConstant(seen);
      if (isDefault && !ALWAYS_SET.includes(name)) return reference(name, seen);
      return reference(name, env[name] === undefined ? "" : undefined);
    })
    .join("");
  const now = replaceReferences(text, (name, fallback) => env[name] || fallback || "");
  const bare = (value: string): string => value.replaceAll("undefined", "");
  return bare(now) === bare(scalarText(real) ?? "") ? text : undefined;
}

/** The real value with a reference wherever it holds a variable's value. */
function byValues(real: string, names: readonly string[], env: Variables, at: string): string {
  const equal = names.filter((name) => env[name] === real);
  const whole = equal.find((name) => at.endsWith(`.${name}`)) ?? equal[0];
  if (whole) return reference(whole);
  return names
    .filter((name) => (env[name]?.length ?? 0) >= MIN_TELLING_CHARACTERS && !ALWAYS_SET.includes(name))
    .sort((a, b) => (env[b]?.length ?? 0) - (env[a]?.length ?? 0))
    .reduce((text, name) => text.replaceAll(env[name] ?? "", reference(name)), real);
}

/** A value that is missing for want of a variable. The child inherits one of its own name anyway. */
function traceMissing(text: string | undefined, draft: Draft, at: string): string | undefined {
  const [name] = namesIn(text ?? "");
  if (name === undefined) return undefined;
  const key = /\.env(?:_[^.]+)?\.([^.]+)$/.exec(at)?.[1];
  const outcome =
    key === name
      ? "the child gets it whenever Heartwood has it"
      : key
        ? "it is empty until then"
        : "it is left out";
  draft.note(`comes from ${name}, which is not set here: ${outcome}`, at.slice(1));
  return key && key !== name ? text : undefined;
}

function traced(outcomes: Outcomes, tracing: Tracing, at: string): unknown {
  const { real, marked, unset } = outcomes;
  const { draft, names, secrets } = tracing;
  const inner = (key: string | number): unknown => {
    const of = (value: unknown): unknown =>
      typeof value === "object" && value ? Reflect.get(value, key) : undefined;
    const place = typeof key === "number" ? `${at}[${key}]` : `${at}.${key}`;
    return traced({ real: of(real), marked: of(marked), unset: of(unset) }, tracing, place);
  };
  if (Array.isArray(real)) return real.map((_, index) => inner(index));
  if (isMap(real)) {
    const keys = Object.keys({ ...real, ...(isMap(marked) && marked) });
    return Object.fromEntries(keys.map((key) => [key, inner(key)]));
  }
  const text = byMarks(outcomes, names, draft.variables);
  if (real === undefined) return traceMissing(text, draft, at);
  if (text !== undefined) return text;
  const varies = [marked, unset].some((other) => other !== undefined && other !== real);
  const suspects = varies || marked === undefined ? [...names, ...secrets] : secrets;
  const replaced =
    typeof real === "string" && real !== "" ? byValues(real, suspects, draft.variables, at) : real;
  if (varies && replaced === real)
    draft.note(
      "is computed from the environment, and is written as it comes out now; see that it is no secret",
      at.slice(1),
    );
  return replaced;
}

/** Each `A || B`. B is read only in the execution in which A is unset. */
function fallbacksIn(whenSet: readonly string[], whenUnset: readonly string[]): string[][] {
  const chains: string[][] = [];
  let next = 0;
  for (const name of whenUnset) {
    const found = whenSet.indexOf(name, next);
    // What comes between was read only because a variable was set.
    const isNext = found === next || (found > next && !whenUnset.includes(whenSet[next] ?? ""));
    if (isNext) chains.push([name]);
    else chains.at(-1)?.push(name);
    if (isNext) next = found + 1;
  }
  return chains.filter((chain) => new Set(chain).size > 1);
}

/** What the file exports. `passesAll` is whether it may have copied all of process.env. */
export function loadScript(source: Source, draft: Draft): { exported: unknown; passesAll: boolean } {
  const env = { ...draft.variables };
  const real = execute(source, env);
  if ("failure" in real) throw sourceError(source.file, `it was executed, and failed: ${real.failure}`);
  draft.note(`${source.file} was executed, as PM2 executes it`);

  const fromFiles = Object.assign({}, ...real.envFiles.map((file) => draft.shareEnvFile(file)));
  for (const [name, value] of Object.entries(real.written)) {
    if (Object.hasOwn(fromFiles, name)) continue;
    draft.variables[name] = draft.env[name] = value;
    draft.note("is set by the file in process.env, so its value is in the top-level env", name);
  }
  const names = [...new Set(real.read)].filter(isVariableName);
  const secrets = [...names, ...Object.keys(fromFiles).filter(isVariableName)].filter(
    (name) => SECRET_NAME.test(name) && (draft.variables[name]?.length ?? 0) >= MIN_TELLING_CHARACTERS,
  );
  const executedWith = (disguises: [string, string | null][]): Execution | undefined => {
    const result = disguises.length === 0 ? real : execute(source, env, Object.fromEntries(disguises));
    return "failure" in result ? undefined : result;
  };
  const marked = executedWith(
    names.map((name, index) => [name, `73916${String(index).padStart(5, "0")}48207`]),
  );
  const unset = executedWith(names.filter((name) => !ALWAYS_SET.includes(name)).map((name) => [name, null]));
  if (names.length > 0) {
    const which = real.listed ? "process.env" : names.join(", ");
    draft.note(
      `it reads ${which}, so it was executed twice more to see where. What it decides by them is decided as of now`,
    );
  }
  for (const chain of marked ? fallbacksIn(marked.read, (unset ?? real).read) : [])
    draft.note(
      "the file falls back from one to the next, but a value can name only one; see that it is the right one",
      chain.join(" || "),
    );
  const outcomes = { real: real.exported, marked: marked?.exported, unset: unset?.exported };
  const exported = traced(outcomes, { draft, names, secrets }, "");
  return { exported, passesAll: real.listed };
}
