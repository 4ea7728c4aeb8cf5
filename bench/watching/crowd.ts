// 10,000 real processes that each ping once a second over one connection, of which a few then fall silent.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "yaml";
import { portOf } from "../../lib/instance/endpoints.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import type { Row, Targets } from "../report.ts";
import { nowMs, Sandbox } from "../sandbox.ts";
import { command } from "../supervising/managers/heartwood.ts";
import { SILENCED, senderOf, silence } from "./senders.ts";

const SENDERS = 10_000;
/** What the supervisor asks for to run that many. */
const OPEN_FILES = 2 * SENDERS;
/** For the next start. All of them may take minutes on a slow machine. */
const START_PATIENCE_MS = 30_000;
const SETTLE_MS = 3000;
const QUIET_MS = 15_000;

const WATCHED = "Senders watched with no false alarm";
export const CROWD_TARGETS: Targets = { [WATCHED]: { must: { figure: SENDERS }, aim: { figure: 50_000 } } };

/** Reads the collector's counter. */
async function heartbeatsHeard(sandbox: Sandbox): Promise<number> {
  const instance = new StateFolder(sandbox.path(".heartwood")).readInstance();
  if (!instance) throw new Error("Heartwood is not running");
  const reply = await fetch(`http://127.0.0.1:${portOf(instance, "heartbeat-collector", "http")}/metrics`);
  const text = await reply.text();
  return Number(/^heartwood_heartbeats_total\{.*via="gateway".*\} (\d+)$/m.exec(text)?.[1]);
}

async function measure(sandbox: Sandbox): Promise<Row[]> {
  sandbox.write("heartwood.yaml", stringify({ children: { sender: senderOf(sandbox, SENDERS) } }));
  const askedAtMs = nowMs();
  await command(sandbox, "up", "-d", "--no-wait");
  // Reading that many notes is slow, so it is done seldom.
  const waitedMs = (): number => nowMs() - (sandbox.notes("start").at(-1)?.atMs ?? askedAtMs);
  while (sandbox.notes("start").length < SENDERS && waitedMs() < START_PATIENCE_MS) await sleep(1000);
  const starts = sandbox.notes("start").slice(0, SENDERS);
  const startMs = (starts[SENDERS - 1]?.atMs ?? Number.POSITIVE_INFINITY) - askedAtMs;
  await sleep(SETTLE_MS);
  const [heardBefore, beforeMs] = [await heartbeatsHeard(sandbox), nowMs()];
  const cpuPercent = await sandbox.cpuPercent(QUIET_MS);
  const perSecond = (((await heartbeatsHeard(sandbox)) - heardBefore) * 1000) / (nowMs() - beforeMs);
  // An overloaded Heartwood blames nobody, so no false alarm means little unless a true one is still raised.
  const lateMs = await silence(sandbox);
  const caught = lateMs.filter(Number.isFinite).length;
  const falseAlarms = sandbox.notes("stop").length - caught;
  const row = (label: string, unit: string, figure: number, better: Row["better"] = "lower"): Row => ({
    label,
    unit,
    better,
    figures: { Heartwood: figure },
  });
  return [
    row(WATCHED, "", caught === SILENCED ? starts.length - falseAlarms : 0, "higher"),
    row("False alarms", "", falseAlarms),
    row("Heartbeats that reach the collector", "/s", perSecond, "higher"),
    row("Start them all", "s", startMs / 1000),
    row("CPU, of one core", "%", cpuPercent),
    row("Memory", "MB", sandbox.memoryMb()),
    row(`Silence acted on after its deadline, worst of ${SILENCED}`, "ms", Math.max(...lateMs)),
  ];
}

export function measureCrowd(scratch: string): Promise<Row[]> {
  const limit = Number(/^Max open files\s+(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1]);
  if (limit < OPEN_FILES)
    throw new Error(`${SENDERS} senders need a limit of ${OPEN_FILES} open files (ulimit -n)`);
  return Sandbox.use(scratch, measure);
}
