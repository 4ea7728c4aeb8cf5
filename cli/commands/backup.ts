import { existsSync, readdirSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";
import { copyLiveDatabase } from "../../lib/storage/copy.ts";
import { CommandError, EXIT } from "../exit.ts";
import { findInstance } from "../instance/find.ts";
import { isFolder, type LocateOptions } from "../locate.ts";
import { withLocateOptions } from "../options.ts";
import { inert, print } from "../output/terminal.ts";

const SMALL_FILES = ["secret", "token", "tokens.json", "instance.json"];

async function backUp(given: string, options: LocateOptions): Promise<void> {
  const { folder } = await findInstance(options);
  const names = SERVICE_NAMES.filter((name) => existsSync(folder.database(name)));
  if (names.length === 0) throw new CommandError(`${folder.path} holds no state to back up`, EXIT.notRunning);
  const path = resolve(given);
  if (existsSync(path) && (!isFolder(path) || readdirSync(path).length > 0))
    throw new CommandError(`${path} exists already; name a new or empty folder`, EXIT.usage);
  const backup = StateFolder.create(path, await loadOperatingSystem());
  for (const name of names) copyLiveDatabase(folder.database(name), backup.database(name));
  for (const name of SMALL_FILES) {
    const text = folder.read(name);
    if (text !== undefined) backup.write(name, text);
  }
  print(inert(`${folder.path} is backed up in ${path}, without its logs.`));
}

export function backupCommand(program: Command): void {
  const command = program
    .command("backup")
    .description("copy the state, running or not, into a new folder")
    .argument("<folder>", "where the copy goes; it holds the secret, and only you can read it");
  withLocateOptions(command).action(backUp);
}
