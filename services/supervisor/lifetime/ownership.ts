import { fstatSync, statSync } from "node:fs";
import { codeOf } from "../../../lib/errors.ts";
import { LOCK_FD } from "../../../lib/instance/launcher-link.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";

/** Whether the lock that this supervisor holds is still the folder's. An error other than its absence says nothing. */
export function ownsFolder(folder: StateFolder): boolean {
  try {
    return statSync(folder.lockFile).ino === fstatSync(LOCK_FD).ino;
  } catch (error) {
    return codeOf(error) !== "ENOENT";
  }
}
