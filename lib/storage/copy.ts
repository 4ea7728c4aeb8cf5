import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf, messageOf } from "../errors.ts";
import { connect, type Database, isDamage, migrate, pragma, refuseNewer, tablesOf } from "./database.ts";
import { headerOf } from "./headers.ts";
import { removeDatabase } from "./salvage.ts";

const TRIES = 20;

/**
 * Copies the files of a database that another process may be writing. The file changes only by pages from its log, so
 * with the log as it was afterwards it is whole, unless the log has started over meanwhile. That changes the log's header.
 */
function copyFiles(file: string, target: string, copy: (from: string, to: string) => void): void {
  const log = `${file}-wal`;
  for (let tried = 0; tried < TRIES; tried++) {
    removeDatabase(target);
    try {
      const header = headerOf(log);
      copy(file, target);
      if (existsSync(log)) copy(log, `${target}-wal`);
      if (headerOf(log).equals(header)) return;
    } catch (error) {
      // The log is removed when its database is closed.
      if (codeOf(error) !== "ENOENT" || !existsSync(file)) throw error;
    }
  }
  removeDatabase(target);
  throw new Error(`${file} changes faster than it can be copied; try again when there is less work`);
}

/** Copies a database that another process is writing, and checks the copy. */
export function copyLiveDatabase(file: string, target: string): void {
  copyFiles(file, target, copyFileSync);
  const copy = connect(target);
  copy.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  const verdict = pragma<string>(copy, "quick_check(1)");
  copy.close();
  if (verdict !== "ok") throw new Error(`${file} is damaged: ${verdict}`);
  if (process.platform !== "win32") rmSync(`${target}-wal`, { force: true });
}

/**
 * Fills an empty database in memory with what a file holds, in that file's format. SQLite opens only a temporary copy,
 * so the file is neither locked nor changed, and its service can start meanwhile.
 */
export function loadCopy(memory: Database, file: string, migrations: readonly string[]): void {
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), "heartwood-copy-"));
    const copy = join(folder, "copy.db");
    // Node.js opens a file so that others may still write it, which Windows' own copying does not promise.
    copyFiles(file, copy, (from, to) => writeFileSync(to, readFileSync(from)));
    memory.prepare("ATTACH ? AS stored").run(copy);
    try {
      const version = pragma(memory, "stored.user_version");
      refuseNewer(version, migrations);
      migrate(memory, migrations.slice(0, version));
      for (const table of tablesOf(memory))
        memory.exec(`INSERT INTO main.${table} SELECT * FROM stored.${table}`);
    } finally {
      memory.exec("DETACH stored");
    }
  } catch (error) {
    const why = isDamage(error)
      ? "it is damaged, and `heartwood up` saves what it can of it"
      : messageOf(error);
    const hint = codeOf(error) === "ENOSPC" ? `; a copy needs room in ${tmpdir()}, or where TMPDIR says` : "";
    throw new Error(`${file} cannot be read: ${why}${hint}`, { cause: error });
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}
