// Finds what is wrong with a database file, and puts a rebuilt one in its place.

import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { attempt } from "../errors.ts";
import { connect, connectBriefly, type Database, pragma, tablesOf } from "./database.ts";
import { headerOf, isDatabaseHeader, isWalHeader, PAGE_BYTES, sizeOf } from "./headers.ts";
import { recordLoss } from "./losses.ts";
import {
  hasFlaws,
  isOfSchema,
  removeDatabase,
  type Saved,
  type Schema,
  salvageFile,
  unlessDamaged,
} from "./salvage.ts";
import { Stamp } from "./stamp.ts";

/** A larger file would hold up the start. Its damage shows when it is read. */
const MOST_CHECKED_BYTES = 32 * 1024 ** 2;
const DAMAGED_LOG = "had a damaged write-ahead log";
const RESTORE = "To use a backup, run `heartwood down`, copy it in and run `heartwood up`";

export function stampOf(file: string): Stamp {
  return new Stamp(dirname(file), basename(file));
}

export function draftOf(file: string): string {
  return `${file}.new`;
}

export function describeLoss(what: string, saved: Saved, holds: string): string {
  const lost = {
    all: "All that it held has been copied to a new one",
    some: `What could be read has been copied to a new one, and some ${holds} may be lost. ${RESTORE}`,
    none: `Its ${holds} are lost. ${RESTORE}`,
  };
  return `${what}. ${lost[saved]}`;
}

/** What is wrong with a file that SQLite must not be given as it is. */
function damageToFile(file: string, hasExisted: boolean): string | undefined {
  const log = `${file}-wal`;
  if (existsSync(`${file}.damaged`)) return "was damaged";
  if (sizeOf(log) > 0 && !isWalHeader(headerOf(log))) return DAMAGED_LOG;
  if (sizeOf(file) > 0 && !isDatabaseHeader(headerOf(file))) return "was not a database";
  if (sizeOf(file) > 0) return sizeOf(file) % PAGE_BYTES === 0 ? undefined : "was cut short";
  if (!hasExisted && sizeOf(log) === 0) return undefined;
  return existsSync(file) ? "was empty" : "was missing";
}

function damageToContent(database: Database, file: string, schema: Schema): string | undefined {
  const isSound = unlessDamaged(() => {
    if (!isOfSchema(database, schema)) return "foreign";
    if (pragma(database, "user_version") > schema.migrations.length) return true;
    const isSmall = sizeOf(file) + sizeOf(`${file}-wal`) <= MOST_CHECKED_BYTES;
    return (!isSmall || pragma<string>(database, "quick_check(1)") === "ok") && !hasFlaws(database, schema);
  });
  if (isSound === "foreign") return "was another database";
  return isSound ? undefined : "was damaged";
}

export function stampIn(database: Database): number {
  if (!tablesOf(database).includes("stamp")) return 0;
  return database.prepare<{ commits: number }>("SELECT commits FROM stamp").get()?.commits ?? 0;
}

/** Opens it if it is sound, and else says what is wrong. */
export function tryToOpen(file: string, schema: Schema, hasExisted: boolean): Database | string {
  const damage = damageToFile(file, hasExisted);
  if (damage) return damage;
  const database = connect(file);
  try {
    const found = damageToContent(database, file, schema);
    if (!found) return database;
    database.close();
    return found;
  } catch (error) {
    database.close();
    throw error;
  }
}

/** Has the next start rebuild the file, in case the error ends this process first. */
export function markDamaged(file: string): void {
  // If this fails, the folder is gone, and the file with it.
  attempt(() => writeFileSync(`${file}.damaged`, ""));
}

/** Says that the draft is complete. `loss` is empty if there is none. */
export function markRebuilt(file: string, loss: string): void {
  writeFileSync(`${file}.ready`, loss);
}

/**
 * Puts a complete draft in the file's place, and says whether there was one. If this process is killed meanwhile, or on
 * Windows still has the file open, the next one does it.
 */
export function takeRebuilt(file: string): boolean {
  const [draft, marker] = [draftOf(file), `${file}.ready`];
  if (!existsSync(marker)) return false;
  removeDatabase(`${file}.scratch`);
  if (existsSync(draft)) {
    const loss = readFileSync(marker, "utf8");
    if (loss !== "") recordLoss(file, loss, ["", "-wal"]);
    // The loss has been recorded, and must not be recorded twice.
    stampOf(file).create(0);
    removeDatabase(file);
    renameSync(draft, file);
  }
  rmSync(`${file}.damaged`, { force: true });
  rmSync(marker);
  return true;
}

export function rebuild(file: string, schema: Schema, damage: string, stamped: number): void {
  let saved = salvageFile(file, `${file}.scratch`, draftOf(file), schema);
  if (saved === "all") {
    const copy = connectBriefly(draftOf(file));
    if (stampIn(copy) < stamped || damage === DAMAGED_LOG) saved = "some";
    copy.close();
  }
  markRebuilt(file, describeLoss(damage, saved, schema.holds));
  takeRebuilt(file);
}
