import koffi from "koffi";
import { attempt } from "../../errors.ts";
import type { ProcessId } from "../os.ts";
import { type Api, ERROR, type Handle, pack, unpack } from "./api.ts";
import { KILLED_CODE } from "./exits.ts";
import { Process } from "./process.ts";
import { systemProgram } from "./program.ts";

const CLASS = { accounting: 1, pids: 3, port: 7, limits: 9, cpuRate: 15 } as const;
const LIMIT = {
  processes: 0x8,
  affinity: 0x10,
  priority: 0x20,
  memory: 0x200,
  /** A crash ends the process, where it might have waited for someone to close a dialog. */
  dieOnException: 0x400,
  killOnClose: 0x2000,
} as const;
const CPU_RATE = { enable: 1, hardCap: 4 } as const;
const FIRST_PIDS = 64;
/** What Wine gives as the creation time of a process that is still loading. The next supervisor would read another. */
const UNSET_START_TIME = String(0x5555_5555_5555_5555n);
/** Windows counts time in steps of 100 ns. */
const STEPS_PER_MS = 10_000;

const LIMITS = koffi.struct({
  basic: koffi.struct({
    times: koffi.array("int64_t", 2),
    flags: "uint32_t",
    workingSet: koffi.array("size_t", 2),
    processes: "uint32_t",
    affinity: "uintptr_t",
    priorityClass: "uint32_t",
    schedulingClass: "uint32_t",
  }),
  io: koffi.array("uint64_t", 6),
  processMemory: "size_t",
  memory: "size_t",
  peakProcessMemory: "size_t",
  peakMemory: "size_t",
});
const ACCOUNTING = koffi.struct({
  user: "int64_t",
  kernel: "int64_t",
  thisPeriod: koffi.array("int64_t", 2),
  counts: koffi.array("uint32_t", 4),
});

export interface JobLimits {
  /** Committed bytes. */
  readonly memory?: number;
  readonly processes?: number;
  readonly affinity?: bigint;
  readonly priorityClass?: number;
}

/** A Job Object. No process can leave it, and all that they start are born in it. */
export class Job {
  readonly handle: Handle;
  readonly #api: Api;
  readonly #baseFlags: number;
  /** By pid. A process leaves the job's own list a moment before it has let go of its files. */
  readonly #seen = new Map<number, { process: Process; isConsoleHost: boolean }>();
  #inaccessible: number[] = [];

  /**
   * Unless it `onlyGroups` them, a job kills its processes when the last handle to it is closed. With `handle`, this is
   * a job that exists, and keeps its limits.
   */
  constructor(api: Api, { handle, onlyGroups }: { handle?: Handle; onlyGroups?: boolean } = {}) {
    this.#api = api;
    this.#baseFlags = onlyGroups ? 0 : LIMIT.killOnClose | LIMIT.dieOnException;
    this.handle = handle ?? api.must(api.kernel, "intptr_t CreateJobObjectW(void *, str16)", null, null);
    if (handle === undefined) this.setLimits({});
  }

  /** Replaces them all. Throws a WindowsError if one is refused. */
  setLimits({ memory, processes, affinity, priorityClass }: JobLimits): void {
    const flags =
      this.#baseFlags |
      (memory ? LIMIT.memory : 0) |
      (processes ? LIMIT.processes : 0) |
      (affinity ? LIMIT.affinity : 0) |
      (priorityClass ? LIMIT.priority : 0);
    const basic = {
      flags,
      processes: processes ?? 0,
      affinity: affinity ?? 0,
      priorityClass: priorityClass ?? 0,
    };
    this.#set(CLASS.limits, pack(LIMITS, { basic, memory: memory ?? 0 }));
  }

  /** In hundredths of a percent of the whole machine. */
  setCpuRate(rate: number): void {
    this.#set(CLASS.cpuRate, Uint32Array.of(CPU_RATE.enable | CPU_RATE.hardCap, rate));
  }

  /** Undefined if it has none. */
  cpuRate(): number | undefined {
    const answer = attempt(() => this.#query(CLASS.cpuRate, Buffer.alloc(8)));
    return answer && answer.readUInt32LE(0) & CPU_RATE.enable ? answer.readUInt32LE(4) : undefined;
  }

  /** A job has one port at most. The port 0 takes that one away. */
  reportTo(port: Handle, key: number): void {
    this.#set(CLASS.port, BigInt64Array.of(BigInt(key), BigInt(port)));
  }

  /** The living processes, without the conhost.exe that Windows adds for each console. */
  members(): ProcessId[] {
    // Ended processes are dropped before the list is read, so that one that starts another and then ends cannot hide
    // it.
    for (const [pid, { process }] of this.#seen) {
      if (process.isRunning()) continue;
      process.close();
      this.#seen.delete(pid);
    }
    this.#inaccessible = [];
    for (const pid of this.#pids()) {
      if (this.#seen.has(pid)) continue;
      const process = Process.open(this.#api, pid);
      if (process?.isIn(this.handle) && process.id.startTime !== UNSET_START_TIME) {
        const isConsoleHost = process.program().toLowerCase() === systemProgram("conhost.exe").toLowerCase();
        this.#seen.set(pid, { process, isConsoleHost });
      } else {
        // It may also have just ended, after starting another. Either way the job is not yet known to be empty.
        process?.close();
        this.#inaccessible.push(pid);
      }
    }
    const living = [...this.#seen.values()].filter(({ isConsoleHost }) => !isConsoleHost);
    return [
      ...living.map(({ process }) => process.id),
      ...this.#inaccessible.map((pid) => ({ pid, startTime: "" })),
    ];
  }

  /** Whether the last look found it. */
  hasSeen({ pid, startTime }: ProcessId): boolean {
    if (startTime === "") return this.#inaccessible.includes(pid);
    return this.#seen.get(pid)?.process.id.startTime === startTime;
  }

  /**
   * The targets that the last call of `members` found, and that still run. The job owns their handles, so do not
   * close them.
   */
  opened(targets: readonly ProcessId[]): Process[] {
    const found = targets
      .filter((target) => this.hasSeen(target))
      .flatMap(({ pid }) => this.#seen.get(pid)?.process ?? []);
    return found.filter((process) => process.isRunning());
  }

  /** The job's CPU time, including that of the processes that have ended. */
  cpuMs(): number {
    const { user, kernel } = unpack<Record<"user" | "kernel", number>>(
      ACCOUNTING,
      this.#query(CLASS.accounting, pack(ACCOUNTING)),
    );
    return (Number(user) + Number(kernel)) / STEPS_PER_MS;
  }

  peakMemory(): number {
    return unpack<{ peakMemory: number }>(LIMITS, this.#query(CLASS.limits, pack(LIMITS))).peakMemory;
  }

  kill(): void {
    this.#api.kernel.call("int TerminateJobObject(intptr_t, uint32_t)", this.handle, KILLED_CODE);
  }

  close(): void {
    for (const { process } of this.#seen.values()) process.close();
    this.#seen.clear();
    this.#api.close(this.handle);
  }

  /** The answer is two counts, those in the job and those listed, and then the pids. */
  #pids(): number[] {
    for (let room = FIRST_PIDS; ; room *= 4) {
      const list = this.#query(CLASS.pids, Buffer.alloc(8 + room * 8));
      const [assigned, listed] = [list.readUInt32LE(0), list.readUInt32LE(4)];
      if (assigned <= room && listed < room)
        return Array.from({ length: listed }, (_, index) => list.readUInt32LE(8 + index * 8));
    }
  }

  #query(kind: number, into: Buffer): Buffer {
    const ask = "int QueryInformationJobObject(intptr_t, int, void *, uint32_t, void *)";
    if (
      this.#api.kernel.call(ask, this.handle, kind, into, into.length, null) ||
      this.#api.lastError() === ERROR.moreData
    )
      return into;
    throw this.#api.failure("QueryInformationJobObject");
  }

  #set(kind: number, value: ArrayBufferView): void {
    const set = "int SetInformationJobObject(intptr_t, int, void *, uint32_t)";
    this.#api.must(this.#api.kernel, set, this.handle, kind, value, value.byteLength);
  }
}
