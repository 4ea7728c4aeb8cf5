// Pseudo-terminals, with only the calls that POSIX has.
import { closeSync, constants, fchownSync, openSync } from "node:fs";
import type { TerminalSize } from "../../terminal/size.ts";
import type { PseudoTerminal, SpawnRequest, TerminalRequest } from "../os.ts";
import type { Libc } from "./libc.ts";
import { closeOnExec, type Pipes } from "./pipes.ts";
import { findProgram } from "./program.ts";

const TIOCSWINSZ = process.platform === "linux" && !/^(ppc|mips)/.test(process.arch) ? 0x5414 : 0x8008_7467;
const [F_SETFL, TCSANOW] = [4, 0];
/** With this input flag, Backspace erases a whole character of UTF-8. */
const IUTF8 = 0x4000;
/** Larger than struct termios on any system. Its first member holds the input flags. */
const TERMIOS_WORDS = 64;
/** A read gives at most 4 KB, so one drain may leave some of what a terminal holds. */
const DRAINS = 3;

function setSize(libc: Libc, master: number, { columns, rows }: TerminalSize): void {
  libc.call(
    "int ioctl(int, unsigned long, ...)",
    master,
    TIOCSWINSZ,
    "void *",
    Uint16Array.of(rows, columns, 0, 0),
  );
}

function openMaster(libc: Libc): number {
  const master = libc.call("int posix_openpt(int)", constants.O_RDWR | constants.O_NOCTTY);
  if (master === -1) throw new Error(`the system has no pseudo-terminal to give it (${libc.errno})`);
  closeOnExec(libc, master);
  libc.call("int grantpt(int)", master);
  libc.call("int unlockpt(int)", master);
  return master;
}

function expectUtf8(libc: Libc, slave: number): void {
  const settings = new Uint32Array(TERMIOS_WORDS);
  libc.must("int tcgetattr(int, void *)", slave, settings);
  settings[0] = (settings[0] ?? 0) | IUTF8;
  libc.must("int tcsetattr(int, int, void *)", slave, TCSANOW, settings);
}

export function openTerminal(
  libc: Libc,
  pipes: Pipes,
  { size, user, master: earlier }: TerminalRequest,
  onData: (bytes: Buffer) => void,
): PseudoTerminal {
  const master = earlier ?? openMaster(libc);
  const opened = earlier === undefined ? [master] : [];
  const own = (fd: number): number => {
    opened.push(fd);
    closeOnExec(libc, fd);
    return fd;
  };
  try {
    const device = libc.must("const char *ptsname(int)", master) as unknown as string;
    let slave: number | undefined;
    try {
      // While no process has this side open the master reads as ended, though the program may open it again.
      slave = own(openSync(device, constants.O_RDWR | constants.O_NOCTTY));
    } catch (error) {
      // A running program may have claimed it for itself.
      if (earlier === undefined) throw error;
    }
    if (earlier === undefined && slave !== undefined) {
      expectUtf8(libc, slave);
      setSize(libc, master, size);
      if (user && process.geteuid?.() === 0) fchownSync(slave, user.uid, -1);
    }
    libc.must("int fcntl(int, int, ...)", master, F_SETFL, "int", constants.O_NONBLOCK);
    // The event loop can watch a descriptor only once, so each direction has its own.
    const reader = own(libc.must("int dup(int)", master));
    const writer = own(libc.must("int dup(int)", master));
    const { output, input } = pipes.around(reader, writer, onData);
    return {
      device,
      master,
      write: (bytes) => input.write(bytes),
      resize: (next) => setSize(libc, reader, next),
      close() {
        for (let drains = 0; drains < DRAINS; drains++) output.drain();
        output.close();
        input.close();
        if (slave !== undefined) closeSync(slave);
      },
    };
  } catch (error) {
    for (const fd of opened) closeSync(fd);
    throw error;
  }
}

/**
 * The command that runs `argv` on the request's terminal, for a spawn that can open no file itself. The leader of a
 * new session gets the first terminal that it opens as its controlling one.
 */
export function onTerminal(request: SpawnRequest, argv: readonly string[]): readonly string[] {
  if (request.terminal === undefined) return argv;
  findProgram(request);
  return ["/bin/sh", "-c", 'exec <>"$0" >&0 2>&0; exec "$@"', String(request.terminal), ...argv];
}
