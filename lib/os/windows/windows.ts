import type { OperatingSystem } from "../os.ts";
import { Api, WindowsError } from "./api.ts";
import { createPrivate, isLocked, lock, makePrivate } from "./files.ts";
import { startGroup } from "./group.ts";
import { HandleStore } from "./handle-store.ts";
import { WindowsHost } from "./host.ts";
import { Job } from "./job.ts";
import { openPipe } from "./pipes.ts";
import { Process } from "./process.ts";
import { onSessionEnd } from "./session.ts";
import { CONSOLE } from "./spawn.ts";
import { Waits } from "./waits.ts";

/**
 * The job around all of a state folder's processes. Windows takes a moment to kill those that end with a supervisor,
 * and while the launcher keeps this job's name alive, the next one can wait for them here.
 */
function folderJob(api: Api, folderId: string): Job {
  try {
    return new Job(api, { name: `Local\\heartwood-${folderId}` });
  } catch (error) {
    if (!(error instanceof WindowsError)) throw error;
    // The name is another account's, as when `doctor` is run beside an elevated instance.
    return new Job(api);
  }
}

export function windows(): OperatingSystem {
  if (process.arch === "ia32") throw new Error("on Windows, Heartwood needs a 64-bit Node.js");
  const api = new Api();
  const waits = new Waits(api);
  return {
    lock: (file) => lock(api, file),
    isLocked: (file) => isLocked(api, file),
    isRunning(pid) {
      const found = Process.open(api, pid);
      const running = found?.isRunning() ?? false;
      found?.close();
      return running;
    },
    pipe: (weRead) => openPipe(api, weRead ? "output" : "input"),
    startGroup: (request) => startGroup(api, waits, request, CONSOLE.shared),
    createPrivate: (file) => createPrivate(api, file),
    makePrivate: (folder) => makePrivate(api, folder),
    onSessionEnd: (listener) => onSessionEnd(api, listener),
    holdFolderJob: (folderId) => void folderJob(api, folderId),
    // Windows has no zombies.
    reapOrphans() {},
    reap() {},
    lacksFifos: () => false,
    openHost: (folderId, launcher) =>
      new WindowsHost(api, waits, folderJob(api, folderId), new HandleStore(api, folderId, launcher)),
  };
}
