import { closeSync, existsSync, openSync } from "node:fs";
import { codeOf } from "../../errors.ts";
import type { OperatingSystem } from "../os.ts";
import { LinuxHost } from "./host.ts";
import { Libc, WNOHANG } from "./libc.ts";
import { plainPipe } from "./pipes.ts";
import { childrenOfThread, numbersIn, statOf } from "./proc.ts";

const [F_SETFD, FD_CLOEXEC] = [2, 1];
const LOCK = { shared: 1, exclusive: 2, noWait: 4 } as const;

export function linux(): OperatingSystem {
  const libc = new Libc();
  // A descriptor that we inherited, such as a lock or a pipe of our caller's, must not live on in a child.
  for (const fd of numbersIn("/proc/self/fd"))
    if (fd > 2) libc.call("int fcntl(int, int, int)", fd, F_SETFD, FD_CLOEXEC);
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
    isRunning: (pid) => statOf(pid)?.dead === false,
    pipe: () => plainPipe(libc),
    reapOrphans(own) {
      process.on("SIGCHLD", () => {
        for (const pid of childrenOfThread(process.pid, process.pid)) {
          if (!own().includes(pid)) libc.call("int waitpid(int, void *, int)", pid, null, WNOHANG);
        }
      });
    },
    openHost: (folderId) => new LinuxHost(libc, folderId),
  };
}
