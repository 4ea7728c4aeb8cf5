import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, resolve, sep } from "node:path";
import { readText } from "../lib/config/text.ts";
import { attempt, codeOf } from "../lib/errors.ts";
import { ownConfigFile, readRegistry } from "../lib/instance/registry.ts";
import type { ConfigFiles } from "../lib/instance/state-folder.ts";

const CONFIG_NAMES = ["heartwood.yaml", "heartwood.yml"];

export interface LocateOptions {
  /** The config, and then the files to lay over it. */
  readonly file?: readonly string[];
  readonly stateDir?: string;
  readonly own?: boolean;
  /** Set by a command that must not fall back on the user's own instance. */
  readonly skipsOwn?: boolean;
  /** Whether an empty file is no config. The shell makes one before it runs `heartwood export > heartwood.yaml`. */
  readonly skipsEmpty?: boolean;
}

export function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

function configIn(folder: string): string | undefined {
  return CONFIG_NAMES.map((name) => join(folder, name)).find((file) => existsSync(file));
}

/** The path by way of the links through which the shell came here, which the system itself has forgotten. */
function byShellPath(path: string): string {
  const { PWD = "" } = process.env;
  if (!isAbsolute(PWD) || !isSameFile(PWD, ".")) return path;
  for (let folder = resolve(PWD); dirname(folder) !== folder; folder = dirname(folder)) {
    const real = realpathSync(folder);
    if (path.startsWith(real + sep)) return folder + path.slice(real.length);
  }
  return path;
}

/** Whether the config's path owes nothing to the working folder. */
function isGivenInFull(options: LocateOptions): boolean {
  return isAbsolute(options.file?.[0] ?? "") || reachesOwnInstance(options);
}

/**
 * The file that was named, or the heartwood.yaml of the folder that was; else the nearest one here or above; else that
 * of the user's own instance.
 */
export function findConfigFile(options: LocateOptions): string {
  const found = searchConfigFile(options);
  return isGivenInFull(options) ? found : byShellPath(found);
}

/** The files that were named after the first. */
export function namedOverlays({ file = [] }: LocateOptions): string[] {
  return file.slice(1).map((name) => (isAbsolute(name) ? resolve(name) : byShellPath(resolve(name))));
}

/** Whether an instance of this config was never shut down, wherever its state folder is or was. */
function isUnfinished(configFile: string): boolean {
  const path = byShellPath(configFile);
  return readRegistry().some((entry) => entry.pid !== 0 && entry.isOfConfig && entry.configFile === path);
}

/** The config of the project that this folder is in, if it is in one. The file may not exist. */
function nearestConfigFile({ skipsEmpty }: LocateOptions): string | undefined {
  for (let folder = process.cwd(); ; folder = dirname(folder)) {
    const found = configIn(folder);
    if (found && (!skipsEmpty || statSync(found).size > 0 || isUnfinished(found))) return found;
    // An instance that was started with -f may have no heartwood.yaml beside its state folder.
    if (existsSync(join(folder, ".heartwood"))) return join(folder, "heartwood.yaml");
    if (dirname(folder) === folder) return undefined;
  }
}

/** Whether the options mean the user's own instance, which may not exist yet. */
export function meansOwnInstance(options: LocateOptions): boolean {
  if (options.own || options.skipsOwn) return options.own === true;
  // A child of any instance has that instance's address, and reaches it there.
  if (options.file || namedStateDir(options) || process.env.HEARTWOOD_ADDRESS) return false;
  if (nearestConfigFile(options) || !attempt(ownConfigFile)) return false;
  // A `down` that is meant for a project whose files have just been removed must not stop another instance.
  return !CONFIG_NAMES.some((name) => isUnfinished(resolve(name)));
}

/** Whether they mean it, and it has been made. */
export function reachesOwnInstance(options: LocateOptions): boolean {
  return meansOwnInstance(options) && (options.own === true || existsSync(dirname(ownConfigFile())));
}

function searchConfigFile(options: LocateOptions): string {
  if (options.file?.[0] !== undefined) {
    const named = resolve(options.file[0]);
    return isFolder(named) ? (configIn(named) ?? join(named, "heartwood.yaml")) : named;
  }
  if (reachesOwnInstance(options)) return ownConfigFile();
  return nearestConfigFile(options) ?? resolve("heartwood.yaml");
}

export function isSameFile(one: string, other: string): boolean {
  return attempt(() => realpathSync(one) === realpathSync(other)) ?? one === other;
}

async function configuredStateDir(configFile: string): Promise<string | undefined> {
  // A stream can be read only once, and that is for the command.
  const isFile = !/^\/dev\/(stdin|fd\/)/.test(configFile) && attempt(() => statSync(configFile).isFile());
  const text = (isFile && attempt(() => readText(configFile))) || "";
  return text.includes("state_dir") ? (await import("../lib/config/yaml.ts")).stateDirIn(text) : undefined;
}

export function namedStateDir(options: LocateOptions): string | undefined {
  if (options.own) return undefined;
  return options.stateDir ?? (process.env.HEARTWOOD_STATE_DIR || undefined);
}

/** Where the options and the config say that the state folder is. */
export async function findStateDir(options: LocateOptions): Promise<string> {
  const named = namedStateDir(options);
  if (named) return isAbsolute(named) ? resolve(named) : byShellPath(resolve(named));
  const configFile = searchConfigFile(options);
  const stateDir = resolve(dirname(configFile), (await configuredStateDir(configFile)) ?? ".heartwood");
  return isGivenInFull(options) ? stateDir : byShellPath(stateDir);
}

/** Whether this is what Node.js throws when a path is resolved in a working folder that has been deleted. */
export function isWorkingFolderGone(error: unknown): boolean {
  return codeOf(error) === "ENOENT" && (error as NodeJS.ErrnoException).syscall === "uv_cwd";
}

/** For when the file that `findConfigFile` gives does not exist. */
export function noConfigText(file: string): string {
  if (file === attempt(ownConfigFile))
    return `there is no such file as ${file}\n\`heartwood add NAME --own -- COMMAND\` starts your own instance.`;
  const advice = [
    "Go to your project's folder, or name its config with --file.",
    "`heartwood init` writes a new one, and `heartwood import FILE` translates another supervisor's.",
    "`heartwood add NAME --own -- COMMAND` supervises a program with no config, and `heartwood ls` shows your instances.",
  ];
  return [`there is no such file as ${file}`, ...advice].join("\n");
}

export function nameOfConfig({ configFile, overlays = [] }: ConfigFiles): string {
  return [configFile, ...overlays].join(" + ");
}
