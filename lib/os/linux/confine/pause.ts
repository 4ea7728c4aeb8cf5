import { closeSync, constants as files } from "node:fs";
import { constants } from "node:os";
import type { ProcessId } from "../../os.ts";
import { type Libc, O_CLOEXEC } from "../libc.ts";
import { statOfSame } from "../proc.ts";

const FCNTL = { setFlags: 4, setOwner: 8, setSignal: 10 } as const;
const O_ASYNC = 0o20000;
/** The most process groups that are paused. Each takes two descriptors while it is. */
const MAX_GROUPS = 64;
const { SIGCONT, SIGSTOP } = constants.signals;

/**
 * A pipe whose closing makes the kernel send SIGCONT to the group. Our death closes it, so not even
 * SIGKILL can leave the group stopped. Both ends are armed, since it is the end that closes last that signals.
 */
function wakeUpPipeFor(libc: Libc, group: number): number[] | undefined {
  const ends = new Int32Array(2);
  if (libc.call("int pipe2(void *, int)", ends, O_CLOEXEC) !== 0) return undefined;
  const set = (fd: number, command: number, value: number): boolean =>
    libc.call("int fcntl(int, int, int)", fd, command, value) === 0;
  const armed = ends.every(
    (fd) =>
      set(fd, FCNTL.setOwner, -group) &&
      set(fd, FCNTL.setSignal, SIGCONT) &&
      set(fd, FCNTL.setFlags, O_ASYNC | files.O_NONBLOCK),
  );
  if (armed) return [...ends];
  for (const fd of ends) closeSync(fd);
  return undefined;
}

/** Stops the members' process groups, which takes in what they have forked since they were listed. */
export function pause(libc: Libc, members: readonly ProcessId[]): () => void {
  const groups = new Set(members.map((member) => statOfSame(member)?.group ?? 0));
  const paused = [...groups]
    .filter((group) => group > 1)
    .slice(0, MAX_GROUPS)
    .flatMap((group) => {
      const pipe = wakeUpPipeFor(libc, group);
      if (pipe) libc.call("int killpg(int, int)", group, SIGSTOP);
      return pipe ? [{ group, pipe }] : [];
    });
  return () => {
    for (const { group, pipe } of paused.splice(0)) {
      libc.call("int killpg(int, int)", group, SIGCONT);
      for (const fd of pipe) closeSync(fd);
    }
  };
}
