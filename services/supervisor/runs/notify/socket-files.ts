// Where the runs' notify sockets are, and who can reach them.
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  chownSync,
  closeSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { attempt, codeOf } from "../../../../lib/errors.ts";
import { MAX_SOCKET_PATH_BYTES, type StateFolder } from "../../../../lib/instance/state-folder.ts";
import type { Datagrams, User } from "../../../../lib/os/os.ts";

/** systemd-tmpfiles leaves a file with this bit in /tmp, however old it is. */
const STICKY = 0o1000;

/**
 * The first has a short path that a program still reaches after it has become another user, and stays put when the
 * state folder is moved. The second is for a machine whose /tmp cannot be written.
 */
function foldersOf(state: StateFolder): string[] {
  return [`/tmp/heartwood-${state.id}.notify`, join(state.path, "notify")];
}

/** Another user could have made one of that name. */
function isOurs(folder: string): boolean {
  const stats = attempt(() => lstatSync(folder, { throwIfNoEntry: false }));
  return stats?.isDirectory() === true && stats.uid === process.geteuid?.();
}

/** Others may pass through it, but cannot list it. */
function ensureFolder(folder: string): void {
  try {
    mkdirSync(folder, { mode: 0o700 });
    if (process.geteuid?.() === 0) chmodSync(folder, 0o711);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
  if (!isOurs(folder)) throw new Error(`${folder} is someone else's`);
}

/** A path for a new run's socket, in a folder that exists. Only the run is told the random part. */
export function newSocketPath(state: StateFolder, run: number): string {
  const name = `${run}-${randomBytes(12).toString("hex")}`;
  const paths = foldersOf(state).map((folder) => join(folder, name));
  const path = paths.find(
    (each) =>
      Buffer.byteLength(each) <= MAX_SOCKET_PATH_BYTES && attempt(() => ensureFolder(dirname(each)) ?? true),
  );
  if (path) return path;
  throw new Error("/tmp has no place for it, and the state folder has none or its path is too long");
}

/**
 * Makes the socket, for the run's user alone. A program that starts as root may become any user before it sends, so
 * where the sender is known its socket is open to all, and the reader must check who has sent each message.
 */
export function bindSocket(datagrams: Datagrams, path: string, user: User | undefined): number {
  // The system lists the path that a socket was bound to for all to see, so it gets its real one afterwards.
  const draft = join(dirname(path), "new");
  ensureFolder(dirname(path));
  rmSync(draft, { force: true });
  const fd = datagrams.bind(draft);
  try {
    const isRoot = process.geteuid?.() === 0;
    if (user && isRoot) chownSync(draft, user.uid, user.gid);
    const isOpen = isRoot && !user?.uid && datagrams.knowsSenders;
    const mode = isOpen ? 0o666 : 0o600;
    chmodSync(draft, process.platform === "linux" ? STICKY | mode : mode);
    renameSync(draft, path);
    return fd;
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

export function isSocketThere(path: string): boolean {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false })?.isSocket()) ?? false;
}

/** The folder goes with its last socket. */
export function removeSocket(path: string): void {
  if (!isOurs(dirname(path))) return;
  attempt(() => rmSync(path, { force: true }));
  attempt(() => rmdirSync(dirname(path)));
}

export function removeSocketsExcept(state: StateFolder, kept: ReadonlySet<string>): void {
  for (const folder of foldersOf(state).filter(isOurs))
    for (const path of readdirSync(folder).map((name) => join(folder, name)))
      if (!kept.has(path)) removeSocket(path);
}
