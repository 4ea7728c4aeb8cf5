// A config's paths start from its folder. That of the user's own instance is not one that they think of.
import { isAbsolute, join, posix, sep } from "node:path";
import type { JsonObject, JsonValue } from "@bufbuild/protobuf";
import { isSocketPath } from "../../lib/config/paths.ts";
import { literal } from "../../lib/config/variables.ts";

/** What begins with ~ or ! is left to be refused with advice, and what begins with a variable may be absolute. */
function withEachRelative(value: JsonValue, change: (path: string) => string): JsonValue {
  if (Array.isArray(value)) return value.map((item) => withEachRelative(item, change));
  const isRelative = typeof value === "string" && !/^([~!]|\$\{|\s*$)/.test(value) && !isAbsolute(value);
  return isRelative ? change(value) : value;
}

/** The child's definition, with its relative paths made to start from `folder`. */
export function withPathsFrom(folder: string, definition: JsonObject): JsonObject {
  const inFull = (path: string): string => join(literal(folder), path);
  const asGlob = folder.replaceAll(sep, "/").replace(/[*?!+@()[\]{}]/g, "\\$&");
  const changes: Readonly<Record<string, (path: string) => string>> = {
    cwd: inFull,
    env_file: inFull,
    listen: (address) => (isSocketPath(address) ? inFull(address) : address),
    pid_file: inFull,
    watch: inFull,
    // A pattern with no slash inside it matches a name at any depth.
    watch_ignore: (glob) => (/\/./.test(glob) ? posix.join(asGlob, glob) : glob),
  };
  const result = { ...definition };
  for (const [key, change] of Object.entries(changes))
    if (result[key] !== undefined) result[key] = withEachRelative(result[key], change);
  const { logs } = result;
  if (logs && typeof logs === "object" && !Array.isArray(logs) && logs.file)
    result.logs = { ...logs, file: withEachRelative(logs.file, inFull) };
  return result;
}
