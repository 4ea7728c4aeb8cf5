// The tasks of the chaos run's pools.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

function note(entry) {
  const { HEARTWOOD_PATH: path, HEARTWOOD_RUN: run } = process.env;
  const whole = { ...entry, path, run: Number(run), pid: process.pid, version: 0, atMs: Date.now() };
  appendFileSync("ledger", `${JSON.stringify(whole)}\n`);
}

note({ kind: "start", side: "child" });

/** No two attempts give the same result, so one that overwrites another shows. */
export async function work({ number }) {
  await sleep(number % 100);
  return { number, attempt: randomUUID() };
}

export function forking(payload) {
  spawn("sleep", ["30"], { detached: true, stdio: "ignore" }).on("error", () => {});
  return work(payload);
}

export function flaky(payload, { attempt }) {
  if (attempt === 1) throw new Error("the first attempt fails");
  return work(payload);
}

export function crashing(payload, { attempt }) {
  if (attempt === 1) {
    note({ kind: "harm", how: "SIGKILL" });
    process.kill(process.pid, "SIGKILL");
  }
  return work(payload);
}

export function doomed() {
  throw Object.assign(new Error("doomed"), { permanent: true });
}
