import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { versionOfNode } from "./posix/node-version.ts";

const OLDEST = [20, 12] as const;

function isNewEnough(node: string): boolean {
  const [major = 0, minor = 0] = versionOfNode(node);
  return major > OLDEST[0] || (major === OLDEST[0] && minor >= OLDEST[1]);
}

/**
 * Returns `node` if that file still exists. An upgrade of Node.js may have removed it, and then this returns one from
 * the PATH or, on Linux, the deleted file that this process runs from.
 */
export function usableNodePath(node: string): string {
  if (existsSync(node)) return node;
  const name = process.platform === "win32" ? "node.exe" : "node";
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const found = folders
    .map((folder) => join(folder, name))
    .find((file) => existsSync(file) && isNewEnough(file));
  return found ?? (process.platform === "linux" ? "/proc/self/exe" : node);
}
