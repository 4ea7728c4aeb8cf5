// Finds an instance's state folder, also when that is not, or not yet, where the config says.
import { existsSync } from "node:fs";
import { sleep } from "../../lib/async/wait.ts";
import { type Entry, isOfConfig, readRegistry } from "../../lib/instance/registry.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";
import { isSeenLocked } from "../../lib/os/lock-signature.ts";
import { findConfigFile, findStateDir, type LocateOptions, namedStateDir } from "../locate.ts";

/** A supervisor puts its folder back within a second, and one that is being replaced takes a little longer. */
const RESTORE = { tries: 100, pauseMs: 50 } as const;

export interface Found {
  readonly folder: StateFolder;
  /** What the user's registry has of it. It is not looked up for a folder that is plainly in use. */
  readonly entry?: Entry;
}

export async function isLocked(folder: StateFolder): Promise<boolean> {
  return isSeenLocked(folder.lockFile) || (await loadOperatingSystem()).isLocked(folder.lockFile);
}

function hasItsFiles(folder: StateFolder): boolean {
  return folder.readInstance() !== undefined && folder.adminToken() !== undefined;
}

async function untilRestored(folder: StateFolder, isAlive: () => boolean): Promise<void> {
  for (let tried = 0; tried < RESTORE.tries && isAlive(); tried++) {
    if (hasItsFiles(folder) && (await isLocked(folder))) return;
    await sleep(RESTORE.pauseMs);
  }
}

export async function findInstance(options: LocateOptions): Promise<Found> {
  const folder = new StateFolder(await findStateDir(options));
  if (await isLocked(folder)) {
    await untilRestored(folder, () => existsSync(folder.lockFile));
    return { folder };
  }
  const configFile = namedStateDir(options) ? undefined : findConfigFile(options);
  const isHere = ({ stateDir }: Entry): boolean => stateDir === folder.path;
  const entries = readRegistry().filter(
    (each) => isHere(each) || (configFile && isOfConfig(each, configFile)),
  );
  const entry = entries.find(({ pid }) => pid !== 0) ?? entries.find(isHere) ?? entries[0];
  if (!entry?.pid) return { folder, entry };

  const { isRunning } = await loadOperatingSystem();
  const theirs = new StateFolder(entry.stateDir);
  if (existsSync(entry.configFile)) await untilRestored(theirs, () => isRunning(entry.pid));
  return { folder: theirs.readIdentity()?.id === entry.id ? theirs : folder, entry };
}
