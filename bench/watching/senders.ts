import { setTimeout as sleep } from "node:timers/promises";
import type { Sandbox } from "../sandbox.ts";

const TIMEOUT_MS = 3000;
export const SILENCED = 20;

/** The config of that many processes that ping once a second. */
export function senderOf(sandbox: Sandbox, replicas: number) {
  return {
    command: sandbox.childCommand("beat"),
    replicas,
    heartbeat: { interval: 1, timeout: TIMEOUT_MS / 1000 },
  };
}

/** For each of some senders, how long after its deadline it was told to stop. */
export async function silence(sandbox: Sandbox, count: number): Promise<number[]> {
  for (const { pid } of sandbox.notes("start").slice(-SILENCED)) {
    process.kill(pid, "SIGUSR1");
    await sleep(130);
  }
  await sandbox.untilNote("start", count + SILENCED);
  const stoppedAtMs = new Map(sandbox.notes("stop").map(({ pid, atMs }) => [pid, atMs]));
  return sandbox
    .notes("last")
    .map(({ pid, atMs }) => (stoppedAtMs.get(pid) ?? Number.NaN) - atMs - TIMEOUT_MS);
}
