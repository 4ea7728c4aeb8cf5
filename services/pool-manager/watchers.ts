import { Notifier } from "../../lib/async/notifier.ts";
import { sleep } from "../../lib/async/wait.ts";
import type { RpcError } from "../../lib/rpc/errors.ts";
import { notFound } from "../../lib/rpc/refusals.ts";
import { poolOfTask } from "../../lib/tasks/id.ts";
import { ignoreRefusal, isEnd, type StoredTask, type TaskStore } from "./store/store.ts";

/** A wait outlasts an outage of its queue. */
const UNREACHABLE_RETRY_MS = 250;
/** No store answers for more at once. */
const TASKS_PER_READ = 1000;

interface Watcher {
  /** Tasks to read again. A slow reader costs no more than this set. */
  readonly changed: Set<string>;
  readonly wantsProgress: boolean;
  readonly notifier: Notifier;
}

export function noSuchTask(id: string): RpcError {
  const message = `there is no task ${JSON.stringify(id.slice(0, 200))}; a task is forgotten once it is discarded or its pool's retention has passed, and is not found in another queue than its own`;
  return notFound("NO_SUCH_TASK", message);
}

/** The callers that are waiting for tasks to end. */
export class Watchers {
  readonly #store: TaskStore;
  readonly #byTask = new Map<string, Set<Watcher>>();

  constructor(store: TaskStore) {
    this.#store = store;
    store.listen({
      ended: (id) => this.#notify(id, true),
      missed: (pool) => {
        for (const id of this.#byTask.keys()) if (poolOfTask(id) === pool) this.#notify(id, true);
      },
    });
  }

  progressed(id: string): void {
    this.#notify(id, false);
  }

  /** Yields batches of tasks as they end, and running ones if asked, until all have ended or the signal fires. */
  async *watch(
    ids: readonly string[],
    wantsProgress: boolean,
    signal: AbortSignal,
  ): AsyncGenerator<StoredTask[]> {
    const open = new Set(ids);
    // Sorted, so that the tasks of one queue are read together.
    let unread = [...open].sort();
    const watcher: Watcher = { changed: new Set(), wantsProgress, notifier: new Notifier() };
    const hasNews = (): boolean => unread.length + watcher.changed.size > 0;
    for (const id of open) this.#byTask.set(id, (this.#byTask.get(id) ?? new Set()).add(watcher));
    try {
      while (open.size > 0 && (await watcher.notifier.until(hasNews, signal))) {
        if (signal.aborted) return;
        if (unread.length === 0) unread = [...watcher.changed];
        const asked = unread.slice(0, TASKS_PER_READ);
        // They leave the set first, so that a change during the read is not missed.
        for (const id of asked) watcher.changed.delete(id);
        const tasks = (await this.#store.read(asked).catch(ignoreRefusal)) ?? [];
        unread = unread.slice(tasks.length);
        if (tasks.length === 0) {
          await sleep(UNREACHABLE_RETRY_MS, signal);
          // What has changed meanwhile goes first, since it may be in another queue.
          for (const id of unread.splice(0)) watcher.changed.add(id);
        }
        const news: StoredTask[] = [];
        for (const [index, task] of tasks.entries()) {
          if (!task) throw noSuchTask(asked[index] ?? "");
          if (isEnd(task.state)) {
            open.delete(task.id);
            this.#forget(task.id, watcher);
          }
          if (isEnd(task.state) || (wantsProgress && task.state === "running")) news.push(task);
        }
        if (news.length > 0) yield news;
      }
    } finally {
      for (const id of open) this.#forget(id, watcher);
    }
  }

  #forget(id: string, watcher: Watcher): void {
    const watchers = this.#byTask.get(id);
    watcher.changed.delete(id);
    watchers?.delete(watcher);
    if (watchers?.size === 0) this.#byTask.delete(id);
  }

  #notify(id: string, ended: boolean): void {
    if (this.#byTask.size === 0) return;
    for (const watcher of this.#byTask.get(id) ?? []) {
      if (!ended && !watcher.wantsProgress) continue;
      watcher.changed.add(id);
      watcher.notifier.notify();
    }
  }
}
