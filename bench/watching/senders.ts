import { setTimeout as sleep } from "node:timers/promises";
import { nowMs, type Sandbox } from "../sandbox.ts";

const TIMEOUT_MS = 3000;
const PATIENCE_MS = 20_000;
export const SILENCED = 20;

/** The config of that many processes that ping once a second. */
export function senderOf(sandbox: Sandbox, replicas: number) {
  return {
    command: sandbox.childCommand("beat"),
    replicas,
    heartbeat: { interval: 1, timeout: TIMEOUT_MS / 1000 },
  };
}

/** For each of some senders, how long after its deadline it was told to stop. It is infinite for one that was not. */
export async function silence(sandbox: Sandbox): Promise<number[]> {
  const pids = sandbox
    .notes("start")
    .slice(-SILENCED)
    .map(({ pid }) => pid);
  for (const pid of pids) {
    process.kill(pid, "SIGUSR1");
    await sleep(130);
  }
  const lateness = (): number[] => {
    const [last, stops] = [sandbox.notes("last"), sandbox.notes("stop")];
    return pids.map((pid) => {
      const [from, to] = [last, stops].map((notes) => notes.find((note) => note.pid === pid));
      return from && to ? to.atMs - from.atMs - TIMEOUT_MS : Number.POSITIVE_INFINITY;
    });
  };
  const giveUpAtMs = nowMs() + PATIENCE_MS;
  while (!lateness().every(Number.isFinite) && nowMs() < giveUpAtMs) await sleep(250);
  return lateness();
}
