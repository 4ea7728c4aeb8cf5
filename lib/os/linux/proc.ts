// Reads /proc. A process can vanish at any moment, so every reader has an answer for that.
import { closeSync, openSync, readdirSync, readlinkSync, readSync, statSync } from "node:fs";
import { codeOf } from "../../errors.ts";
import type { ProcessId } from "../os.ts";

const PF_FORKNOEXEC = 0x40;

const scratch = Buffer.allocUnsafeSlow(8192);

export interface Stat extends ProcessId {
  readonly parent: number;
  readonly group: number;
  readonly session: number;
  /** It has ended and holds nothing, though it may not have been reaped. */
  readonly dead: boolean;
  /** It has run no program of its own since it was forked. */
  readonly onlyForked: boolean;
  readonly cpuTicks: number;
  readonly residentPages: number;
  readonly waitStatus: number;
}

/** Any other error, such as running out of descriptors, must not be taken for a process's absence. */
function orIfGone<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(codeOf(error) ?? "")) return fallback;
    throw error;
  }
}

export function readProc(path: string): string {
  return orIfGone(() => {
    const fd = openSync(`/proc/${path}`, "r");
    try {
      let text = "";
      for (let size = readSync(fd, scratch); size > 0; size = readSync(fd, scratch))
        text += scratch.toString("latin1", 0, size);
      return text;
    } finally {
      closeSync(fd);
    }
  }, "");
}

export function statOf(pid: number): Stat | undefined {
  const text = readProc(`${pid}/stat`);
  if (text === "") return undefined;
  // The name may hold spaces and brackets. After it comes field 3 of proc(5).
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const field = (number: number): number => Number(fields[number - 3]);
  return {
    pid,
    startTime: String(fields[22 - 3]),
    parent: field(4),
    group: field(5),
    session: field(6),
    // A zombie leader's other threads may still be running, with its ports open.
    dead: (fields[0] === "Z" || fields[0] === "X") && field(20) <= 1,
    onlyForked: (field(9) & PF_FORKNOEXEC) !== 0,
    cpuTicks: field(14) + field(15) + field(16) + field(17),
    residentPages: field(24),
    waitStatus: field(52),
  };
}

/** Undefined if the pid has passed to another process. */
export function statOfSame({ pid, startTime }: ProcessId): Stat | undefined {
  const stat = statOf(pid);
  return stat?.startTime === startTime ? stat : undefined;
}

export function numbersIn(folder: string): number[] {
  return orIfGone(() => readdirSync(folder), [])
    .map(Number)
    .filter(Number.isInteger);
}

/**
 * Counts a process's descriptors. From Linux 6.2 the size of its fd folder is that count, which is quicker and which
 * anyone may read.
 */
export function descriptorsOf(pid: number): number {
  const folder = `/proc/${pid}/fd`;
  return orIfGone(() => statSync(folder).size, 0) || numbersIn(folder).length;
}

/** The path that a descriptor is open on. Empty if it is closed, or we may not look. */
export function pathOfDescriptor(pid: number, fd: number): string {
  return orIfGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`), "");
}

/** Orphans go to a subreaper's main thread. */
export function childrenOfThread(pid: number, thread: number): number[] {
  return readProc(`${pid}/task/${thread}/children`).split(" ").filter(Boolean).map(Number);
}

/** The bytes that a pid takes in a list of children: its digits, and a space. */
export function listedBytesOf(pid: number): number {
  let bytes = 2;
  for (let power = 10; power <= pid; power *= 10) bytes += 1;
  return bytes;
}

/**
 * Whether the list of our main thread's children has just this length, which is not 0. Only its end is read. To read all
 * of it takes time in the square of its length, because the kernel walks it from the start for each page.
 */
export function hasOwnChildListOf(bytes: number): boolean {
  return orIfGone(() => {
    const fd = openSync(`/proc/${process.pid}/task/${process.pid}/children`, "r");
    try {
      return readSync(fd, scratch, 0, 2, bytes - 1) === 1;
    } finally {
      closeSync(fd);
    }
  }, false);
}

/** The process and all its descendants. */
export function treeOf(pid: number): Stat[] {
  const pids = new Set([pid]);
  for (const parent of pids) {
    for (const thread of numbersIn(`/proc/${parent}/task`)) {
      for (const child of childrenOfThread(parent, thread)) pids.add(child);
    }
  }
  return [...pids].flatMap((member) => statOf(member) ?? []);
}
