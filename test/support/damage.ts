// What may happen to a state folder's files, and what must hold afterwards.
import { randomBytes } from "node:crypto";
import { existsSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import { COUNTER, untilFile } from "./children.ts";
import { commandOf, isAlive, kill, statOf } from "./processes.ts";
import { until } from "./until.ts";

function isPlainFile(file) {
  return statSync(file, { throwIfNoEntry: false })?.isFile();
}

/** Heartwood may put a file back into a folder that is half removed, and rmSync's own retries do not list it again. */
function remove(file, tries = 10) {
  try {
    rmSync(file, { recursive: true, force: true });
  } catch (error) {
    if (error.code !== "ENOTEMPTY" || tries === 1) throw error;
    remove(file, tries - 1);
  }
}

/** A folder, a socket or a pipe can only be removed. */
export const DAMAGES = {
  removed: remove,
  emptied: (file) => isPlainFile(file) && truncateSync(file),
  "cut in half": (file) => isPlainFile(file) && truncateSync(file, Math.floor(statSync(file).size / 2)),
  overwritten: (file) => isPlainFile(file) && writeFileSync(file, randomBytes(statSync(file).size)),
};

/** One child that keeps writing, and a pool whose tasks wait for a file. */
export const CONFIG = {
  children: { counter: { command: COUNTER } },
  worker_pools: { slow: { exec: `${untilFile("go")}; cat`, min_workers: 0, max_workers: 1 } },
};

export function countersOf(project) {
  return project.processes().filter((pid) => commandOf(pid).includes("i=$((i+1))") && isLeader(pid));
}

function isLeader(pid) {
  return existsSync(`/proc/${pid}`) && Number(statOf(pid)?.[3]) === pid;
}

/** Kills the launcher, the supervisor and the services, and no child. */
export async function killHeartwood(project) {
  const own = project.processes().filter((pid) => /\/dist\/(?!worker|cli)[\w-]+\.js/.test(commandOf(pid)));
  for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of own) kill(pid, signal);
  await until("Heartwood's processes are gone", () => !own.some(isAlive));
}

export async function expectLogToGrow(project) {
  const before = project.log("counter");
  await until(
    "the log goes on",
    () => project.log("counter") !== before && /\d\n/.test(project.log("counter")),
  );
  expect(countersOf(project)).toHaveLength(1);
}
