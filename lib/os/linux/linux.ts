import type { OperatingSystem } from "../os.ts";
import { commonParts } from "../posix/common.ts";
import { socketPair } from "../posix/pipes.ts";
import { exec } from "./exec.ts";
import { becomeSubreaper, zombieExit } from "./exits.ts";
import { LinuxHost } from "./host.ts";
import { Libc, WNOHANG } from "./libc.ts";
import { childrenOfThread, statOf } from "./proc.ts";

export function linux(): OperatingSystem {
  const libc = new Libc();
  return {
    ...commonParts(libc, "/proc/self/fd"),
    isRunning: (pid) => statOf(pid)?.dead === false,
    reapOrphans(own, onExits) {
      becomeSubreaper(libc);
      const reap = (): void => {
        const orphans = childrenOfThread(process.pid, process.pid).filter((pid) => !own().includes(pid));
        const ended = orphans.flatMap((pid) => statOf(pid) ?? []).filter(({ dead }) => dead);
        if (ended.length > 0)
          onExits(
            ended.map(({ pid, startTime }) => ({ pid, startTime, exit: zombieExit({ pid, startTime }) })),
          );
        for (const { pid } of ended) libc.call("int waitpid(int, void *, int)", pid, null, WNOHANG);
      };
      process.on("SIGCHLD", reap);
      // After an exec, some may have ended already.
      reap();
    },
    inPlace: { socketPair: () => socketPair(libc), exec: (argv, fds) => exec(libc, argv, fds) },
    openHost: (folderId) => new LinuxHost(libc, folderId),
  };
}
