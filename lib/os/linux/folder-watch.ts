// Tells when a folder's path may lead elsewhere, or its entries have changed. It calls inotify itself, because Node.js
// also asks for every write to a file in a watched folder. The kernel then walks all of that folder's cached names as
// the watch is set, which takes milliseconds for /tmp, and any program that writes there wakes the watcher.
import { closeSync, constants } from "node:fs";
import { dirname } from "node:path";
import type { FolderWatch } from "../os.ts";
import type { Poller } from "../posix/libc.ts";
import { type Libc, O_CLOEXEC, poll } from "./libc.ts";

/** From <sys/inotify.h>. */
const IN = {
  attrib: 0x4,
  movedFrom: 0x40,
  movedTo: 0x80,
  create: 0x100,
  delete: 0x200,
  deleteSelf: 0x400,
  moveSelf: 0x800,
  dontFollow: 0x200_0000,
  maskAdd: 0x2000_0000,
} as const;
/** A link on the way is watched itself, since a deploy may replace it. */
const ON_THE_WAY = IN.deleteSelf | IN.moveSelf | IN.dontFollow | IN.maskAdd;
const AT_THE_END = ON_THE_WAY | IN.attrib | IN.movedFrom | IN.movedTo | IN.create | IN.delete;
/** Earlier events are read and dropped. Any beyond this size end the new watch at once. */
const READ_BYTES = 64 * 1024;

/** These folders, and all those above them. */
function foldersTo(paths: readonly string[]): string[] {
  const folders = new Set(paths);
  for (const folder of folders) folders.add(dirname(folder));
  return [...folders];
}

export class InotifyWatch implements FolderWatch {
  isWatching = false;
  readonly #libc: Libc;
  #queue: { readonly fd: number; readonly poller: Poller } | undefined;
  #watches: readonly number[] = [];

  constructor(libc: Libc) {
    this.#libc = libc;
  }

  watch(paths: readonly string[]): void {
    this.#queue ??= this.#open();
    if (!this.#queue) return;
    const { fd, poller } = this.#queue;
    const events = Buffer.allocUnsafe(READ_BYTES);
    this.#libc.call("long read(int, void *, size_t)", fd, events, events.length);
    // A folder that is watched already keeps its number.
    const watches = foldersTo(paths).map((folder) => {
      const mask = paths.includes(folder) ? AT_THE_END : ON_THE_WAY;
      return this.#libc.call("int inotify_add_watch(int, const char *, uint32_t)", fd, folder, mask);
    });
    for (const old of this.#watches)
      if (!watches.includes(old)) this.#libc.call("int inotify_rm_watch(int, int)", fd, old);
    this.#watches = watches;
    this.isWatching = !watches.includes(-1);
    poller.start();
  }

  close(): void {
    this.#queue?.poller.close();
    if (this.#queue) closeSync(this.#queue.fd);
    [this.#queue, this.#watches, this.isWatching] = [undefined, [], false];
  }

  /** Undefined while the user has no inotify instance to spare. */
  #open(): { fd: number; poller: Poller } | undefined {
    const fd = this.#libc.call("int inotify_init1(int)", constants.O_NONBLOCK | O_CLOEXEC);
    if (fd === -1) return undefined;
    const poller = poll(fd, "readable", () => {
      this.isWatching = false;
      poller.stop();
    });
    return { fd, poller };
  }
}
