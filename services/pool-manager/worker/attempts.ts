import { AsyncLocalStorage } from "node:async_hooks";
import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { Subprocesses } from "../../../lib/os/subprocesses.ts";
import type { Result, Running } from "./runner.ts";
import { watchSpawns } from "./spawns.ts";
import { tagStandardStreams } from "./task-output.ts";

/** An aborted task has this long to end its subprocesses gently. Killing them lets one that waits for them end. */
const ABORT_GRACE_MS = 1000;

/** The mark of a helper that the module starts as it loads, which keeps its orphans from being taken for a task's. */
const NO_ATTEMPT = "module";

interface Attempt {
  readonly task: string;
  isOver: boolean;
  /** Set at its first spawn. `unreferenced` are the children that it has asked to outlive it. */
  spawned?: { readonly mark: string; readonly pids: Set<number>; readonly unreferenced: Set<number> };
}

/** A thread's owner, which ends all that the thread has started when the thread ends. */
export interface ThreadOwner {
  /** Begins every mark of this thread's. */
  readonly mark: string;
  /** Called before each spawn and whenever the thread's children change, with those that live. */
  tell(pids: number[]): void;
}

/** Tags each attempt's output, and ends its subprocesses with it. What a module does as it loads is no attempt's. */
export class Attempts {
  readonly #subprocesses = new Subprocesses();
  /** It slows every promise, so it is used only where attempts overlap. */
  readonly #context: AsyncLocalStorage<Attempt> | undefined;
  readonly #owner: ThreadOwner | undefined;
  readonly #children = new Set<number>();
  #latest: Attempt | undefined;

  constructor(overlap: boolean, owner?: ThreadOwner) {
    this.#context = overlap ? new AsyncLocalStorage() : undefined;
    this.#owner = owner;
    watchSpawns({ before: () => this.#mark(), after: (child, pid) => this.#follow(child, pid) });
    tagStandardStreams(() => this.#current?.task);
  }

  /**
   * The result comes only once the attempt's subprocesses are gone. `work` ends by calling back, since each promise
   * is slow where attempts overlap.
   */
  run(task: string, work: (finish: (result: Result) => void) => void, abort: () => void): Running {
    const attempt: Attempt = { task, isOver: false };
    let grace: NodeJS.Timeout | undefined;
    const end = ({ mark, pids, unreferenced }: NonNullable<Attempt["spawned"]>): Promise<void> =>
      this.#subprocesses.end({ mark, pids: [...pids], spared: grace ? [] : [...unreferenced] });
    this.#latest = attempt;
    const result = new Promise<Result>((resolve) => {
      const finish = (value: Result): void => {
        attempt.isOver = true;
        clearTimeout(grace);
        resolve(attempt.spawned ? end(attempt.spawned).then(() => value) : value);
      };
      if (this.#context) this.#context.run(attempt, work, finish);
      else work(finish);
    });
    return {
      result,
      abort() {
        grace ??= setTimeout(() => attempt.spawned && void end(attempt.spawned), ABORT_GRACE_MS);
        abort();
      },
    };
  }

  get #current(): Attempt | undefined {
    const attempt = this.#context ? this.#context.getStore() : this.#latest;
    return attempt?.isOver ? undefined : attempt;
  }

  #mark(): string {
    const attempt = this.#current;
    this.#owner?.tell([...this.#children]);
    if (!attempt) return this.#owner?.mark ?? NO_ATTEMPT;
    attempt.spawned ??= {
      mark: `${this.#owner?.mark ?? ""}${randomUUID()}`,
      pids: new Set(),
      unreferenced: new Set(),
    };
    return attempt.spawned.mark;
  }

  #follow(child: ChildProcess, pid: number): void {
    // One of the wrapped functions may call another.
    if (this.#children.has(pid)) return;
    const spawned = this.#current?.spawned;
    this.#children.add(pid);
    spawned?.pids.add(pid);
    this.#owner?.tell([...this.#children]);
    child.once("exit", () => {
      for (const pids of [this.#children, spawned?.pids, spawned?.unreferenced]) pids?.delete(pid);
      this.#owner?.tell([...this.#children]);
    });
    const unref = child.unref.bind(child);
    child.unref = () => {
      if (spawned?.pids.has(pid)) spawned.unreferenced.add(pid);
      unref();
    };
  }
}
