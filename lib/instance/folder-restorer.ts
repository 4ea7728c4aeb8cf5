// Keeps a running instance's state folder in place, from what the launcher or the supervisor has in memory.
import { closeSync, existsSync, fstatSync, lstatSync, readlinkSync, realpathSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { OperatingSystem } from "../os/os.ts";
import { identityOf, inodeOf } from "./identity.ts";
import { moveState } from "./move-state.ts";
import { StateFolder } from "./state-folder.ts";

/**
 * `abandoned`: the config is gone too, so the project was deleted or moved. `taken`: another process holds the folder's
 * lock.
 */
export type Claim = "held" | "regained" | "abandoned" | "taken";

export class FolderRestorer {
  /** It changes when the lock file has had to be made again. */
  lockFd: number;
  readonly #folder: StateFolder;
  readonly #files = new Map<string, string>();
  readonly #id: string;
  #configFile: string | undefined;
  #realPath: string;

  constructor(folder: StateFolder, lockFd: number) {
    this.#folder = folder;
    this.lockFd = lockFd;
    this.#id = folder.id;
    this.#realPath = existsSync(folder.path) ? realpathSync.native(folder.path) : folder.path;
  }

  get realPath(): string {
    return this.#realPath;
  }

  /** Whether the lock that this process holds is still the folder's. */
  get holdsLock(): boolean {
    return this.#isOurLock(this.#folder.lockFile);
  }

  /** Keeps a copy of instance.json, the secret and the token in memory, unless they are damaged. */
  remember(): void {
    const folder = this.#folder;
    const record = folder.readInstance();
    this.#configFile = record?.configFile ?? this.#configFile;
    const names = [
      ...(record ? ["instance.json"] : []),
      ...(folder.soundSecret() ? ["secret", "token"] : []),
    ];
    for (const name of names) this.#files.set(name, folder.read(name) ?? "");
  }

  /** Makes the folder and takes its lock again, if need be. Throws if it cannot, as on a full disk. */
  reclaim(os: OperatingSystem): Claim {
    if (this.holdsLock) return "held";
    const { path, lockFile } = this.#folder;
    const isAbandoned = !existsSync(this.#configFile ?? "") && !existsSync(join(path, "instance.json"));
    if (isAbandoned) return "abandoned";
    if (os.isLocked(lockFile)) return "taken";
    // A link that leads nowhere was left by an earlier move, to a release that has been deleted since.
    if (!existsSync(path) && lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) rmSync(path);
    StateFolder.create(path, os);
    this.#takeFilesFrom(this.#findFolder());
    if (!this.holdsLock) {
      const fd = os.lock(lockFile);
      if (fd === undefined) return "taken";
      closeSync(this.lockFd);
      this.lockFd = fd;
    }
    this.#realPath = realpathSync.native(path);
    return "regained";
  }

  /** Writes again the small files that have been removed or changed, and returns their names. */
  restore(): string[] {
    const folder = this.#folder;
    if (!this.holdsLock) return [];
    folder.protect();
    const changed = [...this.#files].filter(([name, text]) => folder.read(name) !== text);
    for (const [name, text] of changed) folder.write(name, text);
    const identity = folder.readIdentity();
    if (
      identity?.id !== this.#id ||
      identity.realPath !== this.#realPath ||
      identity.inode !== inodeOf(folder.path)
    )
      folder.writeIdentity(identityOf(folder, this.#id));
    return changed.map(([name]) => name);
  }

  #isOurLock(file: string): boolean {
    const { dev, ino } = fstatSync(this.lockFd, { bigint: true });
    return inodeOf(file) === `${dev}:${ino}`;
  }

  /** Where the folder that we hold is now, if it still exists. */
  #findFolder(): string | undefined {
    const link = `/proc/self/fd/${this.lockFd}`;
    const folder = existsSync(link) ? dirname(readlinkSync(link)) : this.#realPath;
    return this.#isOurLock(join(folder, "lock")) ? folder : undefined;
  }

  /** Moves the files back from a folder that was moved. A renamed one may be a backup, and loses only its id and lock. */
  #takeFilesFrom(folder: string | undefined): void {
    if (folder === undefined) return;
    if (basename(folder) === basename(this.#realPath) && moveState(folder, this.#folder.path)) return;
    for (const name of ["id", "lock"]) rmSync(join(folder, name), { force: true });
  }
}
