import type { Exit, ExitWatch, ProcessId } from "../lib/os/os.ts";

/** A new supervisor takes longer than this between seeing that a child is gone and looking up its exit. */
const POLL_MS = 5;
/** The last supervisor has dealt with all but the latest exits. */
const MAX_KEPT = 1000;

type Ended = ProcessId & { readonly exit: Exit };

/** Where orphans do not pass to the launcher, it watches every child, and records the exits that no supervisor sees. */
export class ExitRecorder {
  readonly #exits: ExitWatch;
  readonly #record: (exits: readonly Ended[]) => void;
  /** The start time of each watched process, by pid. */
  readonly #watched = new Map<number, string>();
  #ended: Ended[] = [];
  #poller: NodeJS.Timeout | undefined;

  constructor(exits: ExitWatch, record: (exits: readonly Ended[]) => void) {
    this.#exits = exits;
    this.#record = record;
  }

  watch({ pid, startTime }: ProcessId): void {
    // First, since an earlier process may have had this pid.
    this.#collect();
    if (this.#exits.watch(pid)) this.#watched.set(pid, startTime);
  }

  /** Call it when a supervisor has ended. It records the exits so far, and each later one until `stop`. */
  start(): void {
    this.#flush();
    this.#poller ??= setInterval(() => this.#flush(), POLL_MS).unref();
  }

  stop(): void {
    clearInterval(this.#poller);
    this.#poller = undefined;
  }

  #collect(): void {
    for (const [pid, exit] of this.#exits.takeAll()) {
      this.#ended.push({ pid, startTime: this.#watched.get(pid) ?? "", exit });
      this.#watched.delete(pid);
    }
    this.#ended = this.#ended.slice(-MAX_KEPT);
  }

  #flush(): void {
    this.#collect();
    if (this.#ended.length > 0) this.#record(this.#ended.splice(0));
  }
}
