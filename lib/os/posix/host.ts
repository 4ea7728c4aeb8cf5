import { constants } from "node:fs";
import { codeOf } from "../../errors.ts";
import {
  ANY_BOOT,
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
import { PortableConfiner } from "./confiner.ts";
import { PosixDatagrams } from "./datagrams.ts";
import { ExitQueue } from "./exit-queue.ts";
import { Families } from "./families.ts";
import { footprintOf } from "./footprint.ts";
import type { FreeBsdMarks } from "./freebsd-mark.ts";
import { mainAmong } from "./kinship.ts";
import type { Libc } from "./libc.ts";
import { Pipes, socketPair } from "./pipes.ts";
import { ask, type Listed, listOne } from "./ps.ts";
import { loginCommand, shellCommand } from "./shell.ts";
import { hasSignal, refusesSignals, sendSignal } from "./signal.ts";
import { PosixSockets } from "./sockets.ts";
import { spawnLeader } from "./spawn.ts";
import { onTerminal, openTerminal } from "./terminal.ts";
import { findUser } from "./users.ts";

const POLL_MS = 100;
/**
 * A zombie's pid still exists, and only ps can tell that it has ended. That is costly, so it is run once in this many
 * polls.
 */
const POLLS_PER_LISTING = 30;
/** After a longer gap between polls, an ended process's group might be a stranger's. */
const PROMPT_MS = 1000;

type OnExit = (exit: Exit) => void;

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) !== "ESRCH";
  }
}

/** On macOS, libuv makes each descriptor that it passes on blocking, which would stall the others that share it. */
function keepingFlags<T>(libc: Libc, fds: readonly (number | null)[], spawn: () => T): T {
  const [FCNTL, F_GETFL, F_SETFL] = ["int fcntl(int, int, ...)", 3, 4];
  const kept = fds.flatMap((fd) =>
    fd === null ? [] : [{ fd, flags: libc.call(FCNTL, fd, F_GETFL, "int", 0) }],
  );
  try {
    return spawn();
  } finally {
    for (const { fd, flags } of kept)
      if (flags & constants.O_NONBLOCK) libc.call(FCNTL, fd, F_SETFL, "int", flags);
  }
}

/** For any POSIX system: a family is a process group, and whatever else ps shows to belong to it. */
export class PortableHost implements ProcessHost {
  readonly bootId = ANY_BOOT;
  readonly confiner: PortableConfiner;
  readonly shellCommand = shellCommand;
  readonly loginCommand = loginCommand;
  readonly findUser = findUser;
  readonly sockets: PosixSockets;
  readonly datagrams: PosixDatagrams;
  readonly #libc: Libc;
  readonly #pipes: Pipes;
  readonly #families: Families;
  readonly #limitMarks: FreeBsdMarks | undefined;
  readonly #exits: ExitQueue | undefined;
  /** The start time of each child that we have yet to reap, whose pid is therefore still its own. */
  readonly #spawned = new Map<number, string>();
  readonly #adopted = new Map<ProcessId, OnExit>();
  readonly #endings: { head: FamilyHead; tell: () => void }[] = [];
  #onMain: ((main: ProcessId) => void) | undefined;
  #poller: NodeJS.Timeout | undefined;
  #polledAtMs = Number.NEGATIVE_INFINITY;

  constructor(libc: Libc, folderId: string, limitMarks?: FreeBsdMarks) {
    this.#libc = libc;
    this.datagrams = new PosixDatagrams(libc);
    this.sockets = new PosixSockets(libc);
    this.#pipes = new Pipes(libc, { pollsFifos: false });
    this.#families = new Families(folderId, limitMarks);
    this.#limitMarks = limitMarks;
    this.#exits = ExitQueue.open(libc, process);
    this.confiner = new PortableConfiner((members) => this.usage(members).memoryBytes, {
      marksLimit: limitMarks?.canMark() ?? false,
      learnsExits: this.#exits !== undefined,
    });
  }

  canKeepOpen(files: number): boolean {
    return this.#pipes.canSpare(files);
  }

  checkRoom(): void {
    this.#pipes.checkRoom(this.#spawned.size + this.#adopted.size + 1);
  }

  spawn(request: SpawnRequest, onExit: OnExit): ProcessId {
    const { run } = request;
    const user = request.user?.uid === process.geteuid?.() ? undefined : request.user;
    if (user && process.geteuid?.() !== 0)
      throw new SpawnError("user", "can be used only when Heartwood runs as root");
    const env = { ...request.env, ...this.#families.mark(run) };
    const argv = onTerminal(request, this.confiner.commandFor(request));
    const start = () => spawnLeader({ ...request, argv, env, user });
    const { child, ended } = keepingFlags(this.#libc, request.stdio.slice(3), () =>
      this.#limitMarks ? this.#limitMarks.wearing(run, start) : start(),
    );
    const { pid } = child;
    if (pid === undefined) {
      ended.catch(() => {});
      throw new SpawnError(
        "command",
        "cannot be run: check its #! line and its permissions, and the limit on processes",
      );
    }
    try {
      const main = { pid, startTime: listOne(pid)?.startTime ?? "" };
      this.#spawned.set(pid, main.startTime);
      this.#families.note({ run, main });
      void ended.then((exit) => {
        this.#spawned.delete(pid);
        this.#ended({ run, main }, () => onExit(exit));
      });
      return main;
    } catch (error) {
      // The caller will take it for a failed start, so it must not run.
      sendSignal(-pid, "SIGKILL");
      throw error;
    }
  }

  adopt(main: ProcessId, onExit: OnExit): boolean {
    // The watch comes first, so that the check proves it to be on this process.
    this.#exits?.watch(main.pid);
    if (!this.isAlive(main)) {
      this.#exits?.take(main.pid);
      return false;
    }
    this.#adopted.set(main, onExit);
    let polls = 0;
    this.#poller ??= setInterval(() => this.#poll(++polls % POLLS_PER_LISTING === 0), POLL_MS);
    return true;
  }

  entrust(_run: number, main: ProcessId): void {
    this.#onMain?.(main);
  }

  announceTo(onMain: (main: ProcessId) => void): void {
    if (!this.#exits) return;
    this.#onMain = onMain;
    for (const [pid, startTime] of this.#spawned) onMain({ pid, startTime });
    for (const main of this.#adopted.keys()) onMain(main);
  }

  findMainProcess(members: readonly ProcessId[]): ProcessId | undefined {
    return mainAmong(members.flatMap((member) => this.#families.find(member) ?? []));
  }

  isAlive(target: ProcessId): boolean {
    return this.#families.find(target) !== undefined;
  }

  families(heads: readonly FamilyHead[]): Map<number, ProcessId[]> {
    if (heads.length === 0) return new Map();
    for (const head of heads) this.#families.note(head);
    const all = this.#families.look();
    return new Map(heads.map(({ run }) => [run, all.get(run) ?? []]));
  }

  marked(): Map<number, ProcessId[]> {
    return this.#families.look();
  }

  /** Orphans go to init, so nothing but a mark could tell that one was ours. */
  strays(): ProcessId[] {
    return [];
  }

  signal(target: ProcessId, signal: string): void {
    if (this.#spawned.get(target.pid) === target.startTime || this.isAlive(target))
      sendSignal(target.pid, signal);
  }

  refusesSignals(target: ProcessId): boolean {
    return refusesSignals(target.pid) && this.isAlive(target);
  }

  usage(members: readonly ProcessId[] | "self"): Usage {
    const rows =
      members === "self" ? [listOne(process.pid)] : members.map((member) => this.#families.find(member));
    return {
      cpuMs: rows.reduce((sum, row) => sum + (row?.cpuMs ?? 0), 0),
      memoryBytes: rows.reduce((sum, row) => sum + (row ? this.#memoryOf(row) : 0), 0),
      handles: 0,
    };
  }

  openOutput(name: string | null, onData: (bytes: Buffer) => void): Pipe<OutputPipe> {
    return this.#pipes.output(name, onData);
  }

  openInput(name: string | null): Pipe<InputPipe> {
    return this.#pipes.input(name);
  }

  openTerminal(request: TerminalRequest, onData: (bytes: Buffer) => void): PseudoTerminal {
    return openTerminal(this.#libc, this.#pipes, request, onData);
  }

  ignoresSignal({ pid }: ProcessId, signal: NodeJS.Signals): boolean {
    return hasSignal(ask("ps", ["-o", "sigignore=", "-p", String(pid)]).stdout, signal);
  }

  socketPair(): [number, number] {
    return socketPair(this.#libc);
  }

  #memoryOf({ pid, memoryBytes }: Listed): number {
    return (process.platform === "darwin" ? footprintOf(this.#libc, pid) : undefined) ?? memoryBytes;
  }

  /**
   * Lists the processes before it reports an exit, because this is the last moment at which the process group is sure
   * to be the run's.
   */
  #ended(head: FamilyHead, tell: () => void): void {
    if (this.#endings.push({ head, tell }) > 1) return;
    setImmediate(() => {
      const endings = this.#endings.splice(0);
      this.#families.look(endings.map((ending) => ending.head));
      for (const ending of endings) ending.tell();
    });
  }

  #poll(withListing: boolean): void {
    const isPrompt = performance.now() - this.#polledAtMs < PROMPT_MS;
    this.#polledAtMs = performance.now();
    for (const [main, onExit] of this.#adopted) {
      if (exists(main.pid) && (!withListing || this.isAlive(main))) continue;
      this.#adopted.delete(main);
      const exit = this.#exits?.take(main.pid) ?? { kind: "unknown" };
      this.#ended({ run: isPrompt ? this.#families.runOf(main) : 0, main }, () => onExit(exit));
    }
    if (this.#adopted.size > 0) return;
    clearInterval(this.#poller);
    this.#poller = undefined;
  }
}
