import { closeSync, existsSync, openSync } from "node:fs";
import { codeOf } from "../../errors.ts";
import type { OperatingSystem } from "../os.ts";
import { LinuxHost } from "./host.ts";
import { Libc, WNOHANG } from "./libc.ts";
import { childrenOfThread } from "./proc.ts";

const LOCK = { shared: 1, exclusive: 2, noWait: 4 } as const;

export function linux(): OperatingSystem {
  const libc = new Libc();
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
