import type { TerminalSize } from "../terminal/size.ts";
import type { Confinement, Confiner } from "./confinement.ts";
import type { Datagram, DatagramReader } from "./datagrams.ts";
import type { Connection, SocketAddress } from "./sockets.ts";

/**
 * Everything that differs between operating systems. Policy stays out: an implementation starts,
 * finds and signals processes, and is never asked whether it should.
 */
export interface OperatingSystem {
  /**
   * Takes the lock and returns its descriptor, or undefined if it is held. It is freed when every
   * process that has the descriptor is gone.
   */
  lock(file: string): number | undefined;
  isLocked(file: string): boolean;
  /** False for a process that has ended, even if its parent has yet to reap it. */
  isRunning(pid: number): boolean;
  /** A plain pipe. What Node.js gives a child is a socket, which cannot be opened again as /dev/stdin. */
  pipe(weRead: boolean): Pipe<number>;
  /** Whether this folder is on a file system that has no FIFOs, where the system needs them. */
  lacksFifos(folder: string): boolean;
  /** Starts a command for a process that has no host, such as a worker. Throws a SpawnError. */
  startGroup(request: Pick<SpawnRequest, "argv" | "cwd" | "env" | "stdio">): Group;
  /** Makes a file that only its owner can open, and returns its descriptor. It must not exist. */
  createPrivate(file: string): number;
  /** Closes a new folder, and all that will be made in it, to other users. */
  makePrivate(folder: string): void;
  /** Tells of a logoff or a shutdown, where the system does not do so by a signal. */
  onSessionEnd(listener: (what: string) => void): void;
  /**
   * Makes this process inherit the orphans below it, and reaps them. `own` returns the children that Node.js will
   * reap itself. `onExits` is called just before the others are reaped, so that an exit status is never both gone
   * from /proc and not yet recorded.
   */
  reapOrphans(own: () => readonly number[], onExits: (exits: (ProcessId & { exit: Exit })[]) => void): void;
  /** Gives back the memory that the C library holds and has no use for. */
  trimMemory?(): void;
  /** Only Linux has it. */
  openFolderWatch?(): FolderWatch;
  /** Only macOS, FreeBSD and OpenBSD have it, where it stands in for inheriting the orphans. */
  openExitWatch?(): ExitWatch | undefined;
  /** Only Linux has it, since only there does the launcher have orphans to keep. */
  readonly inPlace?: InPlace;
  /** Reaps a child that has ended, and that Node.js no longer waits for because the thread that started it is gone. */
  reap(pid: number): void;
  /** Makes a queue, or opens the one whose ends this process has inherited. Windows has none. */
  descriptorQueue?(ends?: readonly [number, number]): DescriptorQueue;
  /** Makes this process the owner of a state folder's processes. It must then start no process in any other way. */
  openHost(folderId: string, launcher?: LauncherLink): ProcessHost;
}

/** Learns when a folder, or one that leads to it, is moved or removed, and when its entries or its mode change. */
export interface FolderWatch {
  /** Whether the folders could be watched, and no change has been reported since. */
  readonly isWatching: boolean;
  /** Takes the place of the last call. Look at the folders after it. */
  watch(paths: readonly string[]): void;
  close(): void;
}

/** Learns how processes end that are not our children. */
export interface ExitWatch {
  /** False if the process is gone, or may not be watched. */
  watch(pid: number): boolean;
  /** The watched processes that have ended since the last call, by pid. */
  takeAll(): [number, Exit][];
}

/** What a launcher needs to become another version of itself, and stay the parent of its children. */
export interface InPlace {
  /** Two connected stream sockets. Node.js does not tell the descriptor of one that it makes. */
  socketPair(): [number, number];
  /** Runs the program in this process, with `fds` as its descriptors from 0 on. If it throws, they are in disorder. */
  exec(argv: readonly string[], fds: readonly number[]): never;
}

/** The launcher, and our end of the channel to it. On Windows the host keeps copies of its handles in that process. */
export interface LauncherLink {
  readonly pid: number;
  readonly channelFd: number;
}

/** Keeps named descriptors open for as long as any process has the queue's two ends. */
export interface DescriptorQueue {
  readonly ends: readonly [number, number];
  /** Returns copies of what it keeps, which the caller owns. Call it once, before any `write`. */
  read(): Map<string, number>;
  /** Replaces all that it keeps. The caller still owns its own descriptors. */
  write(descriptors: ReadonlyMap<string, number>): void;
}

/** A command and what it starts. The rest is killed when the command ends. */
export interface Group {
  /** Set where a process has to be reaped. */
  readonly pid?: number;
  /** Rejects if the command could not be started after all. */
  readonly ended: Promise<Exit>;
  kill(): void;
}

/** With a boot id, this tells a process from any other that has had its pid. */
export interface ProcessId {
  readonly pid: number;
  readonly startTime: string;
}

export type Exit =
  | { readonly kind: "code"; readonly code: number }
  | { readonly kind: "signal"; readonly signal: string }
  | { readonly kind: "unknown" };

export interface SpawnRequest {
  /**
   * The run id with which the process and all its descendants are marked. It must be higher than that of any adopted
   * run. With 0, the process is in no family.
   */
  readonly run: number;
  readonly argv: readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  readonly user?: User;
  /** Its descriptors from 0 on. Null is the null device. */
  readonly stdio: readonly (number | null)[];
  /** Further descriptors, above those of `stdio`. Each is a copy of the one that the process has at `of`. */
  readonly copies?: readonly { readonly fd: number; readonly of: number }[];
  /** The `device` of its controlling terminal, which takes the place of nulls among its first three descriptors. */
  readonly terminal?: PseudoTerminal["device"];
  /** Without one it has no limits, and is outside the overall caps. */
  readonly confinement?: Confinement;
}

export interface User {
  readonly name: string;
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
  readonly home: string;
}

/** Says which part of a SpawnRequest is at fault, without quoting it: it may hold a secret. */
export class SpawnError extends Error {
  readonly part: "command" | "cwd" | "user";

  constructor(part: "command" | "cwd" | "user", problem: string) {
    super(problem);
    this.part = part;
  }
}

/** A run and its main process. */
export interface FamilyHead {
  readonly run: number;
  readonly main: ProcessId;
  /** The start time of the process that was spawned, if another has since become the main one. */
  readonly firstStartTime?: string;
  /** Set if the main process ended some time ago, so that its pid may have passed to a stranger's session. */
  readonly isMainLongGone?: boolean;
  /** Members that were found earlier. They are listed here because there may be no other way to recognise them. */
  readonly known?: readonly ProcessId[];
}

/** A child's run whose family may still have members. */
export interface OpenFamily extends FamilyHead {
  /** The names of the pipes that it writes its output to. */
  readonly outputs: readonly string[];
}

export interface Usage {
  readonly cpuMs: number;
  readonly memoryBytes: number;
  /** Open files, sockets and so on. Those of a process that we may not inspect are left out. */
  readonly handles: number;
}

/** The reading end of a child's output. */
export interface OutputPipe {
  /** Delivers all that is waiting, now. */
  drain(): void;
  pause(): void;
  resume(): void;
  close(): void;
}

/** The writing end of a child's input. */
export interface InputPipe {
  /** Resolves once the pipe has taken all the bytes, or has been closed. */
  write(bytes: Uint8Array): Promise<void>;
  close(): void;
}

export interface TerminalRequest {
  /** The run that it is for. If the host `hasTerminal` for that run, it is opened again as it is. */
  readonly run: number;
  readonly size: TerminalSize;
  /** Who is to own it, if not we. */
  readonly user?: User;
  /** The `master` of a terminal that exists, which is then opened again as it is. */
  readonly master?: number;
}

/** Our side of a child's terminal. */
export interface PseudoTerminal {
  /** Its file's name, or on Windows its handle. */
  readonly device: string | number;
  /** A descriptor that keeps the terminal open. The caller owns it, and `close` leaves it alone. Windows has none. */
  readonly master?: number;
  /** Resolves once the terminal has taken all the bytes, or has been closed. */
  write(bytes: Uint8Array): Promise<void>;
  resize(size: TerminalSize): void;
  /** Delivers the output that is left, before it returns. */
  close(): void;
}

/** Our end of a pipe, and the descriptor for the child, which the caller closes after the spawn. */
export interface Pipe<End> {
  readonly ours: End;
  readonly theirs: number;
}

/** What systemd's notify protocol needs of the system. */
export interface Datagrams {
  /** Whether each datagram has its `sender`. */
  readonly knowsSenders: boolean;
  /** Makes a Unix datagram socket at this path, and returns its descriptor. */
  bind(path: string): number;
  /**
   * Delivers each datagram of up to `maxBytes`, and closes the descriptors that came with it once it has been handled.
   * On Linux it stays in the socket until then, so one that this process dies over is there for the next.
   */
  read(fd: number, maxBytes: number, onDatagram: (datagram: Datagram) => void): DatagramReader;
  /** The request for a process that finds its own pid in this variable. */
  withOwnPid(request: SpawnRequest, variable: string): SpawnRequest;
}

/** The boot id of a system whose start times are dates, and so need none. */
export const ANY_BOOT = "any";

/** Starts, finds and signals the processes of one state folder. "Host" here means this object, and not a machine. */
export interface ProcessHost {
  readonly bootId: string;
  readonly confiner: Confiner;
  /** Windows has none. */
  readonly datagrams?: Datagrams;
  /** Windows has none. */
  readonly sockets?: Sockets;
  /** Set where `bootId` is not the system's, and also changes whenever a supervisor finds nothing left to adopt. */
  readonly hasBootIdOfItsOwn?: true;
  /** Throws if the state folder has processes that this one can neither adopt nor kill, and so would run twice. */
  checkAccess?(): void;
  /** The command that runs a shell string. */
  shellCommand(script: string): string[];
  /** The command that prints the login shell's environment, NUL-separated, after `marker`, if there is such a shell. */
  loginCommand(marker: string): string[] | undefined;
  /** Throws a SpawnError if there is no such user. */
  findUser(name: string): User;
  /** Throws if one more run would leave this process, or the one that adopts them all, short of handles. */
  checkRoom(): void;
  /** Gets ready for this many runs, where that makes their start quicker. */
  expectRuns?(runs: number): void;
  /** Whether this many files can be kept open without leaving the runs short of handles. */
  canKeepOpen(files: number): boolean;
  /** Starts a process at the head of its own group. It throws a SpawnError, or calls `onExit` later. */
  spawn(request: SpawnRequest, onExit: (exit: Exit) => void): ProcessId;
  /** Watches a process that this one did not spawn. False, and no call, if it is gone. */
  adopt(main: ProcessId, onExit: (exit: Exit) => void): boolean;
  /**
   * Lets a run outlast both the launcher and the supervisor, where it would not otherwise. Call it for each new main
   * process, with the names that the run's pipes may have. A second call for the same process does nothing.
   */
  entrust?(run: number, main: ProcessId, pipes: readonly string[]): void;
  /** How a main process of the last supervisor ended, where the system keeps that. Ask before `endAdoption`. */
  exitOf?(main: ProcessId): Exit | undefined;
  /** Closes what the last supervisor left for runs that have not been adopted, such as their pipes. */
  endAdoption?(): void;
  /** Where a launcher has to watch for exits, this calls back with each main process, at once and from now on. */
  announceTo?(onMain: (main: ProcessId) => void): void;
  /** Has a new launcher hold what the last one held. */
  shareWith?(launcher: LauncherLink): void;
  isAlive(target: ProcessId): boolean;
  /** Every living member of each family, by run. */
  families(heads: readonly FamilyHead[]): Map<number, ProcessId[]>;
  /**
   * Gives the host a function that lists the children's runs. The host uses it to find the run of a process that has
   * lost its mark.
   */
  follow?(list: () => readonly OpenFamily[]): void;
  /** Every process that carries this folder's mark, or belongs to a run that is followed, by run. */
  marked(): Map<number, ProcessId[]>;
  /**
   * Finds the member that `spawn` started, for when its pid was never recorded. Undefined if that process has ended.
   */
  findMainProcess?(members: readonly ProcessId[]): ProcessId | undefined;
  /** Whether processes are known to listen on this TCP port, and none of them is among the members. */
  isPortHeldByOthers?(port: number, members: readonly ProcessId[]): boolean;
  /** Descendants of this process that are in no known family. */
  strays(): ProcessId[];
  /** Does nothing if the process is gone. */
  signal(target: ProcessId, signal: string): void;
  /** Whether the system would refuse us any signal to it, as when it has become root and we are not. */
  refusesSignals?(target: ProcessId): boolean;
  /** What the members use together. "self" is this process, with the CPU time of the children that it has reaped. */
  usage(members: readonly ProcessId[] | "self"): Usage;
  /** The members' own CPU time in nanoseconds, or NaN if one has ended. It costs far less to read than `usage`. */
  activity?(members: readonly ProcessId[]): number;
  /**
   * A pipe for a child's output. With a name it outlives this process: the child writes on, and the
   * next supervisor opens it again. The bytes given to `onData` are valid only during that call.
   */
  openOutput(name: string | null, onData: (bytes: Buffer) => void): Pipe<OutputPipe>;
  /**
   * If the process still has a named pipe open whose file was removed, returns a path by which to open it. `name` is
   * the file's base name.
   */
  findRemovedPipe?(holder: ProcessId, name: string): string | undefined;
  /** A pipe for a child's input. With a name it outlives this process, and the child never sees it end. */
  openInput(name: string | null): Pipe<InputPipe>;
  /** Whether the last supervisor left this run's terminal, on a system whose terminals have no `master`. */
  hasTerminal?(run: number): boolean;
  /** The bytes given to `onData` are valid only during that call. */
  openTerminal(request: TerminalRequest, onData: (bytes: Buffer) => void): PseudoTerminal;
  /** Whether it is set to ignore this signal. False where that cannot be told. */
  ignoresSignal?(target: ProcessId, signal: NodeJS.Signals): boolean;
  /** Two connected stream sockets. */
  socketPair(): [number, number];
}

/** Listening sockets that this process holds for its children, and never accepts on. */
export interface Sockets {
  /**
   * Returns a socket that listens at the address, or throws an error whose `code` is the system's. `beside` are sockets
   * of our own whose addresses overlap it, and which are to go on listening.
   */
  listen(address: SocketAddress, beside: readonly number[]): number;
  /** Undoes what a child may have done to it: a shorter backlog, or a `shutdown`. */
  renew(fd: number): void;
  /** Refuses its waiting and later connections, and removes its file. The caller closes the descriptor. */
  refuse(fd: number, address: SocketAddress): void;
  hasWaiting(fd: number): boolean;
  /** The request that gives the program these sockets by systemd's convention. Throws a SpawnError. */
  handOver(request: SpawnRequest, fds: readonly number[]): SpawnRequest;
  /** As the host's `shellCommand`, but the last command of a plain list takes the shell's place, and so its pid. */
  shellCommand(script: string): string[];
  /** Only Linux has one. */
  readonly inspector?: SocketInspector;
}

/** Tells which processes use a socket that several have. Each method throws if the system will not say. */
export interface SocketInspector {
  /** Whether a member waits for connections on one of these sockets. A wait in `select` or `poll` is not seen. */
  isWaiting(members: readonly ProcessId[], fds: readonly number[]): boolean;
  /** Whether a member is asleep in that wait now, so that it is neither busy nor frozen. */
  isIdle(members: readonly ProcessId[], fds: readonly number[]): boolean;
  /** For each connection, whether a member has accepted it, another process has, or none has yet. */
  acceptorsOf(
    members: readonly ProcessId[],
    connections: readonly Connection[],
  ): ("member" | "other" | "none")[];
  /** Whether a member has a connection that was accepted at this path. */
  hasAcceptedAt(members: readonly ProcessId[], path: string): boolean;
  /** A descriptor of our own for a socket that a member listens on at the address, if the system gives one. */
  copyFrom(members: readonly ProcessId[], address: SocketAddress): number | undefined;
}
