import type { ProcessId } from "../../os.ts";
import { readProc, statOfSame } from "../proc.ts";

/** The sum of these lines of a /proc file, or undefined if it lacks one. */
function bytesIn(text: string, ...names: string[]): number | undefined {
  const kilobytes = names.map((name) => Number(new RegExp(`^${name}:\\s+(\\d+) kB`, "m").exec(text)?.[1]));
  return kilobytes.some(Number.isNaN) ? undefined : 1024 * kilobytes.reduce((sum, each) => sum + each, 0);
}

/**
 * The members' proportional share of anonymous and shared memory. Pages of files are left out, since a
 * cgroup would drop those rather than kill.
 */
export function exactMemory(members: readonly ProcessId[]): number {
  let shares = 0;
  let largestHidden = 0;
  for (const { pid } of members.filter(statOfSame)) {
    const rollup = readProc(`${pid}/smaps_rollup`);
    const share = bytesIn(rollup, "Pss_Anon", "Pss_Shmem") ?? bytesIn(rollup, "Pss");
    if (share !== undefined) shares += share;
    else largestHidden = Math.max(largestHidden, bytesIn(readProc(`${pid}/status`), "RssAnon") ?? 0);
  }
  // The processes that we may not inspect could be sharing all their memory, so only the largest of them is counted.
  return Math.max(shares, largestHidden);
}
