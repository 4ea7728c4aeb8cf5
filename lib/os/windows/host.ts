import {
  type Exit,
  type FamilyHead,
  type InputPipe,
  type LauncherLink,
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
import { type Api, type Handle, OWN_PROCESS } from "./api.ts";
import { shellCommand } from "./command-line.ts";
import { type Family, JobConfiner } from "./confiner.ts";
import { exitOf } from "./exits.ts";
import type { FolderJobs } from "./folder-jobs.ts";
import type { HandleStore, NamedHandle, Release } from "./handle-store.ts";
import { Interrupter } from "./interrupt/interrupter.ts";
import { Job } from "./job.ts";
import { openLastingPipe, pipeKey } from "./lasting-pipes.ts";
import { openInput, openOutput, openPipe, PIPE_BYTES } from "./pipes.ts";
import { Process } from "./process.ts";
import { systemProgram } from "./program.ts";
import { CONSOLE, createProcess, resume } from "./spawn.ts";
import { openTerminal, terminalKeys } from "./terminal.ts";
import type { Waits } from "./waits.ts";

/** Node.js has 8,192 descriptors here, and a run can take four: three pipes and its log file. */
const MOST_RUNS = 2000;
/** Stands for the run of a process whose Job Object the last supervisor did not hand on. */
const NO_RUN = 0;

interface LiveFamily extends Family {
  /** Set until the end of the process that we spawned has been told. */
  isSpawnWatched: boolean;
  interrupted: boolean;
  /** The one that was spawned, until a pid file names another. */
  main: ProcessId;
  /** The supervisor that started it. */
  readonly spawnerPid: number;
  /** For its handles in the store. */
  readonly releases: Release[];
}

/**
 * A family is a Job Object, and Windows kills what is in it when the last handle to it is closed. The store has the
 * launcher hold one too, with one to the main process, from which the next supervisor reads the exit code. A child's
 * main process holds its own job as well, so the family outlasts them both, and is killed when that process ends.
 */
export class WindowsHost implements ProcessHost {
  /** No process is adopted without the store, so each store counts as a new boot. */
  readonly bootId: string;
  readonly hasBootIdOfItsOwn = true;
  readonly confiner: JobConfiner;
  readonly #api: Api;
  readonly #waits: Waits;
  readonly #interrupter: Interrupter;
  readonly #folderJobs: FolderJobs;
  /** The one of those that new processes go into. */
  readonly #folderJob: Job;
  readonly #store: HandleStore;
  /** The main processes of the last supervisor's runs, living or not, by pid. They are closed when adoption is over. */
  readonly #inherited = new Map<number, Process>();
  readonly #families = new Map<number, LiveFamily>();
  readonly #scratch = Buffer.allocUnsafe(PIPE_BYTES);

  constructor(api: Api, waits: Waits, folderJobs: FolderJobs, store: HandleStore) {
    this.#api = api;
    this.#waits = waits;
    this.#folderJobs = folderJobs;
    this.#folderJob = folderJobs.claim(store);
    this.#store = store;
    this.bootId = store.id;
    this.#interrupter = new Interrupter(api, waits);
    this.confiner = new JobConfiner(api, this.#families, store);
    for (const name of store.names) if (name.startsWith("job ")) this.#inherit(name);
    // A detached process ignores Ctrl-C, and its children would inherit that.
    api.kernel.call("int SetConsoleCtrlHandler(void *, int)", null, 0);
  }

  checkAccess(): void {
    const { outOfReach } = this.#folderJobs;
    // A launcher that has the handles has been through this check, and its children must not be left unsupervised.
    if (outOfReach !== undefined && !this.#store.isFromLauncher)
      throw new Error(
        `processes of this instance still run as an administrator or under another account; run the command as they were started. If there are none, another program holds the name ${outOfReach}`,
      );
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
    const releases: Release[] = [];
    let releaseThread: Release | undefined;
    try {
      releases.push(this.#store.keep(`job ${run} ${process.pid}`, job.handle));
      const overall = confinement ? [this.confiner.admit(run, job, confinement)] : [];
      const jobs = [this.#folderJob, ...overall, job].map(({ handle }) => handle);
      const prepare = (born: Process, thread: Handle): void => {
        if (confinement) this.confiner.prepare(born, confinement);
        // If we are killed before the thread is resumed, the next supervisor does that.
        releaseThread = this.#store.keep(`thread ${run}`, thread);
        releases.push(this.#store.keep(`process ${run}`, born.handle));
      };
      const flags = request.terminal === undefined ? CONSOLE.own : CONSOLE.pseudo;
      const born = createProcess(this.#api, { ...request, jobs, flags, prepare });
      const main = this.#watch(born, (exit) => {
        family.isSpawnWatched = false;
        this.#look(run);
        onExit(exit);
      });
      const family = {
        job,
        main,
        spawnerPid: process.pid,
        isSpawnWatched: true,
        interrupted: false,
        releases,
      };
      this.#families.set(run, family);
      return main;
    } catch (error) {
      this.confiner.dismiss(run);
      for (const release of releases) release();
      job.close();
      throw error;
    } finally {
      releaseThread?.();
    }
  }

  /** Only a member of one of our families can be adopted: an inherited main process, or one that a pid file names. */
  adopt(main: ProcessId, onExit: (exit: Exit) => void): boolean {
    const inherited = this.#inherited.get(main.pid);
    const [run, family] = this.#entryOf(main) ?? [];
    // One that is ending has left its job's list, and has no exit code yet.
    const isThere = inherited ? inherited.is(main) && inherited.isRunning() : this.isAlive(main);
    const found = family && isThere && Process.open(this.#api, main.pid);
    if (!found) return false;
    family.main = main;
    if (!inherited) family.releases.push(this.#store.keep(`process ${run}`, found.handle));
    this.#watch(found, onExit);
    return true;
  }

  entrust(run: number, main: ProcessId, pipes: readonly string[]): void {
    const family = this.#families.get(run);
    const holder = family && Process.open(this.#api, main.pid);
    if (!holder) return;
    const names = [
      `process ${run}`,
      ...pipes.map(pipeKey),
      ...Object.values(terminalKeys(run)),
      `job ${run} ${family.spawnerPid}`,
    ];
    // The folder's job comes first, so that the process can be found before it can outlast us.
    this.#store.entrust(main, [
      ...this.#folderJobs.around(holder).map((job): NamedHandle => ["former folder job", job]),
      ...this.confiner.handlesOf(run),
      ...this.#store.handlesNamed(names),
    ]);
    holder.close();
  }

  exitOf(target: ProcessId): Exit | undefined {
    const inherited = this.#inherited.get(target.pid);
    return inherited?.is(target) && !inherited.isRunning() ? exitOf(inherited.exitCode()) : undefined;
  }

  findMainProcess([member]: readonly ProcessId[]): ProcessId | undefined {
    return member && this.#familyOf(member)?.main;
  }

  endAdoption(): void {
    for (const each of this.#inherited.values()) each.close();
    this.#inherited.clear();
    this.#store.releaseUntaken();
  }

  shareWith(launcher: LauncherLink): void {
    this.#store.moveTo(launcher);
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
    const all = this.#folderJobs.members();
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
      else this.#folderJobs.kill(target);
    } else if (family && (target.pid === family.main.pid || !family.interrupted)) {
      // The members that outlast the main process get no second Ctrl-C, which many programs take as an order to quit
      // at once.
      family.interrupted = true;
      this.#interrupter.send(family.job.opened(family.job.members()), family.spawnerPid);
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

  openOutput(name: string | null, onData: (bytes: Buffer) => void): Pipe<OutputPipe> {
    const open = (ends?: Pipe<number>): Pipe<OutputPipe> =>
      openOutput(this.#api, this.#scratch, onData, ends);
    return name === null
      ? open()
      : openLastingPipe(this.#api, this.#store, { key: pipeKey(name), use: "output" }, open);
  }

  openInput(name: string | null): Pipe<InputPipe> {
    const open = (ends?: Pipe<number>): Pipe<InputPipe> => openInput(this.#api, ends);
    return name === null
      ? open()
      : openLastingPipe(this.#api, this.#store, { key: pipeKey(name), use: "input" }, open);
  }

  hasTerminal(run: number): boolean {
    return Object.values(terminalKeys(run)).every((key) => this.#store.has(key));
  }

  openTerminal(request: TerminalRequest, onData: (bytes: Buffer) => void): PseudoTerminal {
    return openTerminal(this.#api, this.#store, this.#scratch, request, onData);
  }

  socketPair(): [number, number] {
    const { ours, theirs } = openPipe(this.#api, "link");
    return [ours, theirs];
  }

  /** Makes a family of what the last supervisor kept for a run. The name is "job RUN SPAWNER". */
  #inherit(name: string): void {
    const [, run = 0, spawnerPid = 0] = name.split(" ").map(Number);
    const [kept] = this.#store.take(name);
    if (!kept) return;
    const job = new Job(this.#api, kept);
    const mains = this.#store.take(`process ${run}`);
    const processes = mains.map(({ handle }) => Process.of(this.#api, handle));
    const main = processes.findLast((each) => each.isRunning()) ?? processes[0];
    if (!main) {
      // The last supervisor ended in the middle of the spawn, so the program has not begun. This kills it.
      kept.release();
      job.close();
      return;
    }
    for (const { handle, release } of this.#store.take(`thread ${run}`)) {
      resume(this.#api, handle);
      release();
    }
    for (const each of processes) this.#inherited.set(each.id.pid, each);
    const releases = [kept, ...mains].map(({ release }) => release);
    this.#families.set(run, {
      job,
      main: main.id,
      spawnerPid,
      isSpawnWatched: false,
      interrupted: false,
      releases,
    });
    this.confiner.inherit(run, job, main);
    // From now on the job knows its members.
    job.members();
  }

  #watch(found: Process, onExit: (exit: Exit) => void): ProcessId {
    this.#waits.watch(found, (exit) => {
      found.close();
      onExit(exit);
    });
    return found.id;
  }

  #familyOf(target: ProcessId): LiveFamily | undefined {
    return this.#entryOf(target)?.[1];
  }

  #entryOf(target: ProcessId): [run: number, LiveFamily] | undefined {
    for (const entry of this.#families) {
      const [, { job, main }] = entry;
      if (job.hasSeen(target) || (main.pid === target.pid && main.startTime === target.startTime))
        return entry;
    }
    return undefined;
  }

  /** Returns the run's members. It closes the family's job once the main process has ended and no member is left. */
  #look(run: number): ProcessId[] {
    const family = this.#families.get(run);
    const members = family?.job.members() ?? [];
    if (!family || family.isSpawnWatched || members.length > 0) return members;
    if (!this.#inherited.get(family.main.pid)?.isRunning()) {
      this.confiner.dismiss(run);
      this.#families.delete(run);
      for (const release of family.releases) release();
      family.job.close();
    }
    return members;
  }
}
