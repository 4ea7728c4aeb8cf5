// What each of Heartwood's own processes holds, to show whether it levels off.
import { statSync } from "node:fs";
import { join } from "node:path";
import { descriptorsOf, readProc } from "../lib/os/linux/proc.ts";
import type { Sandbox } from "./sandbox.ts";
import { SERVICES } from "./scenario.ts";

const TICKS_PER_SECOND = 100;
const WIDTH = 30;
const NAMES = [...SERVICES, "launcher"];

export const USAGE_HEADING = [
  "Each cell: age of the process in s, resident MB, descriptors, database KB + its write-ahead log KB",
  `     s ${NAMES.map((name) => name.padEnd(WIDTH)).join("")}`.trimEnd(),
].join("\n");

export function usageRow(sandbox: Sandbox, atSeconds: number): string {
  const alive = sandbox.alive();
  const uptimeSeconds = Number.parseFloat(readProc("uptime"));
  const cells = NAMES.map((name) => {
    const seen = alive.find(({ path }) => path === `system/${name}`);
    if (!seen) return "down";
    const residentMb = Number(/^VmRSS:\s*(\d+)/m.exec(readProc(`${seen.pid}/status`))?.[1] ?? 0) / 1024;
    const ageSeconds = uptimeSeconds - seen.startTicks / TICKS_PER_SECOND;
    const stored = [".db", ".db-wal"].flatMap((suffix) => {
      const stats = statSync(join(sandbox.stateDir, name + suffix), { throwIfNoEntry: false });
      return stats ? Math.round(stats.size / 1024) : [];
    });
    return `${ageSeconds.toFixed(0)}s ${residentMb.toFixed(0)}MB ${descriptorsOf(seen.pid)}fd ${stored.join("+")}`;
  });
  return `${atSeconds.toFixed(0).padStart(6)} ${cells.map((cell) => cell.padEnd(WIDTH)).join("")}`.trimEnd();
}
