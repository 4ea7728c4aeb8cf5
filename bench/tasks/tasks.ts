// The task benchmark: Heartwood as shipped beside BullMQ, and what a deep queue costs.
import { deepStrictEqual } from "node:assert";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { median, type Row } from "../report.ts";
import { REDIS_SETTINGS, startBullMq } from "./bullmq.ts";
import type { Contender, StartContender } from "./contender.ts";
import { HeartwoodContender, POOL } from "./heartwood.ts";
import { cpuMs, diskMb, memoryMb, poll } from "./machine.ts";
import { COMMAND_ROW, LIBRARY } from "./targets.ts";

const TASKS = 20_000;
const BATCH = 500;
const RUNS = 3;
const ROUND_TRIPS = 1000;
/** The larger is the default `max_queued`, so that queue is full. */
const DEPTHS = [100_000, 1_000_000];

const CONTENDERS: Record<string, StartContender> = {
  Heartwood: HeartwoodContender.start,
  "BullMQ, synced": (folder, atOnce) => startBullMq(REDIS_SETTINGS.synced, folder, atOnce),
  "BullMQ, memory only": (folder, atOnce) => startBullMq(REDIS_SETTINGS.memoryOnly, folder, atOnce),
};

interface Cost {
  readonly perSecond: number;
  /** In the queue, its workers and this process, which submits. */
  readonly cpuUs: number;
}

async function costOf(contender: Contender, tasks: number, work: () => Promise<void>): Promise<Cost> {
  const pids = [process.pid, ...(await contender.pids())];
  const [startMs, startCpuMs] = [performance.now(), cpuMs(pids)];
  await work();
  return {
    perSecond: (tasks * 1000) / (performance.now() - startMs),
    cpuUs: ((cpuMs(pids) - startCpuMs) * 1000) / tasks,
  };
}

async function submit(contender: Contender, tasks: number): Promise<void> {
  for (let first = 0; first < tasks; first += BATCH)
    await contender.submit(Array.from({ length: BATCH }, (_, index) => ({ n: first + index })));
}

async function throughputOf(contender: Contender): Promise<Cost> {
  const goal = (await contender.finished()) + TASKS;
  return costOf(contender, TASKS, async () => {
    await submit(contender, TASKS);
    await poll("every result is stored", async () => (await contender.finished()) >= goal);
  });
}

/** From the command's start to its exit. NaN for a contender that has no command. */
async function commandRateOf(contender: Contender): Promise<number> {
  if (!contender.runFromCommand) return Number.NaN;
  const payloads = Array.from({ length: TASKS }, (_, n) => ({ n }));
  const startMs = performance.now();
  await contender.runFromCommand(payloads);
  return (TASKS * 1000) / (performance.now() - startMs);
}

async function roundTripMs(contender: Contender): Promise<number> {
  const times: number[] = [];
  for (let n = 0; n < ROUND_TRIPS; n++) {
    const startMs = performance.now();
    const result = await contender.run({ n });
    times.push(performance.now() - startMs);
    deepStrictEqual(result, { n });
  }
  return median(times);
}

/** The contenders take turns, so that a change in the machine's load falls on all of them. */
async function inTurns<T>(
  contenders: ReadonlyMap<string, Contender>,
  measure: (contender: Contender) => Promise<T>,
): Promise<(pick: (run: T) => number) => Row["figures"]> {
  const runs = new Map([...contenders.keys()].map((name) => [name, [] as T[]]));
  for (let run = 0; run < RUNS; run++)
    for (const [name, contender] of contenders) runs.get(name)?.push(await measure(contender));
  return (pick) => Object.fromEntries([...runs].map(([name, each]) => [name, median(each.map(pick))]));
}

/** Each figure is the median of three runs. Run it from the package's folder, after a build. */
export async function measureTasks(scratchFolder: string): Promise<Row[]> {
  const rows: Row[] = [];
  for (const atOnce of [100, 1]) {
    const contenders = new Map<string, Contender>();
    try {
      for (const [name, start] of Object.entries(CONTENDERS))
        contenders.set(name, await start(mkdtempSync(join(scratchFolder, "tasks-")), atOnce));
      const costs = await inTurns(contenders, throughputOf);
      const shape = `${atOnce} at a time in each worker`;
      rows.unshift(
        { label: `Tasks, ${shape}`, unit: "/s", better: "higher", figures: costs((run) => run.perSecond) },
        { label: `CPU per task, ${shape}`, unit: "µs", better: "lower", figures: costs((run) => run.cpuUs) },
      );
      if (atOnce > 1) continue;
      const byLibrary = costs((run) => run.perSecond);
      const { Heartwood: byCommand = Number.NaN } = (await inTurns(contenders, commandRateOf))(
        (rate) => rate,
      );
      rows.push({
        label: COMMAND_ROW,
        unit: "/s",
        better: "higher",
        // BullMQ has no command, so its figures are those of its library.
        figures: { ...byLibrary, Heartwood: byCommand, [LIBRARY]: byLibrary.Heartwood ?? Number.NaN },
      });
      const times = await inTurns(contenders, roundTripMs);
      rows.push({ label: "Round trip, median", unit: "ms", better: "lower", figures: times((ms) => ms) });
    } finally {
      for (const contender of contenders.values()) await contender.stop();
    }
  }
  return rows;
}

async function measureDepth(folder: string, depth: number) {
  const heartwood = await HeartwoodContender.start(folder, 100);
  const statusMs = async (): Promise<number> => {
    const startMs = performance.now();
    await heartwood.command("status");
    return performance.now() - startMs;
  };
  try {
    await heartwood.command("stop", `pools/${POOL}`);
    const filling = await costOf(heartwood, depth, () => submit(heartwood, depth));
    const [manager = 0] = await heartwood.pids();
    const size = { memoryMb: memoryMb(manager), diskMb: diskMb(heartwood.stateDir) };
    const times = [await statusMs()];
    await heartwood.command("start", `pools/${POOL}`);
    times.push(await statusMs(), await statusMs());
    const done = await heartwood.finished();
    const emptying = await costOf(heartwood, depth - done, () =>
      poll("the queue is empty", async () => (await heartwood.finished()) >= depth, 50),
    );
    return { filling, emptying, ...size, statusMs: Math.max(...times) };
  } finally {
    await heartwood.stop();
  }
}

/** Fills a stopped pool to each depth, and then lets it run. The figures are keyed by depth. */
export async function measureQueueDepth(scratchFolder: string): Promise<Row[]> {
  type Figures = Awaited<ReturnType<typeof measureDepth>>;
  const byDepth: [string, Figures][] = [];
  for (const depth of DEPTHS) {
    const folder = mkdtempSync(join(scratchFolder, "depth-"));
    byDepth.push([`${depth.toLocaleString("en")} queued`, await measureDepth(folder, depth)]);
  }
  const row = (label: string, unit: string, pick: (figures: Figures) => number): Row => ({
    label,
    unit,
    better: "lower",
    figures: Object.fromEntries(byDepth.map(([depth, figures]) => [depth, pick(figures)])),
  });
  return [
    row("Time to submit a task", "µs", ({ filling }) => 1e6 / filling.perSecond),
    row("Time to run a task", "µs", ({ emptying }) => 1e6 / emptying.perSecond),
    row("CPU per task, for both", "µs", ({ filling, emptying }) => filling.cpuUs + emptying.cpuUs),
    row("The pool-manager's memory", "MB", (figures) => figures.memoryMb),
    row("The state folder", "MB", (figures) => figures.diskMb),
    row("`status`, the slowest of three", "ms", (figures) => figures.statusMs),
  ];
}
