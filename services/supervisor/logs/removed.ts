// Bounds the logs that removed children leave in the state folder.
import { closeSync, lstatSync, openSync, readdirSync, readSync, rmdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../lib/errors.ts";
import { STAMP_LENGTH, timeOf } from "./files.ts";

const KEPT = { bytes: 256 * 1024 ** 2, files: 1000 };

/** The names of the files under the folder, joined with "/" as paths in the tree are. It follows no link. */
function filesUnder(folder: string, prefix = ""): string[] {
  const entries = attempt(() => readdirSync(join(folder, prefix), { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => {
    if (entry.isDirectory()) return filesUnder(folder, `${prefix}${entry.name}/`);
    return entry.isFile() ? [prefix + entry.name] : [];
  });
}

/** The folder may be a link to one that other programs log to as well. */
function isStamped(file: string): boolean {
  const fd = openSync(file, "r");
  try {
    const start = Buffer.alloc(STAMP_LENGTH);
    readSync(fd, start);
    return !Number.isNaN(timeOf(start.toString("latin1")));
  } finally {
    closeSync(fd);
  }
}

/** Removes the file, and the folders that this leaves empty. */
function remove(folder: string, name: string): void {
  rmSync(join(folder, name));
  for (let end = name.lastIndexOf("/"); end > 0; end = name.lastIndexOf("/", end - 1))
    rmdirSync(join(folder, name.slice(0, end)));
}

/**
 * Of the logs that are no longer anyone's, keeps the last written, and deletes the rest. `isInUse` gets the path that a
 * file is named after, and the name that the file had before it was rotated.
 */
export function pruneRemovedLogs(
  folder: string,
  isInUse: (path: string, file: string) => boolean,
  kept = KEPT,
): void {
  const left = filesUnder(folder).flatMap((name) => {
    const path = /^(.+?)(\+\d+)?\.log$/.exec(name)?.[1];
    if (path === undefined || isInUse(path, join(folder, `${path}.log`))) return [];
    const stats = attempt(() => lstatSync(join(folder, name)));
    return stats ? [{ name, size: stats.size, writtenMs: stats.mtimeMs }] : [];
  });
  let bytes = 0;
  for (const [index, { name, size }] of left.sort((a, b) => b.writtenMs - a.writtenMs).entries()) {
    bytes += size;
    if (index >= kept.files || bytes > kept.bytes)
      attempt(() => isStamped(join(folder, name)) && remove(folder, name));
  }
}
