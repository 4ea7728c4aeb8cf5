// Says which instance a command has reached, where that may not be the one that its user thinks of.
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../../lib/errors.ts";
import { ownConfigFile } from "../../lib/instance/registry.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import {
  findConfigFile,
  findStateDir,
  isSameFile,
  type LocateOptions,
  meansOwnInstance,
  namedStateDir,
  reachesOwnInstance,
} from "../locate.ts";
import { inert } from "../output/terminal.ts";

/** These read the config, and so go by the file that is found and not by the one that last ran. */
const READS_CONFIG = ["up", "validate", "startup", "service"];

async function noticeFor(name: string, options: LocateOptions): Promise<string | undefined> {
  if (name === "add" ? meansOwnInstance(options) : reachesOwnInstance(options))
    return `Using your own instance, in ${dirname(ownConfigFile())}, since no config was found here.`;
  const found = findConfigFile(options);
  const stateDir = await findStateDir(options);
  const last = READS_CONFIG.includes(name)
    ? undefined
    : attempt(() => new StateFolder(stateDir).readInstance());
  const other = last && existsSync(last.configFile) && !isSameFile(last.configFile, found) && last.configFile;
  if (other && existsSync(found)) {
    const why = namedStateDir(options) ? "HEARTWOOD_STATE_DIR names its state folder" : `it has ${stateDir}`;
    return `Using the instance of ${other}, and not ${found}, since ${why}.`;
  }
  const file = other || found;
  const isAbove = existsSync(file) && !isSameFile(dirname(found), ".");
  return isAbove ? `Using ${file}, which is the nearest config above this folder.` : undefined;
}

/** It writes to stderr, and only if no option has said which instance is meant. */
export async function announceInstance(
  name: string,
  options: LocateOptions & { address?: string },
): Promise<void> {
  if ([options.file, options.stateDir, options.own, options.address].some((given) => given !== undefined))
    return;
  // What keeps this from being found out, such as a deleted working folder, is the command's to report.
  const notice = await noticeFor(name, options).catch(() => undefined);
  if (notice) console.error(inert(notice));
}
