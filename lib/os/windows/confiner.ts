import { cpus } from "node:os";
import { attempt } from "../../errors.ts";
import type { Abilities, Caps, Confinement, Confiner, Intervention, Priority } from "../confinement.ts";
import type { ProcessId } from "../os.ts";
import { abilities } from "./abilities.ts";
import { type Api, type Handle, INVALID_HANDLE, OWN_PROCESS, WindowsError } from "./api.ts";
import type { HandleStore, NamedHandle } from "./handle-store.ts";
import { Job, type JobLimits } from "./job.ts";
import type { Process } from "./process.ts";

const PRIORITY_CLASSES: Readonly<Record<Priority, number>> = {
  idle: 0x40,
  below_normal: 0x4000,
  normal: 0x20,
  above_normal: 0x8000,
  high: 0x80,
};

const WHOLE_MACHINE = 10_000;
const REFUSALS: Readonly<Record<number, Intervention["resource"]>> = { 3: "processes", 10: "memory" };
/** The key under which the overall job reports. A run's job reports under the run's id. */
const OVERALL = 0;
const OVERALL_NAME = "overall job";
/** What a child holds it as. The next `up` cannot put processes into it, for the reason that `folder-jobs.ts` gives. */
const FORMER_PREFIX = "former overall job ";

function maskOf(cores: readonly number[]): bigint {
  return cores.reduce((mask, core) => mask | (1n << BigInt(core)), 0n);
}

export interface Family {
  readonly job: Job;
  readonly main: ProcessId;
}

/** Hands limits to the runs' Job Objects, and reads from their completion port what Windows has refused. */
export class JobConfiner implements Confiner {
  /** Windows trims from a working set what is not touched, and so the very memory that has leaked. */
  readonly countsPagedOut = true;
  readonly #api: Api;
  readonly #families: ReadonlyMap<number, Family>;
  readonly #port: Handle;
  readonly #overall: Job;
  #overallCaps: Caps = {};
  /** The runs that were born inside the overall job. */
  readonly #inside = new Set<number>();
  /** The runs whose job reports to the port, each with its CPU rate. */
  readonly #rates = new Map<number, number>();
  readonly #interventions = new Map<number, Intervention>();
  #abilities: Abilities | undefined;
  #onRefusal = (_: string): void => {};

  constructor(api: Api, families: ReadonlyMap<number, Family>, store: HandleStore) {
    this.#api = api;
    this.#families = families;
    const create = "intptr_t CreateIoCompletionPort(intptr_t, intptr_t, uintptr_t, uint32_t)";
    this.#port = api.must(api.kernel, create, INVALID_HANDLE, 0, 0, 1);
    const [inherited] = store.take(OVERALL_NAME);
    this.#overall = new Job(api, { handle: inherited?.handle, onlyGroups: true });
    if (inherited) this.#movePort(this.#overall, OVERALL);
    else {
      store.keep(OVERALL_NAME, this.#overall.handle);
      this.#overall.reportTo(this.#port, OVERALL);
    }
    // Its caps could never be changed again, so its members are left to sampling.
    for (const name of store.names.filter((each) => each.startsWith(FORMER_PREFIX)))
      for (const { handle, release } of store.take(name)) {
        const former = new Job(api, { handle, onlyGroups: true });
        attempt(() => former.setLimits({}));
        former.close();
        release();
      }
  }

  /** What the run's main process has to hold for the next `up`. */
  handlesOf(run: number): NamedHandle[] {
    return this.#inside.has(run) ? [[FORMER_PREFIX + process.pid, this.#overall.handle]] : [];
  }

  /** Takes over the job of an earlier supervisor's run, with the limits that it has. */
  inherit(run: number, job: Job, member: Process): void {
    this.#movePort(job, run);
    this.#rates.set(run, job.cpuRate() ?? WHOLE_MACHINE);
    if (member.isIn(this.#overall.handle)) this.#inside.add(run);
  }

  /** Readies the job of a run that is about to be born. Returns the overall job, which must be around it. */
  admit(run: number, job: Job, confinement: Confinement): Job {
    this.#apply(run, job, confinement);
    this.#inside.add(run);
    this.#applyOverall();
    return this.#overall;
  }

  /** A job may be refused a priority that a single process is allowed, so the first process is told itself. */
  prepare({ handle }: Process, { priority, cores }: Confinement): void {
    const { kernel } = this.#api;
    if (priority) kernel.call("int SetPriorityClass(intptr_t, uint32_t)", handle, PRIORITY_CLASSES[priority]);
    if (cores) kernel.call("int SetProcessAffinityMask(intptr_t, uintptr_t)", handle, maskOf(cores));
  }

  /** Call it before the run's job is closed. */
  dismiss(run: number): void {
    if (!this.#rates.delete(run)) return;
    this.readPort();
    if (this.#inside.delete(run)) this.#applyOverall();
  }

  /**
   * Reads the jobs' notifications. Call it regularly, since every start and exit of a process is queued there too.
   * The overall job repeats what a run's job reports, so its report counts only if the run's job has made none.
   */
  readPort(): void {
    const [message, key, pid] = [new Uint32Array(1), new BigUint64Array(1), new BigUint64Array(1)];
    const take = "int GetQueuedCompletionStatus(intptr_t, void *, void *, void *, uint32_t)";
    let spawnsRefusedOverall = 0;
    while (this.#api.kernel.call(take, this.#port, message, key, pid, 0)) {
      const resource = REFUSALS[message[0] ?? 0];
      const scope = Number(key[0]) === OVERALL ? "overall" : "run";
      if (resource === "processes") spawnsRefusedOverall += scope === "overall" ? 1 : -1;
      if (resource)
        this.#note(scope === "run" ? Number(key[0]) : this.#runOf(Number(pid[0])), { resource, scope });
    }
    // A process that was never born has no pid, so no run can be named.
    if (spawnsRefusedOverall > 0)
      this.#onRefusal("has reached its overall cap on processes, and a child was refused another");
  }

  abilities(): Abilities {
    this.#abilities ??= abilities(this.#api);
    return this.#abilities;
  }

  cores(): number[] {
    const masks = new BigUint64Array(2);
    const ask = "int GetProcessAffinityMask(intptr_t, void *, void *)";
    this.#api.must(this.#api.kernel, ask, OWN_PROCESS, masks, masks.subarray(1));
    return [...Array(64).keys()].filter((core) => ((masks[0] ?? 0n) >> BigInt(core)) & 1n);
  }

  onRefusal(listener: (text: string) => void): void {
    this.#onRefusal = listener;
  }

  setOverall(caps: Caps): void {
    this.#overallCaps = caps;
    this.#applyOverall();
  }

  updateCaps(run: number, _members: readonly ProcessId[], confinement: Confinement): void {
    const job = this.#families.get(run)?.job;
    if (job) this.#apply(run, job, confinement);
  }

  intervention(run: number): Intervention | undefined {
    this.readPort();
    const latest = this.#interventions.get(run);
    this.#interventions.delete(run);
    return latest;
  }

  kill(run: number): void {
    this.#families.get(run)?.job.kill();
  }

  release(run: number): void {
    this.#interventions.delete(run);
  }

  /** There is nothing to tidy, since a Job Object is closed once its family is gone. */
  tidy(): void {}

  exactMemory(members: readonly ProcessId[]): number {
    const opened = [...this.#families.values()].flatMap(({ job }) => job.opened(members));
    return opened.reduce((sum, member) => sum + member.memory().committed, 0);
  }

  pause(): never {
    throw new Error("on Windows the system holds a CPU limit, and nothing is paused");
  }

  /**
   * A port cannot be shared with another process, so the job is taken off the last supervisor's and given ours. Where
   * that is refused, as under Wine, a breach is still found by sampling.
   */
  #movePort(job: Job, key: number): void {
    attempt(() => job.reportTo(0, 0));
    attempt(() => job.reportTo(this.#port, key));
  }

  #apply(run: number, job: Job, { caps, priority, cores }: Confinement): void {
    const limits: JobLimits = {
      memory: caps.memory,
      // Its console's conhost.exe counts as one.
      processes: caps.processes && caps.processes + 1,
      affinity: cores && maskOf(cores),
    };
    const priorityClass = priority && PRIORITY_CLASSES[priority];
    const withPriority =
      priorityClass &&
      this.#attempt(`give the priority ${priority} to more than a child's first process`, () =>
        job.setLimits({ ...limits, priorityClass }),
      );
    if (!withPriority) this.#attempt("set a Job Object's limits", () => job.setLimits(limits));

    const before = this.#rates.get(run);
    if (before === undefined) job.reportTo(this.#port, run);
    // No way to take a rate off again is documented, and a rate of 0 is refused.
    const share = caps.cpu === undefined ? WHOLE_MACHINE : (caps.cpu * 100) / (cpus().length || 1);
    const rate = Math.min(Math.ceil(share), WHOLE_MACHINE);
    if (rate !== (before ?? WHOLE_MACHINE))
      this.#attempt("cap a child's CPU use", () => job.setCpuRate(rate));
    this.#rates.set(run, rate);
  }

  #applyOverall(): void {
    const { memory, processes } = this.#overallCaps;
    this.#attempt("set the overall caps", () =>
      this.#overall.setLimits({ memory, processes: processes && processes + this.#inside.size }),
    );
  }

  #attempt(what: string, change: () => void): boolean {
    try {
      change();
      return true;
    } catch (error) {
      if (!(error instanceof WindowsError)) throw error;
      this.#onRefusal(`cannot ${what}: ${error.reason}`);
      return false;
    }
  }

  #note(run: number | undefined, intervention: Intervention): void {
    const job = run === undefined ? undefined : this.#families.get(run)?.job;
    if (run === undefined || !job || (intervention.scope === "overall" && this.#interventions.has(run)))
      return;
    this.#interventions.set(run, {
      ...intervention,
      ...(intervention.resource === "memory" && { peak: job.peakMemory() }),
    });
  }

  #runOf(pid: number): number | undefined {
    if (pid === 0) return undefined;
    for (const [run, { job, main }] of this.#families)
      if (main.pid === pid || job.members().some((member) => member.pid === pid)) return run;
    return undefined;
  }
}
