import { codeOf } from "../../errors.ts";
import type {
  Exit,
  FamilyHead,
  InputPipe,
  OutputPipe,
  Pipe,
  ProcessHost,
  ProcessId,
  SpawnRequest,
  Usage,
  User,
} from "../os.ts";
import { exitOf, watchExit } from "./exits.ts";
import { Families } from "./families.ts";
import { type Libc, O_CLOEXEC, WNOHANG } from "./libc.ts";
import { Marks } from "./mark.ts";
import { openInput, openOutput, READ_BYTES } from "./pipes.ts";
import { numbersIn, readProc, statOf, statOfSame } from "./proc.ts";
import { shellCommand } from "./shell.ts";
import { spawnProcess } from "./spawn.ts";
import { findUser } from "./users.ts";

const PR_SET_CHILD_SUBREAPER = 36;
const RLIMIT_NOFILE = 7;
/** For databases, connections, probes and reading /proc. */
const SPARE_DESCRIPTORS = 80;
/** Besides its pipes, a run needs its log file and, once it has been adopted, a pidfd. */
const DESCRIPTORS_PER_RUN = 2;
const MS_PER_TICK = 10;
const SOCKET = { unix: 1, stream: 1 } as const;

type OnExit = (exit: Exit) => void;

export class LinuxHost implements ProcessHost {
  readonly bootId = readProc("sys/kernel/random/boot_id").trim();
  readonly #libc: Libc;
  readonly #marks: Marks;
  readonly #families: Families;
  readonly #spawned = new Map<number, { readonly run: number; readonly onExit: OnExit }>();
  readonly #adopted = new Map<number, OnExit>();
  readonly #scratch = Buffer.allocUnsafe(READ_BYTES);
  readonly #pageBytes: number;
  readonly #pipes = new Set<object>();

  constructor(libc: Libc, folderId: string) {
    this.#libc = libc;
    this.#marks = new Marks(libc, folderId);
    this.#families = new Families(this.#marks, this.#spawned);
    this.#pageBytes = libc.call("int getpagesize()");
    libc.must("int prctl(int, long, long, long, long)", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    process.on("SIGCHLD", () => this.#reap());
  }

  shellCommand(script: string): string[] {
    return shellCommand(script);
  }

  loginCommand(marker: string): string[] {
    return [process.env.SHELL || "/bin/sh", "-l", "-c", `printf %s ${marker}; exec env -0`];
  }

  findUser(name: string): User {
    return findUser(this.#libc, name);
  }

  checkRoom(): void {
    const limit = new BigUint64Array(2);
    this.#libc.must("int getrlimit(int, void *)", RLIMIT_NOFILE, limit);
    const runs = this.#spawned.size + this.#adopted.size + 1;
    if (this.#pipes.size + runs * DESCRIPTORS_PER_RUN + SPARE_DESCRIPTORS < Number(limit[0])) return;
    throw new Error(
      `Heartwood's limit of ${limit[0]} open files has no room for another child; raise it (ulimit -n, LimitNOFILE)`,
    );
  }

  spawn(request: SpawnRequest, onExit: OnExit): ProcessId {
    const { run } = request;
    const env = { ...request.env, ...this.#marks.variable(run) };
    const pid = this.#marks.wearing(run, () => spawnProcess(this.#libc, { ...request, env }));
    try {
      const startTime = statOf(pid)?.startTime ?? "";
      this.#spawned.set(pid, { run, onExit });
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
    const unwatch = watchExit(this.#libc, main, finish);
    // If it is, or becomes, our own child, reaping it tells its status on any kernel.
    if (unwatch) this.#adopted.set(main.pid, finish);
    return unwatch !== undefined;
  }

  isAlive(target: ProcessId): boolean {
    return statOfSame(target)?.dead === false;
  }

  families(heads: readonly FamilyHead[]): Map<number, ProcessId[]> {
    return this.#families.of(heads);
  }

  marked(): Map<number, ProcessId[]> {
    return this.#families.marked();
  }

  strays(): ProcessId[] {
    return this.#families.strays();
  }

  signal(target: ProcessId, signal: string): void {
    try {
      if (statOfSame(target)) process.kill(target.pid, signal);
    } catch (error) {
      // One that we may not signal stays in its family, where the wait for it is reported.
      if (codeOf(error) !== "ESRCH" && codeOf(error) !== "EPERM") throw error;
    }
  }

  usage(members: readonly ProcessId[] | "self"): Usage {
    const found = members === "self" ? [statOf(process.pid)] : members.map(statOfSame);
    const stats = found.filter((stat) => stat !== undefined);
    return {
      cpuMs: stats.reduce((sum, stat) => sum + stat.cpuTicks * MS_PER_TICK, 0),
      memoryBytes: stats.reduce((sum, stat) => sum + stat.residentPages * this.#pageBytes, 0),
      handles: stats.reduce((sum, stat) => sum + numbersIn(`/proc/${stat.pid}/fd`).length, 0),
    };
  }

  openOutput(name: string | null, onData: (bytes: Buffer) => void): Pipe<OutputPipe> {
    return this.#counted(openOutput(this.#libc, name, this.#scratch, onData));
  }

  openInput(name: string | null): Pipe<InputPipe> {
    return this.#counted(openInput(this.#libc, name));
  }

  socketPair(): [number, number] {
    const ends = new Int32Array(2);
    this.#libc.must("int socketpair(int, int, int, void *)", SOCKET.unix, SOCKET.stream | O_CLOEXEC, 0, ends);
    return [ends[0] ?? -1, ends[1] ?? -1];
  }

  #counted<End extends { close(): void }>({ ours, theirs }: Pipe<End>): Pipe<End> {
    this.#pipes.add(ours);
    const close = (): void => {
      this.#pipes.delete(ours);
      ours.close();
    };
    return { ours: { ...ours, close }, theirs };
  }

  /** Waiting for any child is safe only because nothing in this process spawns through libuv. */
  #reap(): void {
    const status = new Int32Array(1);
    for (;;) {
      const pid = this.#libc.call("int waitpid(int, void *, int)", -1, status, WNOHANG);
      if (pid <= 0) return;
      const onExit = this.#spawned.get(pid)?.onExit ?? this.#adopted.get(pid);
      this.#spawned.delete(pid);
      onExit?.(exitOf(status[0] ?? 0));
    }
  }
}
