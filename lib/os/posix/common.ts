import { chmodSync, closeSync, existsSync, openSync, readdirSync } from "node:fs";
import { codeOf } from "../../errors.ts";
import type { OperatingSystem } from "../os.ts";
import { SocketQueue } from "./descriptor-queue.ts";
import type { Libc } from "./libc.ts";
import { closeOnExec, lacksFifos, plainPipe } from "./pipes.ts";
import { startGroup } from "./spawn.ts";

/** The same on Linux, macOS and the BSDs. */
const LOCK = { shared: 1, exclusive: 2, noWait: 4 } as const;
const WNOHANG = 1;

/**
 * The methods that Linux and the other POSIX systems share. `descriptors` is the folder that lists our open
 * descriptors.
 */
export function commonParts(
  libc: Libc,
  descriptors: string,
): Omit<OperatingSystem, "isRunning" | "reapOrphans" | "openHost"> {
  // A descriptor that we inherited, such as a lock or a pipe of our caller's, must not live on in a child.
  for (const fd of existsSync(descriptors) ? readdirSync(descriptors).map(Number) : [])
    if (fd > 2) closeOnExec(libc, fd);
  const lock = (file: string, kind: number): number | undefined => {
    const fd = openSync(file, kind === LOCK.shared ? "r" : "a", 0o600);
    try {
      libc.must("int flock(int, int)", fd, kind | LOCK.noWait);
      return fd;
    } catch (error) {
      closeSync(fd);
      if (codeOf(error) === "EAGAIN" || codeOf(error) === "EWOULDBLOCK") return undefined;
      throw error;
    }
  };
  return {
    lock: (file) => lock(file, LOCK.exclusive),
    isLocked(file) {
      if (!existsSync(file)) return false;
      const fd = lock(file, LOCK.shared);
      if (fd !== undefined) closeSync(fd);
      return fd === undefined;
    },
    pipe: (weRead) => plainPipe(libc, weRead),
    lacksFifos: (folder) => lacksFifos(libc, folder),
    startGroup,
    descriptorQueue: (ends) => new SocketQueue(libc, ends),
    reap: (pid) => void libc.call("int waitpid(int, void *, int)", pid, null, WNOHANG),
    createPrivate: (file) => openSync(file, "wx", 0o600),
    makePrivate: (folder) => chmodSync(folder, 0o700),
    // A shutdown comes as SIGTERM, and a process carries its mark whoever else lives.
    onSessionEnd() {},
  };
}
