import type { OperatingSystem } from "../os.ts";
import { commonParts } from "./common.ts";
import { ExitQueue } from "./exit-queue.ts";
import { FreeBsdMarks } from "./freebsd-mark.ts";
import { PortableHost } from "./host.ts";
import { Libc } from "./libc.ts";
import { listOne } from "./ps.ts";

/** For macOS and any other POSIX system that is not Linux. */
export function portable(): OperatingSystem {
  const libc = new Libc();
  return {
    ...commonParts(libc, "/dev/fd"),
    isRunning: (pid) => listOne(pid)?.dead === false,
    // Only a Linux container makes us pid 1.
    reapOrphans() {},
    openExitWatch: () => ExitQueue.open(libc, process),
    openHost: (folderId) =>
      new PortableHost(
        libc,
        folderId,
        process.platform === "freebsd" ? new FreeBsdMarks(libc, folderId) : undefined,
      ),
  };
}
