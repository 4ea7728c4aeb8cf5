// A process's priority and cores. Both are inherited by all that it starts.
import { writeFileSync } from "node:fs";
import { setPriority } from "node:os";
import { NICE } from "../../posix/nice.ts";
import { type Libc, ownLimit } from "../libc.ts";
import { readProc } from "../proc.ts";

const MASK_BYTES = 1024;
const CAP_SYS_NICE = 23n;
const RLIMIT_NICE = 13;

export function usableCores(libc: Libc): number[] {
  const mask = Buffer.alloc(MASK_BYTES);
  libc.must("int sched_getaffinity(int, size_t, void *)", 0, MASK_BYTES, mask);
  return Array.from({ length: MASK_BYTES * 8 }, (_, core) => core).filter(
    (core) => mask.readUInt8(core >> 3) & (1 << (core & 7)),
  );
}

/** Throws if it is refused. */
export function setCores(libc: Libc, pid: number, cores: readonly number[]): void {
  const mask = Buffer.alloc(MASK_BYTES);
  for (const core of cores) mask.writeUInt8(mask.readUInt8(core >> 3) | (1 << (core & 7)), core >> 3);
  libc.must("int sched_setaffinity(int, size_t, void *)", pid, MASK_BYTES, mask);
}

/** Throws if it is refused. */
export function setNice(pid: number, nice: number): void {
  setPriority(pid, nice);
  try {
    // Where the kernel schedules each session as a group, a process's nice counts only within its session.
    writeFileSync(`/proc/${pid}/autogroup`, String(nice), { flag: "r+" });
  } catch {
    // Most kernels that run services have no such groups.
  }
}

export function mayRaisePriority(libc: Libc): boolean {
  const capabilities = BigInt(`0x${/^CapEff:\s+(\w+)/m.exec(readProc("self/status"))?.[1] ?? 0}`);
  // In a user namespace of its own, the capability does not reach the scheduler.
  const inFirstNamespace = /^(\s*0\s+0\s+4294967295\s*)?$/.test(readProc("self/uid_map"));
  const limit = ownLimit(libc, RLIMIT_NICE);
  return (
    (inFirstNamespace && ((capabilities >> CAP_SYS_NICE) & 1n) === 1n) || (limit[0] ?? 0n) >= 20 - NICE.high
  );
}
