// What was lost from a state folder. Each loss is a note in its `damaged` folder, beside the file that was set aside,
// and is a problem until a person deletes it.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

const KEPT_LOSSES = 10;
const NOTE = ".txt";

export function damagedFolder(stateDir: string): string {
  return join(stateDir, "damaged");
}

function namesIn(stateDir: string): string[] {
  const folder = damagedFolder(stateDir);
  return existsSync(folder) ? readdirSync(folder).sort() : [];
}

/** The oldest first. With a service's name, only the losses of its own files, such as `gateway.db`. */
export function readLosses(stateDir: string, service?: string): string[] {
  try {
    const notes = namesIn(stateDir).filter(
      (name) => name.endsWith(NOTE) && (service === undefined || name.includes(`Z-${service}.`)),
    );
    return notes.map((name) => readFileSync(join(damagedFolder(stateDir), name), "utf8").trim());
  } catch {
    // A person is deleting them at this moment.
    return [];
  }
}

/**
 * `text` follows the file's name. The file is moved to the `damaged` folder, with the files whose names are its own and
 * one of these `suffixes`.
 */
export function recordLoss(file: string, text: string, suffixes: readonly string[] = []): void {
  const stateDir = dirname(file);
  const folder = damagedFolder(stateDir);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const prefix = join(folder, `${new Date().toISOString().replaceAll(":", "")}-${basename(file)}`);
  writeFileSync(prefix + NOTE, `${file} ${text}. Delete ${folder} once you have dealt with this.\n`);
  for (const suffix of suffixes) if (existsSync(file + suffix)) renameSync(file + suffix, prefix + suffix);

  const names = namesIn(stateDir);
  for (const note of names.filter((name) => name.endsWith(NOTE)).slice(0, -KEPT_LOSSES))
    for (const name of names.filter((each) => each.startsWith(basename(note, NOTE))))
      rmSync(join(folder, name), { recursive: true, force: true });
}
