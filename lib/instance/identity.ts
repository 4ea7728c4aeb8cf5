// Which id a state folder's processes carry. A folder that moves keeps its id, and a copy never shares it.

import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../errors.ts";
import { hashOf, type Identity, StateFolder } from "./state-folder.ts";

/** Empty if there is no such file. */
export function inodeOf(path: string): string {
  const stats = attempt(() => statSync(path, { bigint: true }));
  return stats ? `${stats.dev}:${stats.ino}` : "";
}

/** Names this process's view of the file system. In another, as in a container, the same path is another folder. */
export function mountNamespace(): string {
  return existsSync("/proc/self/ns/mnt") ? readlinkSync("/proc/self/ns/mnt") : "";
}

export function identityOf(folder: StateFolder, id: string): Identity {
  return {
    id,
    realPath: realpathSync.native(folder.path),
    inode: inodeOf(folder.path),
    mounts: mountNamespace(),
  };
}

/** It is the same for a folder that is deleted and made again, so that its processes are still found. */
function derivedId({ realPath, inode }: Identity): string {
  const mounts = existsSync("/proc/self/mountinfo") ? readFileSync("/proc/self/mountinfo", "utf8") : "";
  const isMounted = mounts.includes(` ${realPath.replaceAll(" ", "\\040")} `);
  return hashOf(`${realPath} ${isMounted ? inode : inodeOf(dirname(realPath))}`);
}

/** Whether a process with this id writes to a pipe that has been deleted, as the old folder's are after a move by copying. */
function hasLostItsPipes(id: string): boolean {
  const isOrphan = (pid: string): boolean =>
    readFileSync(`/proc/${pid}/environ`, "latin1").includes(`HEARTWOOD_MARK=${id}.`) &&
    readlinkSync(`/proc/${pid}/fd/1`).endsWith(" (deleted)");
  return readdirSync("/proc").some((name) => /^\d+$/.test(name) && attempt(() => isOrphan(name)));
}

function hasMovedHere(stored: Identity, here: Identity): boolean {
  if (stored.inode === here.inode) return true;
  if (stored.mounts !== here.mounts) return false;
  if (stored.realPath === here.realPath) return true;
  if (new StateFolder(stored.realPath).readIdentity()?.id === stored.id) return false;
  // This is a copy, and the original has been either deleted or moved.
  return process.platform !== "linux" || hasLostItsPipes(stored.id);
}

export interface KnownIds {
  /** The id of an instance of this folder or its config that was never shut down. */
  readonly unfinished?: string;
  /** The ids of other instances. */
  readonly taken: readonly string[];
}

/** Call it with the lock held, before any process is started. */
export function settleIdentity(folder: StateFolder, { unfinished, taken }: KnownIds): void {
  const here = identityOf(folder, "");
  const stored = folder.readIdentity();
  const isFromFirstRelease =
    !stored && existsSync(join(folder.path, "logs")) && !existsSync(join(folder.path, "stamps"));
  const kept = stored && hasMovedHere(stored, here) ? stored.id : unfinished;
  const fresh = isFromFirstRelease ? hashOf(here.realPath) : derivedId(here);
  folder.writeIdentity({ ...here, id: kept ?? (taken.includes(fresh) ? hashOf(randomUUID()) : fresh) });
}
