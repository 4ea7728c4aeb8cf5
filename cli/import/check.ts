// Validates a draft as a config, and drops the keys that fail, so that what is printed is valid.
import { preflight } from "../../lib/config/preflight.ts";
import { describeProblem, resolveConfig } from "../../lib/config/resolve.ts";
import type { Diagnostic } from "../../lib/config/types.ts";
import { isMap } from "../../lib/config/values.ts";
import { type Draft, type Entry, inExpansionOrder } from "./draft.ts";
import { asScript, asTemplate, reference, replaceReferences, type Variables } from "./references.ts";
import { sourceError } from "./source.ts";

const NAMED = ["children", "jobs", "env"];

/** A child's `user` sets these, where its source took them from whoever ran it. */
const SET_BY_USER = ["HOME", "USER", "LOGNAME"];

/** Writes each reference as ${NAME}, or as its value if NAME is in `fixed`, and drops the keys that hold nothing. */
function withReferences(
  value: unknown,
  variables: Variables,
  key = "",
  fixed: readonly string[] = [],
): unknown {
  if (typeof value === "string") {
    const text = replaceReferences(value, (name, fallback) =>
      fixed.includes(name) ? variables[name] || fallback || "" : reference(name, fallback),
    );
    return key === "command" ? asScript(text) : asTemplate(text);
  }
  if (Array.isArray(value))
    return value.length > 0 ? value.map((item) => withReferences(item, variables, "", fixed)) : undefined;
  if (!isMap(value)) return value;
  const isNamed = NAMED.includes(key);
  const within = !isNamed && value.user ? SET_BY_USER.filter((name) => !Object(value.env)[name]) : fixed;
  const entries = Object.entries(key === "env" ? inExpansionOrder(value as Record<string, string>) : value)
    .map(([name, inner]) => [name, withReferences(inner, variables, isNamed ? "" : name, within)])
    .filter(([, inner]) => inner !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** Removes the key at a problem's place, and a map that this empties. It never removes a top-level key. */
function remove(config: Entry, at: Diagnostic["at"]): Diagnostic["at"] | undefined {
  let holder = config;
  let depth = 0;
  for (let inner = holder[at[0] ?? ""]; isMap(inner) && Object.hasOwn(inner, at[depth + 1] ?? ""); ) {
    holder = inner;
    inner = holder[at[++depth] ?? ""];
  }
  if (depth === 0 || depth < at.filter((step) => typeof step === "string").length - 1) return undefined;
  delete holder[at[depth] ?? ""];
  if (Object.keys(holder).length === 0) remove(config, at.slice(0, depth));
  return at.slice(0, depth + 1);
}

/** The draft as a valid config. What the rules refuse is left out, and named in a note. */
export function toValidConfig(draft: Draft): Entry {
  const { env, envFiles, children, jobs } = draft;
  const config = (withReferences({ env_file: envFiles, env, children, jobs }, draft.variables) ??
    {}) as Entry;
  for (;;) {
    const resolved = resolveConfig(config, draft.folder);
    if ("config" in resolved) {
      for (const problem of preflight(resolved.config, draft.variables as Record<string, string>))
        draft.note(`before this config can run: ${describeProblem(problem)}`);
      return Object.fromEntries(
        Object.entries(config).filter(([, value]) => Object.keys(value as object).length > 0),
      );
    }
    const removed = resolved.problems.filter((problem) => {
      const at = remove(config, problem.at);
      const key = at?.join(".");
      if (key) draft.note(`${key} is left out, since ${describeProblem(problem).replace(`${key} `, "it ")}`);
      return at;
    });
    if (removed.length === 0)
      throw sourceError("it cannot be made a config", resolved.problems.map(describeProblem).join("\n"));
  }
}
