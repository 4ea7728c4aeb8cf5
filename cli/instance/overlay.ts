// Lets an overlay name the instance whose config it is laid over.
import { attempt } from "../../lib/errors.ts";
import { readRegistry } from "../../lib/instance/registry.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { CommandError, EXIT } from "../exit.ts";
import { findConfigFile, findStateDir, isSameFile, type LocateOptions, namedStateDir } from "../locate.ts";
import { isLocked } from "./find.ts";

/** If the one file that the options name is an instance's overlay, returns options that name that instance. */
export async function withFirstFile(options: LocateOptions): Promise<LocateOptions> {
  if (options.file?.length !== 1 || namedStateDir(options)) return options;
  const file = findConfigFile(options);
  const beside = new StateFolder(await findStateDir(options));
  if (isSameFile(beside.readInstance()?.configFile ?? "", file)) return options;

  const registry = readRegistry();
  if (registry.some(({ configFile, isOfConfig }) => isOfConfig && isSameFile(configFile, file)))
    return options;
  const folders = [beside, ...registry.map(({ stateDir }) => new StateFolder(stateDir))];
  const users = folders
    .filter(({ path }, index) => folders.findIndex((other) => isSameFile(other.path, path)) === index)
    .flatMap((folder) => {
      const record = attempt(() => folder.readInstance());
      return record?.overlays?.some((each) => isSameFile(each, file))
        ? [{ folder, first: record.configFile }]
        : [];
    });
  const locks = await Promise.all(users.map(({ folder }) => isLocked(folder)));
  const [found, ...others] = locks.includes(true) ? users.filter((_, index) => locks[index]) : users;
  if (!found) return options;
  if (others.length > 0) {
    const names = [found, ...others].map(({ first }) => first).join(", ");
    throw new CommandError(`${file} is laid over several configs, so name one of them: ${names}`, EXIT.usage);
  }
  return { ...options, file: [found.first], stateDir: found.folder.path };
}
