// Lets a worker see all that it has started, and so on down, through a Job Object around itself.
import type { ProcessId } from "../os.ts";
import { type Api, type Handle, OWN_PROCESS } from "./api.ts";
import { creatorOf, environmentOf } from "./inspect.ts";
import { Job } from "./job.ts";

const MOST_LOOKS = 5;

export interface Descendant extends ProcessId {
  /** Undefined once its parent has ended. */
  readonly parent: number | undefined;
}

/**
 * Puts this process into a new job, inside those that it is in, and returns a handle that is never closed. All that it
 * starts from then on is born in that job, and cannot leave.
 */
export function encloseOwnProcess(api: Api): Handle {
  const { handle } = new Job(api, { onlyGroups: true });
  api.must(api.kernel, "int AssignProcessToJobObject(intptr_t, intptr_t)", handle, OWN_PROCESS);
  return handle;
}

export class Descendants {
  readonly #api: Api;
  readonly #job: Job;

  /** `job` is from `encloseOwnProcess`, in any thread. */
  constructor(api: Api, job: Handle) {
    this.#api = api;
    this.#job = new Job(api, { handle: api.copy(job), onlyGroups: true });
  }

  /** Those that live and can be opened. One that was listed before stays until it has let go of its files. */
  list(): Descendant[] {
    const members = this.#job.opened(this.#members());
    const startTimes = new Map(members.map(({ id }) => [id.pid, BigInt(id.startTime)]));
    return members
      .filter(({ id }) => id.pid !== process.pid)
      .map((member) => {
        const creator = creatorOf(this.#api, member);
        const createdAt = startTimes.get(creator);
        // A younger process has only been given the creator's pid.
        const isParent = createdAt !== undefined && createdAt <= BigInt(member.id.startTime);
        return { ...member.id, parent: isParent ? creator : undefined };
      });
  }

  /** For one that the last `list` gave, whose pid can pass to no other until the next. */
  environmentOf({ pid }: ProcessId): string | undefined {
    return environmentOf(this.#api, pid);
  }

  /** Kills those of these that the last `list` gave. */
  kill(targets: readonly ProcessId[]): void {
    for (const member of this.#job.opened(targets)) member.kill();
  }

  close(): void {
    this.#job.close();
  }

  /** A member that could not be opened may have just started another and ended, so that calls for another look. */
  #members(): ProcessId[] {
    for (let looks = 1; ; looks++) {
      const members = this.#job.members();
      if (looks === MOST_LOOKS || members.every(({ startTime }) => startTime !== "")) return members;
    }
  }
}
