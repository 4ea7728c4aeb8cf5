import { type Controller, sleep } from "../../../lib/async/wait.ts";
import type { FamilyHead, ProcessHost, ProcessId } from "../../../lib/os/os.ts";

const LONGEST_POLL_MS = 50;
/** How long to wait for a process that we may not signal. It may end by itself, as when its parent has ended. */
export const REFUSED_PATIENCE_MS = 300;
/** A process with much memory takes seconds to die. */
const KILL_PATIENCE_MS = 5000;

/** Finds, signals and waits for whole families. Lookups that are asked for together share one scan. */
export class Families {
  readonly #host: ProcessHost;
  #batch: { heads: FamilyHead[]; result: Promise<Map<number, ProcessId[]>> } | undefined;

  constructor(host: ProcessHost) {
    this.#host = host;
  }

  async members(head: FamilyHead): Promise<ProcessId[]> {
    if (!this.#batch) {
      const heads: FamilyHead[] = [];
      const result = new Promise<void>((resolve) => setImmediate(resolve)).then(() => {
        this.#batch = undefined;
        return this.#host.families(heads);
      });
      this.#batch = { heads, result };
    }
    this.#batch.heads.push(head);
    return (await this.#batch.result).get(head.run) ?? [];
  }

  /** A stopped process cannot act on a signal, so each one is sent SIGCONT as well. */
  signal(members: readonly ProcessId[], signal: string): void {
    for (const member of members) {
      this.#host.signal(member, signal);
      if (signal !== "SIGKILL") this.#host.signal(member, "SIGCONT");
    }
  }

  /** Whether there are members, and we may signal none of them. */
  areOutOfReach(members: readonly ProcessId[]): boolean {
    return members.length > 0 && members.every((member) => this.#host.refusesSignals?.(member));
  }

  /**
   * Polls the family, and resolves to true once it is empty. It resolves to false if `waiting` is aborted, or if
   * `shouldWait`, which is given the members at each poll, returns false.
   */
  async untilGone(
    head: FamilyHead,
    waiting: Controller | undefined,
    shouldWait: (members: ProcessId[], waitedMs: number) => boolean,
  ): Promise<boolean> {
    // The waits are added up, so that time in which we were frozen does not count.
    let waitedMs = 0;
    for (let pollMs = 1; !waiting?.isAborted; pollMs = Math.min(pollMs * 2, LONGEST_POLL_MS)) {
      const members = await this.members(head);
      if (members.length === 0) return true;
      if (!shouldWait(members, waitedMs)) return false;
      await sleep(pollMs, waiting?.signal);
      waitedMs += pollMs;
    }
    return false;
  }

  /** Sends SIGKILL at every poll, which also catches new forks. Resolves to the members that survive it. */
  async kill(head: FamilyHead, patienceMs = KILL_PATIENCE_MS): Promise<ProcessId[]> {
    let living: ProcessId[] = [];
    const gone = await this.untilGone(head, undefined, (members, waitedMs) => {
      this.signal(members, "SIGKILL");
      if (waitedMs < REFUSED_PATIENCE_MS) return true;
      living = members.filter((member) => this.#host.isAlive(member));
      return living.length === 0 || (waitedMs < patienceMs && !this.areOutOfReach(living));
    });
    return gone ? [] : living;
  }
}
