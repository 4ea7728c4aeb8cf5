import type {
  Exit,
  FamilyHead,
  InputPipe,
  OpenFamily,
  OutputPipe,
  Pipe,
  ProcessHost,
  ProcessId,
  PseudoTerminal,
  SpawnRequest,
  TerminalRequest,
  Usage,
  User,
} from "../os.ts";
import { PosixDatagrams } from "../posix/datagrams.ts";
import { Pipes, socketPair } from "../posix/pipes.ts";
import { loginCommand, shellCommand } from "../posix/shell.ts";
import { hasSignal, refusesSignals, sendSignal } from "../posix/signal.ts";
import { PosixSockets } from "../posix/sockets.ts";
import { openTerminal } from "../posix/terminal.ts";
import { exitOf } from "../posix/wait-status.ts";
import { LinuxConfiner } from "./confine/confiner.ts";
import { becomeSubreaper, watchExit } from "./exits.ts";
import { Families, findMainProcess, type Spawned } from "./families.ts";
import { type Libc, newTimespec, WNOHANG } from "./libc.ts";
import { isPortHeldByOthers } from "./listeners.ts";
import { Marks } from "./mark.ts";
import { descriptorsOf, pathOfDescriptor, readProc, statOf, statOfSame } from "./proc.ts";
import { LinuxSocketInspector } from "./socket-inspector.ts";
import { findUser } from "./users.ts";

const MS_PER_TICK = 10;
const LATE_REAP_MS = 20;
/** About as many as the supervisor holds besides those of its runs. */
const OWN_DESCRIPTORS = 80;

type OnExit = (exit: Exit) => void;

export class LinuxHost implements ProcessHost {
  readonly bootId = readProc("sys/kernel/random/boot_id").trim();
  readonly confiner: LinuxConfiner;
  readonly shellCommand = shellCommand;
  readonly loginCommand = loginCommand;
  readonly isPortHeldByOthers = isPortHeldByOthers;
  readonly findMainProcess = findMainProcess;
  readonly sockets: PosixSockets;
  readonly datagrams: PosixDatagrams;
  readonly #libc: Libc;
  readonly #marks: Marks;
  readonly #families: Families;
  readonly #spawned = new Map<number, Spawned & { readonly onExit: OnExit }>();
  readonly #adopted = new Map<number, OnExit>();
  /** The children that we have signalled since the last SIGCHLD. */
  readonly #signalled = new Set<number>();
  #lateReap: NodeJS.Timeout | undefined;
  readonly #status = new Int32Array(1);
  readonly #timespec = newTimespec();
  readonly #pageBytes: number;
  readonly #pipes: Pipes;

  constructor(libc: Libc, folderId: string) {
    this.#libc = libc;
    this.datagrams = new PosixDatagrams(libc);
    this.sockets = new PosixSockets(libc, new LinuxSocketInspector(libc));
    this.#pipes = new Pipes(libc);
    this.#marks = new Marks(libc, folderId);
    this.#families = new Families(libc, this.#marks, this.#spawned);
    this.confiner = new LinuxConfiner(libc, this.#families, folderId);
    this.#pageBytes = libc.call("int getpagesize()");
    becomeSubreaper(libc);
    process.on("SIGCHLD", () => this.#onChildSignal());
  }

  findUser(name: string): User {
    return findUser(this.#libc, name);
  }

  checkRoom(): void {
    this.#pipes.checkRoom(this.#spawned.size + this.#adopted.size + 1);
  }

  expectRuns(runs: number): void {
    // The kernel grows a threaded process's table of descriptors by doubling, and each time waits 10 to 30 ms for all its
    // cores. This call grows it at once, and then fails, since -1 is no descriptor.
    const highest = Math.min(runs + OWN_DESCRIPTORS, this.#libc.call("int getdtablesize()") - 1);
    this.#libc.call("int dup2(int, int)", -1, highest);
  }

  canKeepOpen(files: number): boolean {
    return this.#pipes.canSpare(this.#adopted.size + files);
  }

  spawn(request: SpawnRequest, onExit: OnExit): ProcessId {
    const { run } = request;
    const env = { ...request.env, ...this.#marks.variable(run) };
    const pid = this.#marks.wearing(run, () => this.confiner.spawn({ ...request, env }));
    try {
      const startTime = statOf(pid)?.startTime ?? "";
      this.#spawned.set(pid, { run, startTime, onExit });
      this.#families.noteBirth(run);
      return { pid, startTime };
    } catch (error) {
      // The caller will take it for a failed start, so it must not run.
      process.kill(-pid, "SIGKILL");
      throw error;
    }
  }

  adopt(main: ProcessId, onExit: OnExit): boolean {
    const finish = (exit: Exit): void => {
      this.#adopted.delete(main.pid);
      unwatch?.();
      onExit(exit);
    };
    const unwatch = watchExit(this.#libc, main, this.canKeepOpen(1), finish);
    // If the process is or becomes our own child, `#reap` gets its exit status, which works on any kernel.
    if (unwatch) this.#adopted.set(main.pid, finish);
    return unwatch !== undefined;
  }

  isAlive(target: ProcessId): boolean {
    return statOfSame(target)?.dead === false;
  }

  families(heads: readonly FamilyHead[]): Map<number, ProcessId[]> {
    return this.#families.of(heads);
  }

  follow(list: () => readonly OpenFamily[]): void {
    this.#families.listOpen = list;
  }

  marked(): Map<number, ProcessId[]> {
    return this.#families.marked();
  }

  strays(): ProcessId[] {
    return this.#families.strays();
  }

  signal(target: ProcessId, signal: string): void {
    // Until we reap a child, its pid cannot pass to another process.
    const isOurs = this.#spawned.get(target.pid)?.startTime === target.startTime;
    if (isOurs) this.#signalled.add(target.pid);
    if (isOurs || statOfSame(target)) sendSignal(target.pid, signal);
  }

  refusesSignals(target: ProcessId): boolean {
    return refusesSignals(target.pid) && this.isAlive(target);
  }

  usage(members: readonly ProcessId[] | "self"): Usage {
    const found = members === "self" ? [statOf(process.pid)] : members.map(statOfSame);
    const stats = found.filter((stat) => stat !== undefined);
    return {
      cpuMs: stats.reduce((sum, stat) => sum + stat.cpuTicks * MS_PER_TICK, 0),
      memoryBytes: stats.reduce((sum, stat) => sum + stat.residentPages * this.#pageBytes, 0),
      handles: stats.reduce((sum, stat) => sum + descriptorsOf(stat.pid), 0),
    };
  }

  activity(members: readonly ProcessId[]): number {
    const time = this.#timespec;
    return members.reduce((sumNs, { pid }) => {
      // The id that clock_getcpuclockid(3) gives for a process's CPU time.
      const isThere = this.#libc.call("int clock_gettime(int, void *)", (~pid << 3) | 2, time) === 0;
      return isThere ? sumNs + Number(time[0]) * 1e9 + Number(time[1]) : Number.NaN;
    }, 0);
  }

  openOutput(name: string | null, onData: (bytes: Buffer) => void): Pipe<OutputPipe> {
    return this.#pipes.output(name, onData);
  }

  findRemovedPipe({ pid }: ProcessId, name: string): string | undefined {
    const fd = [0, 1, 2].find((each) => pathOfDescriptor(pid, each).endsWith(`/${name} (deleted)`));
    return fd === undefined ? undefined : `/proc/${pid}/fd/${fd}`;
  }

  openInput(name: string | null): Pipe<InputPipe> {
    return this.#pipes.input(name);
  }

  openTerminal(request: TerminalRequest, onData: (bytes: Buffer) => void): PseudoTerminal {
    return openTerminal(this.#libc, this.#pipes, request, onData);
  }

  ignoresSignal({ pid }: ProcessId, signal: NodeJS.Signals): boolean {
    return hasSignal(/^SigIgn:(.*)/m.exec(readProc(`${pid}/status`))?.[1], signal);
  }

  socketPair(): [number, number] {
    return socketPair(this.#libc);
  }

  /**
   * To wait for any child, the kernel looks at every one, which adds up when thousands stop in turn. So if just one was
   * signalled and it has ended, the others are looked at a moment later, in case two exits have shared one SIGCHLD.
   */
  #onChildSignal(): void {
    const [only] = this.#signalled.size === 1 ? this.#signalled : [];
    this.#signalled.clear();
    if (only !== undefined && this.#reap(only))
      this.#lateReap ??= setTimeout(() => this.#reapAll(), LATE_REAP_MS);
    else this.#reapAll();
  }

  /** Waiting for any child is safe only because nothing in this process spawns through libuv. */
  #reapAll(): void {
    clearTimeout(this.#lateReap);
    this.#lateReap = undefined;
    while (this.#reap(-1));
  }

  /** Reaps the child with this pid, or any for -1. False if it has not ended. */
  #reap(wanted: number): boolean {
    const pid = this.#libc.call("int waitpid(int, void *, int)", wanted, this.#status, WNOHANG);
    if (pid <= 0) return false;
    const onExit = this.#spawned.get(pid)?.onExit ?? this.#adopted.get(pid);
    this.#spawned.delete(pid);
    onExit?.(exitOf(this.#status[0] ?? 0));
    return true;
  }
}
