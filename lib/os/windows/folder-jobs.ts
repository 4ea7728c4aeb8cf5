// The Job Objects around all of a state folder's processes. Their names are known in every session, so whatever else is
// lost, no process of the folder can be overlooked.
import type { ProcessId } from "../os.ts";
import { type Api, ERROR, type Handle } from "./api.ts";
import { isOwnedByUs, withPrivateAttributes } from "./files.ts";
import type { HandleStore } from "./handle-store.ts";
import { Job } from "./job.ts";
import { Process, RIGHTS } from "./process.ts";

/**
 * A job is nested for good in the jobs of the process that first used it, such as Task Scheduler's, and then takes no
 * process from outside those. So each `up` makes one of its own, under the first number that is free.
 */
const MOST_JOBS = 64;
const ALL_ACCESS = 0x1f_001f;
const STORE_PREFIX = "folder job ";

export class FolderJobs {
  /**
   * The name of one that is closed to us, because it is another account's or an elevated process's. An object that
   * merely has that name looks the same.
   */
  outOfReach: string | undefined;
  readonly #api: Api;
  readonly #names: readonly string[];
  readonly #free: string[] = [];
  /** By name. */
  readonly #jobs = new Map<string, Job>();
  #own: Job | undefined;

  constructor(api: Api, folderId: string) {
    this.#api = api;
    this.#names = Array.from({ length: MOST_JOBS }, (_, index) => `Global\\heartwood-${folderId}-${index}`);
    for (const name of this.#names) if (!this.#open(name)) this.#free.push(name);
    // The launcher of version 0.1.0 holds this one, and its children take a moment to end in an upgrade.
    this.#open(`Local\\heartwood-${folderId}`);
  }

  /** Returns the job that new processes go into: the last supervisor's if the store has it, and otherwise a new one. */
  claim(store: HandleStore): Job {
    const index = this.#names.findIndex((_, each) => store.has(STORE_PREFIX + each));
    for (const { handle } of store.take(STORE_PREFIX + index)) this.#api.close(handle);
    this.#own = this.#jobs.get(this.#names[index] ?? "") ?? this.#create(store);
    return this.#own;
  }

  members(): ProcessId[] {
    return [...this.#jobs.values()].flatMap((job) => job.members());
  }

  around(member: Process): Handle[] {
    return [...this.#jobs.values()].map(({ handle }) => handle).filter((job) => member.isIn(job));
  }

  /**
   * Kills a process that the last call of `members` found. If an earlier `up` left it and it is closed to us, all in
   * its job are killed, which takes no right to the process. Otherwise it would run beside its replacement.
   */
  kill(target: ProcessId): void {
    const job = [...this.#jobs.values()].find((each) => each.hasSeen(target));
    if (!job) return;
    for (const member of job.opened([target])) member.kill();
    if (job !== this.#own && Process.refuses(this.#api, target.pid, RIGHTS.terminate)) job.kill();
  }

  /** False if there is no such job. */
  #open(name: string): boolean {
    const api = this.#api;
    const handle = api.kernel.call("intptr_t OpenJobObjectW(uint32_t, int, str16)", ALL_ACCESS, 0, name);
    if (handle === 0 && api.lastError() === ERROR.fileNotFound) return false;
    if (handle !== 0 && (name.startsWith("Local") || isOwnedByUs(api, handle))) {
      this.#jobs.set(name, new Job(api, { handle, onlyGroups: true }));
      return true;
    }
    if (handle !== 0) api.close(handle);
    this.outOfReach ??= name;
    return true;
  }

  #create(store: HandleStore): Job {
    const api = this.#api;
    const [name] = this.#free;
    if (name === undefined)
      throw new Error(`processes of ${MOST_JOBS} killed instances still run; end some in Task Manager`);
    const handle = withPrivateAttributes(api, (attributes) =>
      api.must(api.kernel, "intptr_t CreateJobObjectW(void *, str16)", attributes, name),
    );
    if (!isOwnedByUs(api, handle)) throw new Error(`another account has taken the name ${name}`);
    store.keep(STORE_PREFIX + this.#names.indexOf(name), handle);
    const job = new Job(api, { handle, onlyGroups: true });
    this.#jobs.set(name, job);
    return job;
  }
}
