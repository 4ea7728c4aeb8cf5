import { type FSWatcher, watch } from "node:fs";

/** The system does not report every change: not one made from another host, nor a mount over a folder. */
export const TRUSTED_MS = 30_000;

/**
 * Says when some files are worth looking at, so that those which nobody touches need not be polled. Where they cannot
 * be watched, as when one is missing, they always are. That is so on every system but Linux: on Windows a watch would
 * keep the folder from being removed.
 */
export class FileChanges {
  /** Called at the first change since `take`. */
  onChange = (): void => {};
  readonly #paths: () => readonly string[];
  #watchers: FSWatcher[] = [];
  #watchedAtMs = 0;

  constructor(paths: () => readonly string[]) {
    this.#paths = paths;
  }

  /** Whether `onChange` will tell of the next change. */
  get isWatching(): boolean {
    return this.#watchers.length > 0;
  }

  /** Whether any of them may have changed since this last returned true. Look at them after the call. */
  take(nowMs = performance.now()): boolean {
    if (this.isWatching && nowMs - this.#watchedAtMs < TRUSTED_MS) return false;
    this.close();
    this.#watchedAtMs = nowMs;
    // The first change ends the watch, so a file that is written all the time costs one event for each look.
    const onEvent = (): void => {
      this.close();
      this.onChange();
    };
    try {
      for (const path of process.platform === "linux" ? this.#paths() : [])
        this.#watchers.push(watch(path, { persistent: false }, onEvent).on("error", onEvent));
    } catch {
      this.close();
    }
    return true;
  }

  close(): void {
    for (const watcher of this.#watchers) watcher.close();
    this.#watchers = [];
  }
}
