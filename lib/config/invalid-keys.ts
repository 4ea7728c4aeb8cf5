// Lets the checks go on past a key that cannot be parsed. The key is dropped and remembered, and a later check that
// depends on it stays silent, so that one slip gives one error.
import { type ConfigInput, configSchema } from "./keys/top.ts";
import type { Diagnostic } from "./types.ts";
import { flatIssues } from "./values.ts";

type Keys = Diagnostic["at"];

/** Without a list's first index, since one item may be written with no list around it. */
function prefixesOf(at: Keys): string[] {
  let prefix = "";
  return at
    .filter((step) => step !== 0)
    .map((step) => {
      prefix += `\0${step}`;
      return prefix;
    });
}

export class InvalidKeys {
  readonly all: Keys[] = [];
  readonly #keys = new Set<string>();
  readonly #above = new Set<string>();

  add(at: Keys): void {
    const prefixes = prefixesOf(at);
    const own = prefixes.pop() ?? "";
    if (this.#keys.has(own)) return;
    this.all.push(at);
    this.#keys.add(own);
    for (const prefix of prefixes) this.#above.add(prefix);
  }

  /** Whether this key, or one that holds it, is invalid. */
  covers(at: Keys): boolean {
    return prefixesOf(at).some((prefix) => this.#keys.has(prefix));
  }

  /** As `covers`, or whether any key inside it is invalid. */
  touches(at: Keys): boolean {
    return this.covers(at) || this.#above.has(prefixesOf(at).at(-1) ?? "");
  }
}

export function valueAt(written: unknown, at: Keys): unknown {
  return at.reduce(
    (value, step) =>
      typeof value === "object" && value && Object.hasOwn(value, step) ? Reflect.get(value, step) : undefined,
    written,
  );
}

/** `top` is all of the config that is well formed, and is undefined only if that is no map. */
export function parseValidKeys(
  written: unknown,
  invalid: InvalidKeys,
): { top?: ConfigInput; problems: Diagnostic[] } {
  let parsed = configSchema.safeParse(written);
  if (parsed.success) return { top: parsed.data, problems: [] };
  const problems = flatIssues(parsed.error.issues).map(({ at, message, isUnfilled }) => ({
    at,
    message,
    ...(isUnfilled && { isUnfilled }),
  }));
  // A copy in which no two keys share a value, as they may after a YAML alias.
  const rest: unknown = JSON.parse(JSON.stringify(written ?? null));
  // More than one round is rare: a supervisor that has lost `children` is next read as a program.
  for (; !parsed.success; parsed = configSchema.safeParse(rest)) {
    for (const { at, candidates = [] } of flatIssues(parsed.error.issues)) {
      // A list goes as a whole, so that no item changes its index.
      const end = at.findLastIndex((step) => typeof step === "string");
      if (end < 0) return { problems };
      const [parent, key] = [at.slice(0, end), String(at[end])];
      Reflect.deleteProperty(Object(valueAt(rest, parent)), key);
      for (const name of [key, ...candidates]) invalid.add([...parent, name]);
    }
  }
  return { top: parsed.data, problems };
}
