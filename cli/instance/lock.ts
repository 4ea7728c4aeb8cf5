import { sleep } from "../../lib/async/wait.ts";
import type { StateFolder } from "../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";

/** Other commands hold the lock for an instant to look at it, and killed processes take one to let go. */
const TRIES = 10;
const RETRY_MS = 30;

/** The lock's descriptor, or undefined if an instance holds it. */
export async function takeLock(folder: StateFolder): Promise<number | undefined> {
  const os = await loadOperatingSystem();
  for (let tried = 1; ; tried++) {
    const fd = os.lock(folder.lockFile);
    if (fd !== undefined || tried === TRIES) return fd;
    await sleep(RETRY_MS);
  }
}
