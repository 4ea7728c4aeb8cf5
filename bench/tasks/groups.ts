// What a task costs in a deep queue of many groups, and what listing that queue takes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Row } from "../report.ts";
import { HeartwoodContender, POOL } from "./heartwood.ts";
import { cpuMs, memoryMb, poll } from "./machine.ts";

const GROUPS = 10_000;
/** A group's tasks arrive this many in a row. */
const IN_A_ROW = 10;
const BATCH = 5000;
const DEPTHS = [100_000, 1_000_000];
/** At least this many tasks are run at each depth. */
const SAMPLE = 30_000;

/** Lists every task, and returns the command's peak resident memory. */
async function listingMb(folder: string, tasks: number): Promise<number> {
  const args = [resolve("dist", "cli.js"), "task", "list", POOL, "--state", "queued"];
  const child = spawn(process.execPath, args, { cwd: folder, stdio: ["ignore", "pipe", "inherit"] });
  let [peakKb, lines] = [0, 0];
  child.stdout.on("data", (chunk: Buffer) => {
    for (let at = chunk.indexOf("\n"); at >= 0; at = chunk.indexOf("\n", at + 1)) lines += 1;
    if (child.exitCode !== null) return;
    const status = readFileSync(`/proc/${child.pid}/status`, "utf8");
    peakKb = Number(/^VmHWM:\s+(\d+)/m.exec(status)?.[1] ?? peakKb);
  });
  await once(child, "close");
  if (lines !== tasks + 1) throw new Error(`task list printed ${lines} lines for ${tasks} tasks`);
  return peakKb / 1024;
}

/** Fills one stopped pool to each depth in turn, and lets it run a sample. The figures are keyed by depth. */
export async function measureGroups(scratchFolder: string): Promise<Row[]> {
  const folder = mkdtempSync(join(scratchFolder, "groups-"));
  const heartwood = await HeartwoodContender.start(folder, 100, { max_per_group: 2 });
  const figures: Record<string, Record<"submitUs" | "runUs" | "managerMb" | "listMb", number>> = {};
  let submitted = 0;
  try {
    const [manager = 0] = await heartwood.pids();
    for (const depth of DEPTHS) {
      await heartwood.command("stop", `pools/${POOL}`);
      const [first, goal, beforeMs] = [submitted, depth + (await heartwood.finished()), cpuMs([manager])];
      while (submitted < goal) {
        const tasks = Array.from({ length: Math.min(BATCH, goal - submitted) }, () => ({
          name: "echo",
          group: `tenant-${Math.floor(submitted++ / IN_A_ROW) % GROUPS}`,
        }));
        await heartwood.api.pools.submitTasks({ pool: POOL, tasks }, { deadlineMs: 60_000 });
      }
      const submitUs = ((cpuMs([manager]) - beforeMs) * 1000) / (goal - first);
      const listMb = await listingMb(folder, depth);
      await heartwood.command("start", `pools/${POOL}`);
      const [done, startMs] = [await heartwood.finished(), cpuMs([manager])];
      await poll("the sample has run", async () => (await heartwood.finished()) >= done + SAMPLE, 200);
      const ran = (await heartwood.finished()) - done;
      const runUs = ((cpuMs([manager]) - startMs) * 1000) / ran;
      figures[`${depth.toLocaleString("en")} queued`] = {
        submitUs,
        runUs,
        listMb,
        managerMb: memoryMb(manager),
      };
    }
  } finally {
    await heartwood.stop();
  }
  const row = (label: string, unit: string, figure: keyof (typeof figures)[string]): Row => ({
    label,
    unit,
    better: "lower",
    figures: Object.fromEntries(Object.entries(figures).map(([depth, each]) => [depth, each[figure]])),
  });
  return [
    row("The pool-manager's CPU to submit a task", "µs", "submitUs"),
    row("The pool-manager's CPU to run a task", "µs", "runUs"),
    row("The pool-manager's memory", "MB", "managerMb"),
    row("Peak memory of `task list` for the whole queue", "MB", "listMb"),
  ];
}
