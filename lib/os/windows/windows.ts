import type { OperatingSystem } from "../os.ts";
import { Api } from "./api.ts";
import { createPrivate, isLocked, lock, makePrivate } from "./files.ts";
import { FolderJobs } from "./folder-jobs.ts";
import { startGroup } from "./group.ts";
import { HandleStore } from "./handle-store.ts";
import { WindowsHost } from "./host.ts";
import { openPipe } from "./pipes.ts";
import { Process } from "./process.ts";
import { onSessionEnd } from "./session.ts";
import { CONSOLE } from "./spawn.ts";
import { Waits } from "./waits.ts";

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
    // Windows has no zombies.
    reapOrphans() {},
    reap() {},
    lacksFifos: () => false,
    openHost(folderId, launcher) {
      const folderJobs = new FolderJobs(api, folderId);
      const store = new HandleStore(api, folderId, launcher, () => folderJobs.members());
      return new WindowsHost(api, waits, folderJobs, store);
    },
  };
}
