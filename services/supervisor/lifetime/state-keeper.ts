// Looks after the state folder while the supervisor runs, so that nothing done to it stops a child or loses a task.

import { existsSync, lstatSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { TOKEN_FILE } from "../../../lib/access/token-file.ts";
import { attempt, messageOf } from "../../../lib/errors.ts";
import { SERVICE_NAMES } from "../../../lib/instance/endpoints.ts";
import type { FolderRestorer } from "../../../lib/instance/folder-restorer.ts";
import { inodeOf } from "../../../lib/instance/identity.ts";
import {
  type Entry,
  entryFileOf,
  pruneRegistry,
  readRegistry,
  register,
} from "../../../lib/instance/registry.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { signLock } from "../../../lib/os/lock-signature.ts";
import type { FolderWatch, OperatingSystem } from "../../../lib/os/os.ts";
import type { Service } from "../../../lib/service/service.ts";
import { compactFile } from "../../../lib/storage/compact.ts";
import { FileChanges } from "../../../lib/storage/file-changes.ts";
import { stampOf } from "../../../lib/storage/recovery.ts";
import { Stamp } from "../../../lib/storage/stamp.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { openFolderToUsers } from "../config/other-users.ts";
import { SYSTEM_SERVICES } from "../config/recipes.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { reserveOf, type Store } from "../state/store.ts";
import type { Tree } from "../tree/model.ts";

/**
 * The folder can seem lost for a moment: a deploy may swap the project's folder in two steps, and a command takes the
 * lock for an instant to test it.
 */
const MAX_TICKS_WITHOUT_FOLDER = 10;
/** A folder that has changed this recently may be in the midst of an `rm -rf`, which would fail if it were filled again. */
const JUST_CHANGED_MS = 250;
/** The stamp file records the next run id once a second. If the database is lost, ids resume this far beyond it. */
const RUNS_PAST_STAMP = 10_000;
const SMALL_FILES = ["lock", "id", "instance.json", "secret", "token", ".gitignore"];

interface KeeperDeps {
  readonly folder: StateFolder;
  readonly service: Service;
  readonly driver: Driver;
  readonly applied: AppliedConfig;
  readonly journal: Journal;
  readonly store: Store;
  readonly restorer: FolderRestorer;
  readonly os: OperatingSystem;
}

export class StateKeeper {
  readonly #deps: KeeperDeps;
  readonly #runs: Stamp;
  readonly #changes = new FileChanges(() => this.#files());
  /** The folder is watched only so that a change ends an idle time. */
  readonly #folderWatch: FolderWatch | undefined;
  /** How things stood at the last look, if that found all in order. */
  #sound: { readonly tree: Tree; readonly folderVersion: string } | undefined;
  /** The other services that are known to have a database. */
  readonly #stamped = new Set<string>();
  #stampedRun = 0;
  #entry: Entry | undefined;
  #isRegistered = false;
  #ticksWithoutFolder = 0;
  #hasPutOff = false;
  #hadSocket = false;
  #lastProblem = "";

  constructor(deps: KeeperDeps) {
    this.#deps = deps;
    this.#folderWatch = deps.os.openFolderWatch?.();
    deps.restorer.remember();
    // The other services know a run by its id, so none may be used twice.
    this.#runs = new Stamp(deps.folder.path, "runs");
    if (deps.store.hasLost) deps.driver.skipRunsUpTo((this.#runs.read() ?? 0) + RUNS_PAST_STAMP);
  }

  get ownsFolder(): boolean {
    return this.#deps.restorer.holdsLock;
  }

  /** Whether all was in order at the last look, and the system will tell of any change. */
  get isIdle(): boolean {
    const { driver, store } = this.#deps;
    const isWatching = this.#changes.isWatching && this.#folderWatch?.isWatching === true;
    return isWatching && store.isUntouched && !this.#hasPutOff && this.#sound?.tree === driver.tree;
  }

  /** Enters the instance in the user's registry. */
  begin(): void {
    const { applied, folder } = this.#deps;
    const { file, written } = applied.settings;
    const configured = resolve(
      dirname(file),
      typeof written.state_dir === "string" ? written.state_dir : ".heartwood",
    );
    const earlier = readRegistry().find(({ id, pid }) => id === folder.id && pid !== 0);
    const isOfConfig = earlier?.isOfConfig || inodeOf(configured) === inodeOf(folder.path);
    this.#register({ id: folder.id, stateDir: folder.path, configFile: file, isOfConfig, pid: process.pid });
    if (this.#entry) pruneRegistry(this.#entry);
    this.#look();
  }

  /** Call it at each tick. Returns a reason if the instance has to shut down. */
  tick(): string | undefined {
    this.#hasPutOff = !this.#hasPutOff && this.#ticksWithoutFolder === 0 && this.#hasJustChanged();
    return this.#hasPutOff ? undefined : this.#look();
  }

  #hasJustChanged(): boolean {
    const { path } = this.#deps.folder;
    const stats = attempt(() => statSync(path, { throwIfNoEntry: false }) ?? statSync(dirname(path)));
    return stats !== undefined && Math.abs(Date.now() - stats.ctimeMs) < JUST_CHANGED_MS;
  }

  #look(): string | undefined {
    try {
      const { driver, folder, os, restorer, store } = this.#deps;
      if (this.#sound?.tree === driver.tree && !this.#folderWatch?.isWatching)
        this.#folderWatch?.watch([folder.path, restorer.realPath]);
      const [sound, found] = [this.#sound, { tree: driver.tree, folderVersion: this.#folderVersion() }];
      const isSame = sound?.tree === found.tree && sound.folderVersion === found.folderVersion;
      // The file of tokens may be new.
      if (sound && sound.folderVersion !== found.folderVersion) this.#changes.close();
      if (!this.#changes.take() && isSame && !store.needsRepair()) return undefined;
      this.#sound = undefined;
      const claim = restorer.reclaim(os);
      if (claim === "abandoned" || claim === "taken") {
        if (++this.#ticksWithoutFolder < MAX_TICKS_WITHOUT_FOLDER) return undefined;
        return claim === "taken"
          ? "another instance has taken its state folder"
          : "its config and its state folder are gone";
      }
      this.#ticksWithoutFolder = 0;
      this.#repair(claim === "regained");
      this.#lastProblem = "";
      if (claim === "held") this.#sound = found;
      // What is watched may still be in the folder that was moved away.
      else this.#changes.close();
    } catch (error) {
      if (this.#deps.store.isClosed) throw error;
      const problem = `the state folder cannot be restored: ${messageOf(error)}`;
      if (problem !== this.#lastProblem) this.#deps.journal.notice(problem);
      this.#lastProblem = problem;
    }
    return undefined;
  }

  /**
   * Call it when every process is gone. It compacts the other services' databases, since a service that was killed
   * leaves its data in two files, and marks the instance as stopped in the registry.
   */
  finish(): void {
    const { folder, service } = this.#deps;
    this.#sound = undefined;
    this.#folderWatch?.close();
    this.#look();
    if (this.ownsFolder) {
      for (const name of service.endpoints.peers ? [] : SERVICE_NAMES)
        if (name !== "supervisor") compactFile(folder.database(name));
      folder.writeIdentity(undefined);
    }
    for (const entry of readRegistry())
      if (entry.id === folder.id && entry.pid !== 0) register({ ...entry, pid: 0 });
  }

  /** It changes when the path leads to another folder, and when that folder's entries or its mode change. */
  #folderVersion(): string {
    const stats = attempt(() => statSync(this.#deps.folder.path));
    return stats ? `${stats.dev} ${stats.ino} ${stats.ctimeMs}` : "";
  }

  /** All that a tick repairs, but for the database, which watches itself. */
  #files(): string[] {
    const { folder, service } = this.#deps;
    return [
      ...SMALL_FILES.map((name) => join(folder.path, name)),
      ...[join(folder.path, TOKEN_FILE)].filter((file) => existsSync(file)),
      reserveOf(folder.database("supervisor")),
      ...(this.#isRegistered ? [entryFileOf(folder.path)] : []),
      ...(service.endpoints.peers ? [] : [service.socket]),
    ];
  }

  #repair(isRegained: boolean): void {
    const { driver, folder, journal, restorer, store } = this.#deps;
    // First, since a service can start as soon as instance.json is back.
    this.#restoreStamps();
    const restored = restorer.restore();
    if (isRegained) signLock(restorer.lockFd);
    if (isRegained || restored.length > 0) openFolderToUsers(this.#deps.applied.config, folder.path);
    store.repair();
    if (isRegained)
      journal.notice(`the state folder ${folder.path} was removed or moved, and has been put back`);
    else if (restored.length > 0)
      journal.notice(`wrote again what was removed or damaged in the state folder: ${restored.join(", ")}`);
    if (isRegained || driver.tree.nextRun !== this.#stampedRun) this.#runs.create(driver.tree.nextRun);
    this.#stampedRun = driver.tree.nextRun;
    const isUnlisted = this.#isRegistered && !existsSync(entryFileOf(folder.path));
    if (this.#entry && (isRegained || isUnlisted)) this.#register(this.#entry);
    this.#checkSocket();
  }

  /** A service that was down when the folder went has no open database to write again. Its stamp tells it of the loss. */
  #restoreStamps(): void {
    for (const name of SYSTEM_SERVICES) {
      const stamp = stampOf(this.#deps.folder.database(name));
      if (stamp.read() !== undefined) this.#stamped.add(name);
      else if (this.#stamped.has(name)) stamp.create(0);
    }
  }

  #register(entry: Omit<Entry, "realStateDir" | "projectInode">): void {
    this.#entry = {
      ...entry,
      realStateDir: this.#deps.restorer.realPath,
      projectInode: inodeOf(dirname(entry.configFile)),
    };
    this.#isRegistered = register(this.#entry);
  }

  /** Only a new gateway can make the router's socket again. */
  #checkSocket(): void {
    const { driver, service } = this.#deps;
    const path = "system/gateway";
    if (process.platform === "win32" || driver.tree.nodes.get(path)?.phase.kind !== "running") return;
    const hasSocket = lstatSync(service.socket, { throwIfNoEntry: false })?.isSocket() ?? false;
    if (this.#hadSocket && !hasSocket) driver.post({ type: "refresh", path, what: "its socket was removed" });
    this.#hadSocket = hasSocket;
  }
}
