import { sleep } from "../../../lib/async/wait.ts";
import type { FamilyHead, ProcessHost, ProcessId } from "../../../lib/os/os.ts";

const LONGEST_POLL_MS = 50;

/** Finds, signals and waits for whole families. Looks that are asked for together share one scan. */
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

  /** A frozen process cannot act on a signal, so each is woken too. */
  signal(members: readonly ProcessId[], signal: string): void {
    for (const member of members) {
      this.#host.signal(member, signal);
      if (signal !== "SIGKILL") this.#host.signal(member, "SIGCONT");
    }
  }

  /** Resolves to true when the family is empty, or to false when the signal fires. `each` sees the members at every look. */
  async untilGone(
    head: FamilyHead,
    signal: AbortSignal | undefined,
    each?: (members: ProcessId[]) => void,
  ): Promise<boolean> {
    for (let pollMs = 1; !signal?.aborted; pollMs = Math.min(pollMs * 2, LONGEST_POLL_MS)) {
      const members = await this.members(head);
      if (members.length === 0) return true;
      each?.(members);
      await sleep(pollMs, signal);
    }
    return false;
  }

  /** Kills at every look, which also catches what is forked meanwhile. */
  async kill(head: FamilyHead): Promise<void> {
    await this.untilGone(head, undefined, (members) => this.signal(members, "SIGKILL"));
  }
}
