// Finds, in an added child, the values that its user's shell filled in.
import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { Environment } from "../../../lib/config/environment.ts";
import { isMap } from "../../../lib/config/values.ts";
import { literal } from "../../../lib/config/variables.ts";
import { mayBeSecret } from "../../../lib/mask.ts";
import type { AddedChild } from "./settings.ts";

const VARIABLE = /^[A-Za-z_]\w*$/;
/** The keys whose text is a command for the shell, unless it is a list. */
const COMMANDS = ["command", "check", "before_start", "after_stop"];
/** The other keys that may hold a secret, and in which a ${VAR} is filled in. */
const TARGETS = ["http", "tcp", "grpc"];

function endsInSingleQuotes(script: string): boolean {
  return script.replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"|(['"]).*/gs, "$1").endsWith("'");
}

/** A reference to the variable, for the place in a shell string that follows `before`. */
function inShell(name: string, before: string): string {
  if (process.platform === "win32") return `%${name}%`;
  return endsInSingleQuotes(before) ? `'"\${${name}}"'` : `\${${name}}`;
}

/**
 * The user's shell has turned `--token $TOKEN` into the token before `add` sees it. This finds such values by the
 * environment that came with the child, puts their variables back, and adds the names to `used`.
 */
export function withVariables(
  definition: AddedChild["definition"],
  env: Environment,
  used: Set<string>,
): AddedChild["definition"] {
  const secrets = Object.entries(env)
    // A folder such as INIT_CWD is part of many a path that was typed in full.
    .filter(
      ([name, value]) =>
        VARIABLE.test(name) && mayBeSecret(name, value) && !(isAbsolute(value) && existsSync(value)),
    )
    .sort(([, a], [, b]) => b.length - a.length);
  const replaced = (text: string, isShell: boolean): string => {
    const names = new Map(
      secrets.toReversed().map(([name, value]) => [isShell ? value : literal(value), name]),
    );
    const found = [...names.keys()].filter((value) => text.includes(value)).reverse();
    if (found.length === 0) return text;
    const anyOf = RegExp(found.map((value) => value.replace(/[^\w\s]/g, "\\$&")).join("|"), "g");
    return text.replace(anyOf, (value, offset: number) => {
      const name = names.get(value) ?? "";
      used.add(name);
      return isShell ? inShell(name, text.slice(0, offset)) : `\${${name}}`;
    });
  };
  const variable = (name: string, value: unknown): unknown => {
    if (typeof value !== "string") return value;
    // As in -e PIN=$PIN, where even a short value is sure to be the shell's.
    if (!VARIABLE.test(name) || !Object.hasOwn(env, name) || literal(env[name] ?? "") !== value)
      return replaced(value, false);
    used.add(name);
    return `\${${name}}`;
  };
  const mapped = (map: object, change: (key: string, value: unknown) => unknown): Record<string, unknown> =>
    Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(key, value)]));
  const visit = (key: string, value: unknown): unknown => {
    if (isMap(value) && key === "children") return mapped(value, (_, child) => visit("", child));
    if (isMap(value)) return mapped(value, key === "env" ? variable : visit);
    if (Array.isArray(value) && COMMANDS.includes(key))
      return value.map((word) => (typeof word === "string" ? replaced(word, false) : word));
    const isFilled = typeof value === "string" && (COMMANDS.includes(key) || TARGETS.includes(key));
    return isFilled ? replaced(value, COMMANDS.includes(key)) : value;
  };
  return mapped(definition, visit);
}
