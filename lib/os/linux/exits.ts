import { closeSync, readlinkSync } from "node:fs";
import { codeOf } from "../../errors.ts";
import type { Exit, ProcessId } from "../os.ts";
import { exitOf } from "../posix/wait-status.ts";
import { type Libc, poll } from "./libc.ts";
import { statOfSame } from "./proc.ts";

const PR_SET_CHILD_SUBREAPER = 36;
const SYS_PIDFD_OPEN = 434;
const PIDFD_GET_INFO = 0xc040ff0b;
const PIDFD_INFO = { bytes: 64, exitFlag: 8, exitOffset: 60 } as const;
const POLL_MS = 100;

/** A zombie shows its status in /proc, but to those who may not trace it, it shows 0. */
function zombieStatus(target: ProcessId): number | undefined {
  try {
    readlinkSync(`/proc/${target.pid}/exe`);
  } catch (error) {
    if (codeOf(error) !== "ENOENT") return undefined;
  }
  const stat = statOfSame(target);
  return stat?.dead ? stat.waitStatus : undefined;
}

export function zombieExit(target: ProcessId): Exit {
  const status = zombieStatus(target);
  return status === undefined ? { kind: "unknown" } : exitOf(status);
}

/** Orphans below this process then become its children, and not init's. */
export function becomeSubreaper(libc: Libc): void {
  libc.must("int prctl(int, long, long, long, long)", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
}

/** From Linux 6.15 a pidfd keeps the status of a process that has been reaped. */
function reapedStatus(libc: Libc, pidfd: number): number | undefined {
  const info = Buffer.alloc(PIDFD_INFO.bytes);
  info.writeUInt8(PIDFD_INFO.exitFlag);
  const known = libc.call("int ioctl(int, unsigned long, void *)", pidfd, PIDFD_GET_INFO, info) === 0;
  return known && info.readUInt8() & PIDFD_INFO.exitFlag
    ? info.readInt32LE(PIDFD_INFO.exitOffset)
    : undefined;
}

/** Watches a process that need not be our child. Returns what ends the watch, or undefined if it is gone. */
export function watchExit(
  libc: Libc,
  target: ProcessId,
  mayOpenDescriptor: boolean,
  onExit: (exit: Exit) => void,
): (() => void) | undefined {
  const pidfd = mayOpenDescriptor
    ? libc.call("long syscall(long, int, int)", SYS_PIDFD_OPEN, target.pid, 0)
    : -1;
  // Only a check made after the pidfd is open proves that it refers to this process.
  if (!statOfSame(target)) {
    if (pidfd >= 0) closeSync(pidfd);
    return undefined;
  }
  const finish = (): void => {
    const status = zombieStatus(target) ?? (pidfd >= 0 ? reapedStatus(libc, pidfd) : undefined);
    onExit(status === undefined ? { kind: "unknown" } : exitOf(status));
  };
  if (pidfd < 0) {
    // Before Linux 5.3, under a filter that refuses the call, or at the limit of open files.
    const timer = setInterval(() => (statOfSame(target)?.dead ?? true) && finish(), POLL_MS);
    return () => clearInterval(timer);
  }
  const poller = poll(pidfd, "readable", finish);
  return () => {
    poller.close();
    closeSync(pidfd);
  };
}
