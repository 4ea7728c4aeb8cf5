import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const TIMEOUT_MS = 600_000;

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export async function poll(what: string, check: () => Promise<boolean>, everyMs = 10): Promise<void> {
  const giveUpAtMs = performance.now() + TIMEOUT_MS;
  while (!(await check())) {
    if (performance.now() > giveUpAtMs) throw new Error(`gave up waiting until ${what}`);
    await sleep(everyMs);
  }
}

/** The CPU time that these processes have used, in all their threads. */
export function cpuMs(pids: readonly number[]): number {
  const ticks = pids.flatMap((pid) => {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    return stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .slice(11, 13);
  });
  return ticks.reduce((sum, each) => sum + Number(each) * 10, 0);
}

/** Proportional set size. */
export function memoryMb(pid: number): number {
  return Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1]) / 1024;
}

export function diskMb(folder: string): number {
  const files = readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, String(name))));
  return files.reduce((sum, { size }) => sum + size, 0) / 1024 ** 2;
}
