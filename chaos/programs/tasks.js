// The tasks of the chaos run's pools.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const STEPS = 3;
const POSTPONED_MS = 300;

function note(entry, file = "ledger") {
  const { HEARTWOOD_PATH: path, HEARTWOOD_RUN: run } = process.env;
  const whole = { ...entry, path, run: Number(run), pid: process.pid, version: 0, atMs: Date.now() };
  appendFileSync(file, `${JSON.stringify(whole)}\n`);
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

/** Saves a checkpoint after each step. Its trouble comes after the first, so that the next attempt does not meet it. */
export async function stepping({ key, trouble }, context) {
  const write = (kind, value) => note({ kind, key, value }, `attempts/${context.pool}`);
  const from = context.saved ?? 0;
  write("began", from);
  for (let step = from + 1; step <= STEPS; step++) {
    await sleep(40);
    await context.save(step);
    write("saved", step);
    if (step > 1 || !trouble) continue;
    if (trouble === "throws") throw new Error("the first attempt fails");
    write("postponed", POSTPONED_MS);
    const status = trouble === "limited" ? 429 : undefined;
    throw Object.assign(new Error("not now"), { retryAfter: POSTPONED_MS / 1000, status });
  }
  write("finished", STEPS);
}

/** Runs until the chaos run releases or cancels it. Its subprocess, which has its name, shows that from outside. */
export async function held({ key }, { pool, signal }) {
  const write = (kind) => note({ kind, key, value: 0 }, `attempts/${pool}`);
  write("began");
  spawn("sh", ["-c", "sleep 1d; :", `${pool}:${key}`], { stdio: "ignore" }).on("error", () => {});
  while (!existsSync(`released/${pool}:${key}`)) await sleep(100, undefined, { signal });
  write("finished");
}

export function doomed() {
  throw Object.assign(new Error("doomed"), { permanent: true });
}
