import { createHash } from "node:crypto";
import type { Encoded } from "../../../lib/tasks/data.ts";

const STRING_OR_NUMBER = /("[^"\\]*(?:\\.[^"\\]*)*")|-?\d[\d.eE+-]*/g;

/** The same text for JSON that differs only in spacing, escapes or the order of keys. It is for comparing alone. */
export function canonical(payload: Encoded): Encoded {
  if (typeof payload !== "string") return payload;
  const sortKeys = (_: string, value: unknown): unknown =>
    value && typeof value === "object" && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  try {
    // Numbers are parsed as marked strings, since two large ones can be the same double.
    const marked = payload.replace(STRING_OR_NUMBER, (token, string) =>
      string ? `"s${token.slice(1)}` : `"n${token}"`,
    );
    return JSON.stringify(JSON.parse(marked), sortKeys);
  } catch {
    // It is nested too deeply to walk, and so equals only itself.
    return payload;
  }
}

export function digestOf(parts: Iterable<Encoded>): string {
  const hash = createHash("sha256");
  // Each update costs more than hashing a short text, so texts are joined.
  let text = "";
  for (const part of parts) {
    if (typeof part === "string") text += `t${part.length}:${part}`;
    else {
      hash.update(`${text}b${part.length}:`).update(part);
      text = "";
    }
  }
  return hash.update(text).digest("base64url");
}

/** Two tasks may share a key only if this is the same for both. */
export function workDigest({ name, payload }: { readonly name: string; readonly payload: Encoded }): string {
  return digestOf([name, canonical(payload)]);
}
