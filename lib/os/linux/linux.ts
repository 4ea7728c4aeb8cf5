import type { OperatingSystem } from "../os.ts";
import { commonParts } from "../posix/common.ts";
import { socketPair } from "../posix/pipes.ts";
import { exec } from "./exec.ts";
import { InotifyWatch } from "./folder-watch.ts";
import { LinuxHost } from "./host.ts";
import { Libc } from "./libc.ts";
import { statOf } from "./proc.ts";
import { reapOrphans } from "./reaper.ts";

const MALLOC_TRIM = "int malloc_trim(size_t)";

export function linux(): OperatingSystem {
  const libc = new Libc();
  return {
    ...commonParts(libc, "/proc/self/fd"),
    isRunning: (pid) => statOf(pid)?.dead === false,
    reapOrphans: (own, onExits) => reapOrphans(libc, own, onExits),
    inPlace: { socketPair: () => socketPair(libc), exec: (argv, fds) => exec(libc, argv, fds) },
    // musl has no such call, and needs none.
    trimMemory: () => void (libc.has(MALLOC_TRIM) && libc.call(MALLOC_TRIM, 0)),
    openFolderWatch: () => new InotifyWatch(libc),
    openHost: (folderId) => new LinuxHost(libc, folderId),
  };
}
