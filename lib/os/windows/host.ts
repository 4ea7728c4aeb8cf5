import { randomUUID } from "node:crypto";
import {
  type Exit,
  type FamilyHead,
  type InputPipe,
  type OutputPipe,
  type Pipe,
  type ProcessHost,
  type ProcessId,
  type PseudoTerminal,
  SpawnError,
  type SpawnRequest,
  type TerminalRequest,
  type Usage,
} from "../os.ts";
import { type Api, OWN_PROCESS } from "./api.ts";
import { shellCommand } from "./command-line.ts";
import { type Family, JobConfiner } from "./confiner.ts";
import { Interrupter } from "./interrupt/interrupter.ts";
import { Job } from "./job.ts";
import { openInput, openOutput, openPipe, PIPE_BYTES } from "./pipes.ts";
import { Process } from "./process.ts";
import { systemProgram } from "./program.ts";
import { CONSOLE, createProcess } from "./spawn.ts";
import { openTerminal } from "./terminal.ts";
import type { Waits } from "./waits.ts";

/** Node.js has 8,192 descriptors here, and a run can take four: three pipes and its log file. */
const MOST_RUNS = 2000;
/** Stands for the run of a process that an earlier supervisor left. */
const NO_RUN = 0;

interface LiveFamily extends Family {
  /** Whether the end of the process that was spawned has been told. */
  ended: boolean;
  interrupted: boolean;
  /** The one that was spawned, until a pid file names another. */
  main: ProcessId;
}

/** A family is a Job Object. Closing it, as Windows does when this process ends, kills what is in it. */
export class WindowsHost implements ProcessHost {
  /** No process outlives the supervisor, so each supervisor counts as a new boot. */
  readonly bootId = randomUUID();
  readonly endsWithSupervisor = true;
  readonly confiner: JobConfiner;
  readonly #api: Api;
  readonly #waits: Waits;
  readonly #interrupter: Interrupter;
  readonly #everything: Job;
  readonly #families = new Map<number, LiveFamily>();
  readonly #scratch = Buffer.allocUnsafe(PIPE_BYTES);

  /** `everything` is the job around all of a state folder's processes, those of earlier supervisors too. */
  constructor(api: Api, waits: Waits, everything: Job) {
    this.#api = api;
    this.#waits = waits;
    this.#everything = everything;
    this.#interrupter = new Interrupter(api, waits);
    this.confiner = new JobConfiner(api, this.#families);
    // A detached process ignores Ctrl-C, and its children would inherit that.
    api.kernel.call("int SetConsoleCtrlHandler(void *, int)", null, 0);
  }

  shellCommand(script: string): string[] {
    return shellCommand(systemProgram("cmd.exe"), script);
  }

  loginCommand(): undefined {
    return undefined;
  }

  findUser(): never {
    throw new SpawnError(
      "user",
      "cannot be used: on Windows every child runs as the user who runs Heartwood",
    );
  }

  /** MOST_RUNS leaves room for every run's log. */
  canKeepOpen(): boolean {
    return true;
  }

  checkRoom(): void {
    if (this.#families.size >= MOST_RUNS)
      throw new Error(`on Windows, Heartwood has room for ${MOST_RUNS} children`);
  }

  spawn(request: SpawnRequest, onExit: (exit: Exit) => void): ProcessId {
    const { run, confinement } = request;
    if (run === NO_RUN)
      return this.#watch(createProcess(this.#api, { ...request, jobs: [], flags: CONSOLE.none }), onExit);
    const job = new Job(this.#api);
    try {
      const overall = confinement ? [this.confiner.admit(run, job, confinement)] : [];
      const jobs = [this.#everything, ...overall, job].map(({ handle }) => handle);
      const prepare = confinement && ((born: Process): void => this.confiner.prepare(born, confinement));
      const flags = request.terminal === undefined ? CONSOLE.own : CONSOLE.pseudo;
      const born = createProcess(this.#api, { ...request, jobs, flags, prepare });
      const main = this.#watch(born, (exit) => {
        family.ended = true;
        this.#look(run);
        onExit(exit);
      });
      const family = { job, main, ended: false, interrupted: false };
      this.#families.set(run, family);
      return main;
    } catch (error) {
      this.confiner.dismiss(run);
      job.close();
      throw error;
    }
  }

  /** Only a member of one of our families can be adopted, as when a pid file names it. */
  adopt(main: ProcessId, onExit: (exit: Exit) => void): boolean {
    const family = this.#familyOf(main);
    const found = this.isAlive(main) && Process.open(this.#api, main.pid);
    if (!family || !found) return false;
    family.main = main;
    this.#watch(found, onExit);
    return true;
  }

  isAlive(target: ProcessId): boolean {
    const members = this.#familyOf(target)?.job.members() ?? [];
    return members.some(({ pid }) => pid === target.pid);
  }

  families(heads: readonly FamilyHead[]): Map<number, ProcessId[]> {
    this.confiner.readPort();
    return new Map(heads.map(({ run }) => [run, this.#look(run)]));
  }

  marked(): Map<number, ProcessId[]> {
    const all = this.#everything.members();
    const byRun = new Map([...this.#families.keys()].map((run) => [run, this.#look(run)]));
    const claimed = new Set([...byRun.values()].flat().map(({ pid }) => pid));
    byRun.set(
      NO_RUN,
      all.filter(({ pid }) => !claimed.has(pid)),
    );
    return new Map([...byRun].filter(([, members]) => members.length > 0));
  }

  /** No descendant can leave its job. */
  strays(): ProcessId[] {
    return [];
  }

  /**
   * SIGKILL ends the whole family. SIGINT and SIGTERM send Ctrl-C to all of it. SIGCONT is ignored, since no process
   * is ever paused.
   */
  signal(target: ProcessId, signal: string): void {
    if (signal === "SIGCONT") return;
    const family = this.#familyOf(target);
    if (signal === "SIGKILL") {
      if (family) family.job.kill();
      else for (const leftover of this.#everything.opened([target])) leftover.kill();
    } else if (family && (target.pid === family.main.pid || !family.interrupted)) {
      // The members that outlast the main process get no second Ctrl-C, which many programs take as an order to quit
      // at once.
      family.interrupted = true;
      this.#interrupter.send(family.job.opened(family.job.members()));
    }
  }

  usage(members: readonly ProcessId[] | "self"): Usage {
    const measure = (all: readonly Process[], cpuMs: number): Usage => ({
      cpuMs,
      memoryBytes: all.reduce((sum, each) => sum + each.memory().workingSet, 0),
      handles: all.reduce((sum, each) => sum + each.handleCount(), 0),
    });
    if (members === "self") {
      const { user, system } = process.cpuUsage();
      return measure([new Process(this.#api, OWN_PROCESS, process.pid)], (user + system) / 1000);
    }
    const { job } =
      [...this.#families.values()].find((family) => members.some((member) => family.job.hasSeen(member))) ??
      {};
    return measure(job?.opened(members) ?? [], job?.cpuMs() ?? 0);
  }

  /** No child outlives this process, so no pipe needs a name. */
  openOutput(_name: string | null, onData: (bytes: Buffer) => void): Pipe<OutputPipe> {
    return openOutput(this.#api, this.#scratch, onData);
  }

  openInput(): Pipe<InputPipe> {
    return openInput(this.#api);
  }

  openTerminal({ size }: TerminalRequest, onData: (bytes: Buffer) => void): PseudoTerminal {
    return openTerminal(this.#api, this.#scratch, size, onData);
  }

  socketPair(): [number, number] {
    const { ours, theirs } = openPipe(this.#api, "link");
    return [ours, theirs];
  }

  #watch(found: Process, onExit: (exit: Exit) => void): ProcessId {
    this.#waits.watch(found, (exit) => {
      found.close();
      onExit(exit);
    });
    return found.id;
  }

  #familyOf(target: ProcessId): LiveFamily | undefined {
    for (const family of this.#families.values()) {
      const { job, main } = family;
      if (job.hasSeen(target) || (main.pid === target.pid && main.startTime === target.startTime))
        return family;
    }
    return undefined;
  }

  /** Returns the run's members. It closes the family's job once the main process has ended and no member is left. */
  #look(run: number): ProcessId[] {
    const family = this.#families.get(run);
    const members = family?.job.members() ?? [];
    if (family?.ended && members.length === 0) {
      this.confiner.dismiss(run);
      this.#families.delete(run);
      family.job.close();
    }
    return members;
  }
}
