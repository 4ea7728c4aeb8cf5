// posix_spawn cannot set a child's priority, cores, limits or cgroup, and an unprivileged parent that took
// them on for the moment could not shed them again. So a confined child begins as a shell that waits on a
// pipe while they are set, and then becomes the program, under the same pid.
import { closeSync, writeSync } from "node:fs";
import type { SpawnRequest } from "../../os.ts";
import { throughShell } from "../../posix/through-shell.ts";
import { type Libc, O_CLOEXEC } from "../libc.ts";
import { spawnProcess } from "../spawn.ts";

/** As `spawnProcess`, but the program begins only after `prepare`, and never if this process dies first. */
export function spawnGated(
  libc: Libc,
  request: SpawnRequest,
  maxDescriptors: number | undefined,
  prepare: (pid: number) => void,
): number {
  const fd = request.stdio.length;
  // The shell sets this one itself, since root may lack the right to set another user's.
  const ulimit = maxDescriptors === undefined ? "" : `ulimit -n ${maxDescriptors}; `;
  const gated = throughShell(request, `read HEARTWOOD_GATE <&${fd} || exit; exec ${fd}<&-; ${ulimit}`);
  const ends = new Int32Array(2);
  libc.must("int pipe2(void *, int)", ends, O_CLOEXEC);
  const [reader = -1, writer = -1] = ends;
  try {
    const pid = spawnProcess(libc, { ...gated, stdio: [...request.stdio, reader] });
    prepare(pid);
    writeSync(writer, "\n");
    return pid;
  } finally {
    closeSync(reader);
    closeSync(writer);
  }
}
