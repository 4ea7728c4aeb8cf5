// Looks at processes through ps, with only the options and columns that Linux, macOS and the BSDs share.
import { spawnSync } from "node:child_process";
import type { ProcessId } from "../os.ts";

export interface Listed extends ProcessId {
  readonly parent: number;
  readonly group: number;
  /** It has ended, though it has not been reaped. */
  readonly dead: boolean;
  readonly memoryBytes: number;
  readonly cpuMs: number;
  readonly command: string;
}

const COLUMNS = ["pid", "ppid", "pgid", "stat", "rss", "time", "lstart", "command"];
const ROW = /^ *(\d+) +(\d+) +(\d+) +(\S+) +(\S+) +(\S+) +(\w+ +\w+ +\d+ [\d:]+ \d+) *(.*)$/gm;
const MAX_OUTPUT_BYTES = 256 * 1024 ** 2;
/** The option that shows environments, which is the only one that differs between systems. The BSDs use -e. */
const WITH_ENVIRONMENT: Readonly<Record<string, string>> = { linux: "e", darwin: "-E" };

/** Runs one of the system's own small programs, in a fixed language and time zone. */
export function ask(program: string, args: readonly string[]): { stdout: string; problem?: string } {
  const { stdout, stderr, error, signal } = spawnSync(program, args, {
    env: { PATH: `/bin:/usr/bin:${process.env.PATH ?? ""}`, LC_ALL: "C", TZ: "UTC" },
    encoding: "latin1",
    maxBuffer: MAX_OUTPUT_BYTES,
    cwd: "/",
  });
  return { stdout: stdout ?? "", problem: error?.message ?? signal ?? (stderr.trim() || undefined) };
}

/** "1-02:03:04" on Linux, "123:04.56" on macOS. */
function cpuMsOf(time: string): number {
  const [clock = "", days = "0"] = time.split("-").reverse();
  const seconds = clock.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
  return Math.round((Number(days) * 86_400 + seconds) * 1000) || 0;
}

export function parseListing(text: string): Listed[] {
  return [...text.matchAll(ROW)].map(
    ([, pid, parent, group, state = "", rss, time = "", start = "", command = ""]) => ({
      pid: Number(pid),
      startTime: start.replace(/ +/g, " "),
      parent: Number(parent),
      group: Number(group),
      dead: state.startsWith("Z"),
      memoryBytes: Number(rss) * 1024 || 0,
      cpuMs: cpuMsOf(time),
      command,
    }),
  );
}

/** A failure must not be taken for the processes' absence, so we always ask for ourselves too. */
function list(options: readonly string[]): Listed[] {
  // Each column gets its own -o, because the BSDs take all that follows the first "=" as a heading.
  const { stdout, problem } = ask("ps", [
    ...options,
    "-ww",
    ...COLUMNS.flatMap((name) => ["-o", `${name}=`]),
  ]);
  const rows = parseListing(stdout);
  if (rows.some(({ pid }) => pid === process.pid)) return rows;
  throw new Error(
    `ps, which Heartwood needs on this system, failed: ${problem ?? "its output cannot be read"}`,
  );
}

export function listAll(): Listed[] {
  return list(["-A"]);
}

export function listOne(pid: number): Listed | undefined {
  return list(["-p", `${pid},${process.pid}`]).find((row) => row.pid === pid);
}

/** Each `command` has the process's environment beside it, if we may see that. */
export function listWithEnvironment(pids: readonly number[]): Listed[] {
  return list([WITH_ENVIRONMENT[process.platform] ?? "-e", "-p", [...pids, process.pid].join(",")]);
}

export function listAllWithEnvironment(): Listed[] {
  return list([WITH_ENVIRONMENT[process.platform] ?? "-e", "-A"]);
}
