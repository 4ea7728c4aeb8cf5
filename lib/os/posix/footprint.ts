import type { Libc } from "./libc.ts";

/** A struct rusage_info_v0 is 12 words of 64 bits, and the tenth is ri_phys_footprint. */
const RUSAGE_INFO_V0 = { flavor: 0, words: 12, footprint: 9 } as const;

/**
 * What Activity Monitor shows as a process's memory, on macOS. Unlike the resident size, it includes what has been
 * compressed or swapped out. Undefined if the process is gone or is another user's.
 */
export function footprintOf(libc: Pick<Libc, "call">, pid: number): number | undefined {
  const info = new BigUint64Array(RUSAGE_INFO_V0.words);
  const result = libc.call("int proc_pid_rusage(int, int, void *)", pid, RUSAGE_INFO_V0.flavor, info);
  return result === 0 ? Number(info[RUSAGE_INFO_V0.footprint]) : undefined;
}
