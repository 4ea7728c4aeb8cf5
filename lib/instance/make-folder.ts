import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../errors.ts";

/**
 * Makes a folder for its owner alone, with any that are missing above it, and returns whether it was missing. Node.js's
 * own `recursive` never returns where a file system refuses with ENOENT, as /proc does.
 */
export function makeFolder(path: string): boolean {
  const parent = dirname(path);
  if (parent === path) return false;
  if (!existsSync(parent)) makeFolder(parent);
  try {
    mkdirSync(path, { mode: 0o700 });
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST" && statSync(path, { throwIfNoEntry: false })?.isDirectory()) return false;
    throw error;
  }
}
