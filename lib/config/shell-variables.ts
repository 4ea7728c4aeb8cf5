// Finds the variables that a config takes from whoever starts it. It reads the file's own shape, so
// that it covers every key that is filled in.

import { attempt } from "../errors.ts";
import type { Lookup } from "./env-file.ts";
import { type Environment, readEnvFile } from "./environment.ts";
import { isMap } from "./values.ts";

const FILLED_IN = /\$\$\{|\$\{([A-Za-z_]\w*)/g;
const IN_SHELL = /\\.|\$\$|\$\{?([A-Za-z_]\w*)/g;
/** The maps whose keys are names that the user chose. */
const NAMED = ["children", "worker_pools", "jobs"];
const COMMANDS = ["command", "exec"];

/** The names, sorted, that the config refers to, that `shell` has, and that the config does not set first. */
export function variablesFromShell(written: unknown, folder: string, shell: Environment): string[] {
  const taken = new Set<string>();

  const scan = (text: unknown, pattern: RegExp, own: ReadonlySet<string>): void => {
    for (const [, name] of String(text).matchAll(pattern))
      if (name !== undefined && !own.has(name) && Object.hasOwn(shell, name)) taken.add(name);
  };
  const namesIn = (file: unknown, own: ReadonlySet<string>): string[] => {
    const lookUp: Lookup = (name, inFile) => {
      if (inFile === undefined && !own.has(name) && Object.hasOwn(shell, name)) taken.add(name);
      return inFile;
    };
    // A set-up step may write the file later.
    return Object.keys(attempt(() => readEnvFile(folder, String(file), shell, lookUp)) ?? {});
  };
  const visit = (value: unknown, outer: ReadonlySet<string>): void => {
    if (typeof value === "string") scan(value, FILLED_IN, outer);
    if (Array.isArray(value)) for (const item of value) visit(item, outer);
    if (!isMap(value)) return;
    const { env, env_file: files, port, listen, ...rest } = value;
    const own = new Set((port ?? listen) === undefined ? outer : [...outer, "PORT"]);
    for (const file of [files ?? []].flat()) {
      scan(file, FILLED_IN, own);
      for (const name of namesIn(file, own)) own.add(name);
    }
    for (const [name, text] of Object.entries(isMap(env) ? env : {})) {
      scan(text, FILLED_IN, own);
      own.add(name);
    }
    // The PORT that these two set cannot be what they are filled in from.
    visit([port, listen], new Set([...own].filter((name) => name !== "PORT" || outer.has(name))));
    for (const [key, inner] of Object.entries(rest)) {
      if (COMMANDS.includes(key) && typeof inner === "string") scan(inner, IN_SHELL, own);
      else visit(NAMED.includes(key) && isMap(inner) ? Object.values(inner) : inner, own);
    }
  };

  visit(written, new Set());
  return [...taken].sort();
}
