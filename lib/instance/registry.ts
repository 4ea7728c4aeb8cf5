// The user's instances, kept outside their state folders, so that `ls` finds them all, and any command finds one whose
// folder is not where its config now says. An instance whose user has no home that can be written does without.
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { attempt } from "../errors.ts";
import { inodeOf, mountNamespace } from "./identity.ts";
import { makeFolder } from "./make-folder.ts";
import { hashOf } from "./state-folder.ts";

/** For this machine, and again for all the others that share the home. */
const MAX_ENTRIES = 200;

export interface Entry {
  readonly id: string;
  readonly stateDir: string;
  /** `stateDir` with its symbolic links resolved. */
  readonly realStateDir: string;
  readonly configFile: string;
  /** The inode of the config's folder, which stays the same when the project is moved. */
  readonly projectInode: string;
  /** False if the state folder was named apart from the config, which may then have several instances. */
  readonly isOfConfig: boolean;
  /** The last supervisor's. 0 once it has shut down, and nothing of the instance is left running. */
  readonly pid: number;
}

/** Heartwood's folder among this user's own files. */
export function userFolder(env = process.env): string {
  const named = [env.XDG_STATE_HOME, process.platform === "win32" ? env.LOCALAPPDATA : undefined].find(
    (folder) => folder && isAbsolute(folder),
  );
  if (named) return join(named, "heartwood");
  const usual = process.platform === "darwin" ? "Library/Application Support" : ".local/state";
  return join(homedir(), usual, "heartwood");
}

/** The config of the user's own instance, which commands reach where they find no other. */
export function ownConfigFile(): string {
  return join(userFolder(), "own", "heartwood.yaml");
}

function registryFolder(): string {
  return join(userFolder(), "instances");
}

/** A home may be shared with other machines and with containers, whose paths mean other folders. */
function prefix(): string {
  // A Mac takes a new name from each network that it joins.
  const host = process.platform === "darwin" ? "" : hostname();
  return `${hashOf(`${host} ${mountNamespace()}`)}-`;
}

export function entryFileOf(stateDir: string): string {
  return join(registryFolder(), `${prefix()}${hashOf(stateDir)}.json`);
}

// The registry must never keep an instance from running, so all work on it is only attempted.

/** The registry's files, the last written first. */
function registryFiles(): string[] {
  const files =
    attempt(() => readdirSync(registryFolder()).map((name) => join(registryFolder(), name))) ?? [];
  return files
    .map((file) => ({ file, writtenMs: attempt(() => statSync(file).mtimeMs) ?? 0 }))
    .sort((a, b) => b.writtenMs - a.writtenMs)
    .map(({ file }) => file);
}

function entryIn(file: string, ours: string): Entry | undefined {
  if (!basename(file).startsWith(ours) || !file.endsWith(".json")) return undefined;
  const entry = attempt((): Partial<Entry> | null => JSON.parse(readFileSync(file, "utf8")));
  const paths = [entry?.configFile, entry?.stateDir, entry?.realStateDir];
  return paths.every((path) => typeof path === "string") ? (entry as Entry) : undefined;
}

/** This machine's entries, the last written first. */
export function readRegistry(): Entry[] {
  const ours = prefix();
  return registryFiles().flatMap((file) => entryIn(file, ours) ?? []);
}

/** Returns whether it could. */
export function register(entry: Entry): boolean {
  const write = (): true => {
    const file = entryFileOf(entry.stateDir);
    makeFolder(dirname(file));
    writeFileSync(`${file}.new`, JSON.stringify(entry), { mode: 0o600 });
    renameSync(`${file}.new`, file);
    return true;
  };
  return attempt(write) ?? false;
}

/**
 * Drops the entries that `current` succeeds, those of instances that are no more, and the oldest of the rest. A running
 * instance whose entry is dropped writes it again.
 */
export function pruneRegistry(current?: Entry): void {
  const ours = prefix();
  const [here, elsewhere]: [string[], string[]] = [[], []];
  const gone: string[] = [];
  for (const file of registryFiles()) {
    const entry = entryIn(file, ours);
    if (!entry) elsewhere.push(file);
    else if (entry.stateDir === current?.stateDir) continue;
    // One that was never shut down may have left processes, which its entry lets `down` find.
    else if (entry.id === current?.id || (entry.pid === 0 && !existsSync(entry.realStateDir)))
      gone.push(file);
    else here.push(file);
  }
  for (const file of [...gone, ...here.slice(MAX_ENTRIES), ...elsewhere.slice(MAX_ENTRIES)])
    attempt(() => rmSync(file));
}

/** Whether it ran this config, under this name or before its folder was moved. */
export function isOfConfig(entry: Entry, configFile: string): boolean {
  const isMoved =
    basename(entry.configFile) === basename(configFile) &&
    entry.projectInode === inodeOf(dirname(configFile));
  return entry.isOfConfig && (entry.configFile === configFile || isMoved);
}
