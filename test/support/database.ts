import { execFileSync } from "node:child_process";
import { ROOT } from "./project.ts";

const SCRIPT = `
const { DatabaseSync } = require("@photostructure/sqlite");
const database = new DatabaseSync(process.argv[1]);
console.log(database.prepare(process.argv[2]).run().changes);
database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
`;

/**
 * Runs SQL on the database of a service that is not running, and returns how many rows it changed. It
 * takes a process of its own, since the driver keeps its lock until its statements are collected.
 */
export function editDatabase(file, sql) {
  return Number(execFileSync(process.execPath, ["-e", SCRIPT, file, sql], { cwd: ROOT, encoding: "utf8" }));
}
