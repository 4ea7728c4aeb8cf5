// Lets a run's main process see the orphans of its own family. It needs no native code.
import type { ProcessId } from "../os.ts";
import { slackHintOf } from "./hint.ts";
import { childrenOfThread, readProc, statOf } from "./proc.ts";

export interface Orphan extends ProcessId {
  /** Undefined in the middle of an exec, when a process shows neither its arguments nor its environment. */
  readonly environment: string | undefined;
}

/** The run's mark, unless it has been reset. A mark has 19 digits. */
function markOf(pid: number): string | undefined {
  return /^Max file locks +(\d{19}) /m.exec(readProc(`${pid}/limits`))?.[1];
}

/** An orphan passes to the same subreaper that is this process's parent, so it is one of our siblings. */
export class FamilyOrphans {
  readonly #mark = markOf(process.pid);
  readonly #hint = slackHintOf(process.pid);
  /** Siblings of other families. A pid stays here only while it stays in the list. */
  #strangers = new Set<number>();

  list(): Orphan[] {
    const strangers = new Set<number>();
    const orphans = childrenOfThread(process.ppid, process.ppid).flatMap((pid) => {
      if (pid === process.pid || this.#strangers.has(pid) || !this.#isOurs(pid)) {
        strangers.add(pid);
        return [];
      }
      const stat = statOf(pid);
      if (!stat || stat.dead) return [];
      const environment = readProc(`${pid}/cmdline`) === "" ? undefined : readProc(`${pid}/environ`);
      return { pid, startTime: stat.startTime, environment };
    });
    this.#strangers = strangers;
    return orphans;
  }

  #isOurs(pid: number): boolean {
    const mark = markOf(pid);
    return mark === undefined
      ? this.#hint !== undefined && slackHintOf(pid) === this.#hint
      : mark === this.#mark;
  }
}
