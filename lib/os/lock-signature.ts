// Lets a command on Linux see that a state folder is locked without loading native code, which takes it 7 ms.
import { ftruncateSync, readFileSync, readlinkSync, writeSync } from "node:fs";

/** Writes in a lock file where its lock can be seen. */
export function signLock(lockFd: number): void {
  if (process.platform !== "linux") return;
  try {
    ftruncateSync(lockFd);
    writeSync(lockFd, `${process.pid} ${lockFd}\n`);
  } catch {
    // The disk is full, and commands take the slow way.
  }
}

/** True if the kernel shows that the signer holds the lock. False says nothing: ask the operating system then. */
export function isSeenLocked(file: string): boolean {
  if (process.platform !== "linux") return false;
  try {
    const [, pid, fd] = /^(\d+) (\d+)\n$/.exec(readFileSync(file, "utf8")) ?? [];
    return (
      readlinkSync(`/proc/${pid}/fd/${fd}`) === file &&
      /^lock:.* FLOCK .* WRITE /m.test(readFileSync(`/proc/${pid}/fdinfo/${fd}`, "utf8"))
    );
  } catch {
    return false;
  }
}
