// Lets a command on Linux see that a state folder is locked without loading native code, which takes it 7 ms.
import { ftruncateSync, readFileSync, readlinkSync, realpathSync, writeSync } from "node:fs";

/** Writes our pid and the lock's descriptor into the lock file, so that a command can find the lock in /proc. */
export function signLock(lockFd: number): void {
  if (process.platform !== "linux") return;
  try {
    ftruncateSync(lockFd);
    writeSync(lockFd, `${process.pid} ${lockFd}\n`);
  } catch {
    // The disk is full, and commands take the slow way.
  }
}

/**
 * True if /proc shows that the process named in the file holds the lock. False proves nothing: call
 * `OperatingSystem.isLocked` then.
 */
export function isSeenLocked(file: string): boolean {
  if (process.platform !== "linux") return false;
  try {
    const [, pid, fd] = /^(\d+) (\d+)\n$/.exec(readFileSync(file, "utf8")) ?? [];
    return (
      readlinkSync(`/proc/${pid}/fd/${fd}`) === realpathSync.native(file) &&
      /^lock:.* FLOCK .* WRITE /m.test(readFileSync(`/proc/${pid}/fdinfo/${fd}`, "utf8"))
    );
  } catch {
    return false;
  }
}
