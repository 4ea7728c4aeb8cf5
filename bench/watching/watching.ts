// Heartwood alone: real processes that ping once a second, at two sizes, and then under a storm and a flood.
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "yaml";
import { median, type Row } from "../report.ts";
import { nowMs, Sandbox } from "../sandbox.ts";
import { command } from "../supervising/managers/heartwood.ts";
import { SILENCED, senderOf, silence } from "./senders.ts";

const SIZES = [100, 1000];
const QUIET_MS = 30_000;
const FLOOD_MS = 10_000;

type Figures = (readonly [label: string, unit: string, figure: number])[];

/** The longest that `status` takes, from its start to its exit, while something else goes on. */
async function slowestStatus(sandbox: Sandbox, during: Promise<unknown>): Promise<number> {
  let over = false;
  const done = during.finally(() => {
    over = true;
  });
  let slowestMs = 0;
  do {
    const askedAtMs = nowMs();
    await command(sandbox, "status");
    slowestMs = Math.max(slowestMs, nowMs() - askedAtMs);
  } while (!over);
  await done;
  return slowestMs;
}

async function measure(sandbox: Sandbox, count: number): Promise<Figures> {
  sandbox.write("heartwood.yaml", stringify({ children: { sender: senderOf(sandbox, count) } }));
  const askedAtMs = nowMs();
  await command(sandbox, "up", "-d");
  await sandbox.untilNote("start", count);
  const [first, last] = [1, count].map((number) => sandbox.notes("start")[number - 1]?.atMs ?? askedAtMs) as [
    number,
    number,
  ];
  await sleep(QUIET_MS / 3);
  const cpuPercent = await sandbox.cpuPercent(QUIET_MS);
  const memoryMb = sandbox.memoryMb();
  const lateMs = await silence(sandbox);
  await sandbox.untilNote("start", count + SILENCED);

  const crashes = count / 2;
  const crashedAtMs = nowMs();
  for (const { pid } of sandbox.notes("start").slice(0, crashes)) process.kill(pid, "SIGKILL");
  const recovered = sandbox.untilNote("start", count + SILENCED + crashes);
  const stormStatusMs = await slowestStatus(sandbox, recovered);
  const stormMs = (await recovered).atMs - crashedAtMs;

  await command(sandbox, "add", "flood", "--", ...sandbox.childCommand("log", "0"));
  const floodStatusMs = await slowestStatus(sandbox, sleep(FLOOD_MS));
  return [
    ["Start, for each child", "ms", (last - first) / (count - 1)],
    ["Memory", "MB", memoryMb],
    ["CPU for each heartbeat", "ms", (cpuPercent * 10) / count],
    ["Silence acted on after its deadline, median", "ms", median(lateMs)],
    ["Silence acted on after its deadline, worst of 20", "ms", Math.max(...lateMs)],
    ["Half of them killed at once, until all are back", "s", stormMs / 1000],
    ["Slowest `status` meanwhile", "ms", stormStatusMs],
    ["Slowest `status` under a log flood", "ms", floodStatusMs],
    ["False alarms in all of this", "", sandbox.notes("stop").length - SILENCED],
  ];
}

export async function measureWatching(scratch: string): Promise<Row[]> {
  const rows = new Map<string, Row>();
  for (const count of SIZES) {
    for (const [label, unit, figure] of await Sandbox.use(scratch, (sandbox) => measure(sandbox, count))) {
      const figures = { ...rows.get(label)?.figures, [`${count.toLocaleString("en")} senders`]: figure };
      rows.set(label, { label, unit, better: "lower", figures });
    }
  }
  return [...rows.values()];
}
