// Takes a state folder's files to where its path now leads, as when a release's link has been pointed elsewhere.
import {
  appendFileSync,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { join } from "node:path";
import { recordLoss } from "../storage/losses.ts";
import { isOwnFile } from "./state-folder.ts";

/** What is at `to` already was written in the moment since the path changed, and so is the newer. */
function merge(from: string, to: string): void {
  const there = lstatSync(to, { throwIfNoEntry: false });
  if (there?.isDirectory() && lstatSync(from).isDirectory()) {
    for (const name of readdirSync(from)) merge(join(from, name), join(to, name));
    rmdirSync(from);
  } else if (there?.isFIFO()) {
    rmSync(from);
  } else {
    if (there?.isFile() && to.endsWith(".log")) appendFileSync(from, readFileSync(to));
    renameSync(from, to);
  }
}

/**
 * `to` must exist. Returns false, having moved nothing, if it is on another file system. A link is left at `from`, so
 * that a shell which is still in the old folder finds the instance.
 */
export function moveState(from: string, to: string): boolean {
  if (statSync(from).dev !== statSync(to).dev) return false;
  for (const name of readdirSync(to).filter((each) => each.endsWith(".db") && isOwnFile(each)))
    recordLoss(join(to, name), `was there when the state was moved in from ${from}, and was set aside`, [
      "",
      "-wal",
    ]);
  // The services wait for the lock file, so it is moved last.
  const names = readdirSync(from).filter((name) => isOwnFile(name) && name !== "lock");
  for (const name of [...names, "lock"])
    if (existsSync(join(from, name))) merge(join(from, name), join(to, name));
  if (readdirSync(from).some((name) => name !== ".gitignore") || process.platform === "win32") return true;
  rmSync(from, { recursive: true });
  symlinkSync(realpathSync(to), from);
  return true;
}
