// Starts a process with posix_spawn. Node.js's own spawn copies our page tables for each child, and
// reports a death by a real-time signal as exit code 0.
import { closeSync, constants } from "node:fs";
import { resolve } from "node:path";
import koffi from "koffi";
import { SpawnError, type SpawnRequest } from "../os.ts";
import { findProgram } from "../posix/program.ts";
import { errnoName, F_DUPFD_CLOEXEC, type Libc } from "./libc.ts";
import { withRealIds } from "./users.ts";

const FLAGS = { resetIds: 0x01, defaultSignals: 0x04, signalMask: 0x08, newSession: 0x80 } as const;
/** Larger than posix_spawnattr_t, posix_spawn_file_actions_t and sigset_t in glibc and musl. */
const OPAQUE_BYTES = 512;

const ADD_DUP2 = "int posix_spawn_file_actions_adddup2(void *, int, int)";
/** From glibc 2.29 and musl 1.1.24. */
const ADD_CHDIR = "int posix_spawn_file_actions_addchdir_np(void *, const char *)";

const scratch = [0, 1, 2].map(() => Buffer.alloc(OPAQUE_BYTES));

const PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "names an interpreter that does not exist (check its #! line, and for Windows line endings)",
  EACCES: "cannot be run, or its folder cannot be entered: permission denied",
  E2BIG: "has too many arguments or too large an environment",
  EAGAIN: "cannot be run: there are too many processes",
  ENOMEM: "cannot be run: there is not enough memory",
  ETXTBSY: "is still being written",
};

/** Spawns from inside the folder, so that the child inherits it. Returns an errno, as `spawn` does. */
function inFolder(libc: Libc, folder: string, spawn: () => number): number {
  const CHDIR = "int chdir(const char *)";
  const own = process.cwd();
  if (libc.call(CHDIR, folder) !== 0) return koffi.errno();
  try {
    return spawn();
  } finally {
    libc.call(CHDIR, own);
  }
}

/** Returns the pid. The child leads a new session, with default signal handling. */
export function spawnProcess(libc: Libc, request: SpawnRequest): number {
  const [name = ""] = request.argv;
  // A command with a slash is not checked in advance. If the spawn fails, `findProgram` below says what is wrong with
  // it.
  const program = name.includes("/") ? resolve(request.cwd, name) : findProgram(request);
  const user = request.user && request.user.uid !== process.geteuid?.() ? request.user : undefined;
  const [actions, attributes, signals] = scratch;
  libc.call("int posix_spawn_file_actions_init(void *)", actions);
  libc.call("int posix_spawnattr_init(void *)", attributes);
  const moved: number[] = [];
  /** A descriptor of ours with a low number could be overwritten in the child before its own turn comes. */
  const outOfTheWay = (fd: number): number => {
    if (fd <= 2 || fd >= request.stdio.length) return fd;
    const copy = libc.must("int fcntl(int, int, ...)", fd, F_DUPFD_CLOEXEC, "int", request.stdio.length);
    moved.push(copy);
    return copy;
  };
  try {
    request.stdio.forEach((fd, target) => {
      if (fd !== null) libc.call(ADD_DUP2, actions, outOfTheWay(fd), target);
      else
        libc.call(
          "int posix_spawn_file_actions_addopen(void *, int, const char *, int, int)",
          actions,
          target,
          // The child leads its new session by now, so a terminal that it opens becomes its controlling one.
          request.terminal !== undefined && target <= 2 ? request.terminal : "/dev/null",
          constants.O_RDWR,
          0,
        );
    });
    for (const { fd, of } of request.copies ?? []) libc.call(ADD_DUP2, actions, of, fd);
    const childChangesFolder = libc.has(ADD_CHDIR);
    if (childChangesFolder) libc.call(ADD_CHDIR, actions, request.cwd);
    libc.call("int posix_spawnattr_setsigmask(void *, void *)", attributes, signals?.fill(0));
    libc.call("int sigfillset(void *)", signals);
    libc.call("int posix_spawnattr_setsigdefault(void *, void *)", attributes, signals);
    const flags = FLAGS.defaultSignals | FLAGS.signalMask | FLAGS.newSession | (user ? FLAGS.resetIds : 0);
    libc.call("int posix_spawnattr_setflags(void *, short)", attributes, flags);

    const pid = new Int32Array(1);
    const env = [...Object.keys(request.env).map((key) => `${key}=${request.env[key]}`), null];
    const attempt = (file: string, argv: readonly string[]): number =>
      libc.call(
        "int posix_spawn(void *, const char *, void *, void *, const char **, const char **)",
        pid,
        file,
        actions,
        attributes,
        [...argv, null],
        env,
      );
    const run = (): number => {
      const errno = attempt(program, request.argv);
      // As in a shell, a script with no #! line is a shell script.
      return errno !== 0 && errnoName(errno) === "ENOEXEC"
        ? attempt("/bin/sh", ["sh", program, ...request.argv.slice(1)])
        : errno;
    };
    const runAsUser = (): number => (user ? withRealIds(libc, user, run) : run());
    const errno = childChangesFolder ? runAsUser() : inFolder(libc, request.cwd, runAsUser);
    if (errno === 0) return pid[0] ?? 0;
    findProgram(request);
    throw new SpawnError("command", PROBLEMS[errnoName(errno)] ?? `cannot be run: ${errnoName(errno)}`);
  } finally {
    for (const fd of moved) closeSync(fd);
    libc.call("int posix_spawn_file_actions_destroy(void *)", actions);
    libc.call("int posix_spawnattr_destroy(void *)", attributes);
  }
}
