import { existsSync } from "node:fs";
import { basename, dirname, join, relative, sep } from "node:path";
import type { LoadedConfig } from "../lib/config/load.ts";
import { attempt } from "../lib/errors.ts";
import { type ConfigFiles, StateFolder } from "../lib/instance/state-folder.ts";
import { CommandError, EXIT } from "./exit.ts";
import {
  findConfigFile,
  findStateDir,
  isFolder,
  isSameFile,
  type LocateOptions,
  namedOverlays,
  noConfigText,
} from "./locate.ts";
import { inert } from "./output/terminal.ts";

const MAX_FILES = 16;

export function requireConfigFile(file: string): void {
  if (!existsSync(file)) throw new CommandError(noConfigText(file), EXIT.usage);
}

/** The files of the last `up`, if they are of this config. Those in a project that has moved have moved with it. */
function filesOfLastUp(stateDir: string, configFile: string): ConfigFiles | undefined {
  // Another user may check a config whose state folder is closed to them.
  const last = attempt(() => new StateFolder(stateDir).readInstance());
  if (!last?.overlays?.length) return undefined;
  const [from, to] = [dirname(last.configFile), dirname(configFile)];
  const moved = (file: string): string =>
    file.startsWith(join(from, sep)) ? join(to, relative(from, file)) : file;
  const first = join(to, basename(last.configFile));
  if (existsSync(configFile) ? first !== configFile : !existsSync(first)) return undefined;
  return { configFile: first, overlays: last.overlays.map(moved) };
}

/**
 * The files that were named. If none was, it is the nearest config with the files that the last `up` laid over it, so
 * that to forget a flag does not give one machine another's settings. It says on stderr what may not be expected.
 */
export async function findConfigFiles(options: LocateOptions): Promise<ConfigFiles> {
  const { file = [] } = options;
  const configFile = findConfigFile(options);
  const overlays = namedOverlays(options);
  if (file.length > MAX_FILES)
    throw new CommandError(`--file may be given up to ${MAX_FILES} times`, EXIT.usage);
  const repeated = overlays.find((each, index) =>
    [configFile, ...overlays.slice(0, index)].some((earlier) => isSameFile(earlier, each)),
  );
  if (repeated) throw new CommandError(`${repeated} is named twice`, EXIT.usage);
  if (overlays.length > 0) return { configFile, overlays };

  const last = filesOfLastUp(await findStateDir(options), configFile);
  if (!last) return { configFile };
  const names = last.overlays?.join(", ");
  if (file.every(isFolder)) {
    console.error(
      inert(`Laying ${names} over ${last.configFile}, as the last \`up\` did. --file names other files.`),
    );
    return last;
  }
  if (last.configFile === configFile)
    console.error(inert(`Leaving out ${names}, which the last \`up\` laid over this config.`));
  return { configFile };
}

/** The config's parser is loaded only by the commands that need it, which keeps the others quick. */
export async function loadConfigOrExit({ configFile, overlays }: ConfigFiles): Promise<LoadedConfig> {
  requireConfigFile(configFile);
  const { ConfigError, loadConfig } = await import("../lib/config/load.ts");
  try {
    return loadConfig(configFile, overlays);
  } catch (error) {
    throw error instanceof ConfigError ? new CommandError(error.message, EXIT.usage) : error;
  }
}
