// Ends a launcher and its supervisor that no longer answer, and touches no child.

import { existsSync, readdirSync, readFileSync, readlinkSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../../lib/async/wait.ts";
import { attempt } from "../../lib/errors.ts";
import { STOP_FILE } from "../../lib/instance/launcher-protocol.ts";
import type { StateFolder } from "../../lib/instance/state-folder.ts";
import { isLocked } from "./find.ts";

/** A launcher looks for the stop file at least every 5 s. */
const WAIT = { tries: 160, pauseMs: 50 } as const;

function holdsLock(pid: string, file: string): boolean {
  const isLock = (fd: string): boolean =>
    readlinkSync(`/proc/${pid}/fd/${fd}`) === file &&
    /^lock:.* FLOCK .* WRITE /m.test(readFileSync(`/proc/${pid}/fdinfo/${fd}`, "utf8"));
  // It may have ended, or be another user's.
  return attempt(() => readdirSync(`/proc/${pid}/fd`).some(isLock)) ?? false;
}

/** Linux shows who holds a lock, so even a frozen launcher can be ended. */
function killHolders(folder: StateFolder): void {
  if (process.platform !== "linux" || !existsSync(folder.lockFile)) return;
  const file = realpathSync.native(folder.lockFile);
  // One may have just ended.
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name) && holdsLock(name, file)))
    attempt(() => process.kill(Number(pid), "SIGKILL"));
}

/** Returns whether the lock is free. */
export async function endLauncher(folder: StateFolder): Promise<boolean> {
  if (process.platform !== "linux") folder.write(STOP_FILE, "");
  try {
    for (let tried = 0; tried < WAIT.tries; tried++) {
      killHolders(folder);
      await sleep(WAIT.pauseMs);
      if (!(await isLocked(folder))) return true;
    }
    return false;
  } finally {
    rmSync(join(folder.path, STOP_FILE), { force: true });
  }
}
