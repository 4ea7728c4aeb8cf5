import { closeSync, existsSync } from "node:fs";
import { settleIdentity } from "../../lib/instance/identity.ts";
import { moveState } from "../../lib/instance/move-state.ts";
import { readRegistry } from "../../lib/instance/registry.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";
import { recordLoss } from "../../lib/storage/losses.ts";
import { CommandError } from "../exit.ts";
import { type Found, isLocked } from "./find.ts";
import { takeLock } from "./lock.ts";

export interface Claimed {
  readonly folder: StateFolder;
  readonly lockFd: number;
  /** The ends of a new descriptor queue, where the system has such queues. */
  readonly queueFds: readonly number[];
}

/** The folder that this path led to the last time, if it still holds the state and the path now leads elsewhere. */
function formerFolder({ folder, entry }: Found): StateFolder | undefined {
  const former = entry?.stateDir === folder.path ? new StateFolder(entry.realStateDir) : undefined;
  return former?.hasBeenUsed && !folder.hasBeenUsed ? former : undefined;
}

/** Makes the folder ready for a launcher. Undefined if an instance holds it. */
export async function claim(found: Found, secret?: string): Promise<Claimed | undefined> {
  const { entry } = found;
  const former = formerFolder(found);
  if (former && (await isLocked(former))) return undefined;
  const os = await loadOperatingSystem();
  const folder = StateFolder.create(found.folder.path, os);
  if (former && !moveState(former.path, folder.path)) {
    throw new CommandError(
      `the state of this instance is in ${former.path}, and ${folder.path} now leads to another file system; move that folder there, or delete it`,
    );
  }
  const lockFd = await takeLock(folder);
  if (lockFd === undefined) return undefined;
  try {
    const unfinished = entry?.pid ? entry.id : undefined;
    if (unfinished && !folder.hasBeenUsed && !existsSync(folder.database("supervisor")))
      recordLoss(
        folder.database("supervisor"),
        "was removed with its whole folder after Heartwood had been killed. The tasks, incidents and added children that it held are lost",
      );
    const taken = readRegistry().flatMap(({ id, pid, stateDir }) =>
      pid && stateDir !== folder.path ? id : [],
    );
    settleIdentity(folder, { unfinished, taken });
    folder.ensureSecret(secret);
    return { folder, lockFd, queueFds: os.descriptorQueue?.().ends ?? [] };
  } catch (error) {
    closeSync(lockFd);
    throw error;
  }
}
