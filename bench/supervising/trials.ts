// Each trial has a sandbox to itself, and gives one manager's figures by the label of their row.
import { closeSync, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { median } from "../report.ts";
import { isAlive, nowMs, parentOf, type Sandbox, until } from "../sandbox.ts";
import type { Manager, Work } from "./manager.ts";

export type Trial = (sandbox: Sandbox, manager: Manager) => Promise<Record<string, number>>;

/** Between a start and what is timed after it. */
const BREATH_MS = 2000;
/** V8 compacts a new process's heap once, often 8 or 16 s after its start. That is no part of being idle. */
const SETTLE_MS = 30_000;
/** PM2 does all its idle work in one round every 30 s, so another span would overstate or miss it. */
const IDLE_SPAN_MS = 30_000;
/** Ample time for a manager to finish what it means to do about a stop or a crash. */
const AFTERMATH_MS = 3000;
const VICTIMS = 17;
const LOG = { lines: 1_000_000, megabytes: 100 } as const;

/** Resolves to the time from the command to the last child's first instruction. */
async function start(sandbox: Sandbox, manager: Manager, work: Work): Promise<number> {
  manager.prepare(sandbox, work);
  const askedAtMs = nowMs();
  await manager.start(sandbox);
  return (await sandbox.untilNote("start", work.count)).atMs - askedAtMs;
}

async function stopAll(sandbox: Sandbox, manager: Manager, count: number): Promise<number> {
  const askedAtMs = nowMs();
  await manager.stop(sandbox, "all");
  return (await sandbox.untilNote("stop", count)).atMs - askedAtMs;
}

async function restartTimes(sandbox: Sandbox, count: number): Promise<number[]> {
  const timesMs: number[] = [];
  const endAtMs = nowMs() + 8000;
  while (timesMs.length < 3 * VICTIMS) {
    // Each is killed three times, since a first failure and a repeated one may take different paths.
    const index = timesMs.length < VICTIMS ? timesMs.length : count + timesMs.length - VICTIMS;
    const { pid } = await sandbox.untilNote("start", index + 1);
    const killedAtMs = nowMs();
    if (killedAtMs > endAtMs) break;
    process.kill(pid, "SIGKILL");
    await sleep(100);
    timesMs.push((await sandbox.untilNote("start", count + timesMs.length + 1)).atMs - killedAtMs);
  }
  return timesMs;
}

async function atRest(sandbox: Sandbox, size: string): Promise<Record<string, number>> {
  await sleep(SETTLE_MS);
  const idle = await sandbox.cpuPercent(IDLE_SPAN_MS);
  return { [`Idle CPU with ${size}`]: idle, [`Memory with ${size}`]: sandbox.memoryMb() };
}

export const hundred: Trial = async (sandbox, manager) => {
  const startMs = await start(sandbox, manager, { count: 100, command: sandbox.childCommand() });
  const resting = await atRest(sandbox, "100");
  const statusMs: number[] = [];
  while (statusMs.length < 9) {
    const askedAtMs = nowMs();
    await manager.status(sandbox);
    statusMs.push(nowMs() - askedAtMs);
  }
  return {
    ...resting,
    "SIGKILL to replacement": median(await restartTimes(sandbox, 100)),
    "Start 100": startMs / 1000,
    "`status` of 100": median(statusMs),
  };
};

/** With `rests`, it also waits for the figures of a manager that has nothing to do. */
export const thousand =
  (rests: boolean): Trial =>
  async (sandbox, manager) => {
    const startMs = await start(sandbox, manager, { count: 1000, command: sandbox.childCommand() });
    return {
      ...(await (rests ? atRest(sandbox, "1,000") : sleep(BREATH_MS, {}))),
      "Start 1,000": startMs / 1000,
      "Stop 1,000": (await stopAll(sandbox, manager, 1000)) / 1000,
    };
  };

function tailOf(file: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(file, "r");
    const tail = Buffer.alloc(300);
    return tail.toString("latin1", 0, readSync(fd, tail, 0, 300, Math.max(fstatSync(fd).size - 300, 0)));
  } catch {
    return "";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

function prepareToLog(sandbox: Sandbox, manager: Manager, mode: "log" | "later"): void {
  const command = sandbox.childCommand(mode, String(LOG.lines));
  manager.prepare(sandbox, { count: 1, command, logged: true });
}

/** In MB a second, from the child's first line until its last is in the file. */
async function throughputTo(file: string, sandbox: Sandbox): Promise<number> {
  await until("the last line is logged", () => tailOf(file).includes(`#0${LOG.lines} `));
  const loggedAtMs = nowMs();
  return (LOG.megabytes * 1000) / (loggedAtMs - (await sandbox.untilNote("print", 1)).atMs);
}

/** The child prints as soon as it starts, which may be before its manager has finished starting. */
export const logsAtStart: Trial = async (sandbox, manager) => {
  prepareToLog(sandbox, manager, "log");
  const file = manager.logFile(sandbox);
  const [, throughput] = await Promise.all([manager.start(sandbox), throughputTo(file, sandbox)]);
  await sleep(200);
  const whole = new Set(readFileSync(file, "latin1").match(/#\d{8} x{89}$/gm));
  return {
    "Log throughput during the start": throughput,
    "Log lines lost or cut, of 1,000,000": LOG.lines - whole.size,
  };
};

export const logsAfterStart: Trial = async (sandbox, manager) => {
  prepareToLog(sandbox, manager, "later");
  await manager.start(sandbox);
  const { pid } = await sandbox.untilNote("start", 1);
  await sleep(BREATH_MS);
  process.kill(pid, "SIGUSR1");
  return { "Log throughput after the start": await throughputTo(manager.logFile(sandbox), sandbox) };
};

async function descendantsLeft(
  sandbox: Sandbox,
  manager: Manager,
  end: (pid: number) => unknown,
): Promise<number> {
  await start(sandbox, manager, { count: 1, command: sandbox.childCommand("family") });
  await sandbox.untilNote("descendant", 2);
  await end((await sandbox.untilNote("start", 1)).pid);
  await sleep(AFTERMATH_MS);
  return sandbox.notes("descendant").filter(({ pid }, index) => index < 2 && isAlive(pid)).length;
}

export const stopped: Trial = async (sandbox, manager) => ({
  "Descendants left by a stop, of 2": await descendantsLeft(sandbox, manager, () =>
    manager.stop(sandbox, "first"),
  ),
});

export const crashed: Trial = async (sandbox, manager) => ({
  "Descendants left by a crash, of 2": await descendantsLeft(sandbox, manager, (pid) =>
    process.kill(pid, "SIGKILL"),
  ),
});

export const orphaned: Trial = async (sandbox, manager) => {
  await start(sandbox, manager, { count: 1, command: sandbox.childCommand() });
  const parent = parentOf((await sandbox.untilNote("start", 1)).pid);
  sandbox.killManager(parent);
  await until("the manager is gone", () => !isAlive(parent));
  await manager.revive?.(sandbox);
  await sleep(AFTERMATH_MS);
  const starts = sandbox.notes("start");
  return {
    "Copies of a child after its manager is killed and back": starts.filter(({ pid }) => isAlive(pid)).length,
    "New pids among them": starts.slice(1).filter(({ pid }) => isAlive(pid)).length,
  };
};
