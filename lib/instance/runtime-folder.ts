// Some file systems hold no FIFOs or sockets: WSL's Windows drives, FAT, and many shares. Those then go under /tmp.
import { lstatSync, mkdirSync, rmSync } from "node:fs";
import { codeOf } from "../errors.ts";

/** Not $TMPDIR, which may differ between one `up` and the next. */
function pathFor(id: string): string {
  return `/tmp/heartwood-${id}.run`;
}

/** The instance's folder for FIFOs and sockets, if it has one. Another user could have made one of that name. */
export function findRuntimeFolder(id: string): string | undefined {
  if (process.platform === "win32") return undefined;
  const stats = lstatSync(pathFor(id), { throwIfNoEntry: false });
  return stats?.isDirectory() && stats.uid === process.geteuid?.() ? pathFor(id) : undefined;
}

/** A child that runs as another user may enter it, to reach the socket. */
export function makeRuntimeFolder(id: string): void {
  try {
    mkdirSync(pathFor(id), { mode: 0o711 });
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
  if (!findRuntimeFolder(id))
    throw new Error(
      `the state folder's file system has no FIFOs, and ${pathFor(id)}, where they would go, is someone else's; remove that, or set state_dir to a folder on another file system`,
    );
}

export function removeRuntimeFolder(id: string): void {
  const path = findRuntimeFolder(id);
  if (path) rmSync(path, { recursive: true, force: true });
}
