// Where a source takes a value from the environment, its text holds a reference: a placeholder that survives
// splitting and quoting. Only at the end is it written as ${NAME}, so that a literal "${" is never taken for one.
import { isAbsolute, resolve } from "node:path";
import { literal } from "../../lib/config/variables.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

/** Between two of Unicode's noncharacters, with the default in hexadecimal. */
const REFERENCE = /\ufdd0(\w+)(?::([0-9a-f]*))?\ufdd1/g;

export function reference(name: string, fallback?: string): string {
  return `\ufdd0${name}${fallback === undefined ? "" : `:${Buffer.from(fallback).toString("hex")}`}\ufdd1`;
}

export function isVariableName(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name);
}

/** Whether ${NAME:-default} can hold it. */
export function isUsableDefault(text: string): boolean {
  return !/\}|\$\{/.test(text);
}

export function replaceReferences(text: string, by: (name: string, fallback?: string) => string): string {
  return text.replace(REFERENCE, (_, name: string, hex?: string) =>
    by(name, hex === undefined ? undefined : Buffer.from(hex, "hex").toString()),
  );
}

export function namesIn(text: string): string[] {
  return [...text.matchAll(REFERENCE)].map(([, name = ""]) => name);
}

/** With the values that the variables have now. */
export function withValues(text: string, variables: Variables): string {
  return replaceReferences(text, (name, fallback) => variables[name] || fallback || "");
}

/** For a key that Heartwood fills in. */
export function asTemplate(text: string): string {
  return replaceReferences(
    literal(text),
    (name, fallback) => `\${${name}${fallback === undefined ? "" : `:-${fallback}`}}`,
  );
}

/** For a shell string. */
export function asScript(text: string): string {
  return replaceReferences(text, (name, fallback) => {
    if (process.platform === "win32") return `%${name}%`;
    return `\${${name}${fallback ? `:-${fallback.replace(/["$`\\]/g, "\\$&")}` : ""}}`;
  });
}

/** An absolute path. A variable at its start is taken to hold one, unless it now holds a relative path. */
export function pathFrom(folder: string, path: string, variables: Variables): string {
  const [first] = path.matchAll(REFERENCE);
  const value = variables[first?.[1] ?? ""];
  if (first?.index !== 0 || (value && !isAbsolute(value))) {
    if (isAbsolute(path) || folder.search(REFERENCE) !== 0) return resolve(folder, path);
    return `${folder}/${path}`;
  }
  const head = replaceReferences(first[0], (name, fallback) =>
    reference(
      name,
      fallback && !isAbsolute(fallback) ? resolve(withValues(folder, variables), fallback) : fallback,
    ),
  );
  return head + path.slice(first[0].length);
}
