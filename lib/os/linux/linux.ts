import type { OperatingSystem } from "../os.ts";
import { commonParts } from "../posix/common.ts";
import { socketPair } from "../posix/pipes.ts";
import { exec } from "./exec.ts";
import { LinuxHost } from "./host.ts";
import { Libc } from "./libc.ts";
import { statOf } from "./proc.ts";
import { reapOrphans } from "./reaper.ts";

export function linux(): OperatingSystem {
  const libc = new Libc();
  return {
    ...commonParts(libc, "/proc/self/fd"),
    isRunning: (pid) => statOf(pid)?.dead === false,
    reapOrphans: (own, onExits) => reapOrphans(libc, own, onExits),
    inPlace: { socketPair: () => socketPair(libc), exec: (argv, fds) => exec(libc, argv, fds) },
    openHost: (folderId) => new LinuxHost(libc, folderId),
  };
}
