// Starts processes through Node.js. The Linux host reaps every child itself, so it must not use this.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Exit, Group, SpawnRequest } from "../os.ts";
import { findProgram } from "./program.ts";
import { sendSignal } from "./signal.ts";

/** The child leads a new session. Most failures are thrown; with the rest it has no pid, and `ended` rejects. */
export function spawnLeader(request: Omit<SpawnRequest, "run">): {
  child: ChildProcess;
  ended: Promise<Exit>;
} {
  const { argv, cwd, env, user, copies = [] } = request;
  const stdio = [...request.stdio];
  for (const { fd, of } of copies) stdio[fd] = stdio[of] ?? null;
  const child = spawn(findProgram(request), argv.slice(1), {
    argv0: argv[0],
    cwd,
    env,
    detached: true,
    stdio: Array.from(stdio, (fd) => fd ?? "ignore"),
    ...(user && { uid: user.uid, gid: user.gid }),
  });
  const ended = once(child, "exit").then(
    ([code, signal]): Exit => (signal ? { kind: "signal", signal } : { kind: "code", code }),
  );
  return { child, ended };
}

export function startGroup(request: Omit<SpawnRequest, "run">): Group {
  const { child, ended } = spawnLeader(request);
  let over = false;
  const kill = (): void => {
    if (!over && child.pid !== undefined) sendSignal(-child.pid, "SIGKILL");
  };
  child.once("exit", () => {
    kill();
    // From now on its number may pass to another group.
    over = true;
  });
  return { pid: child.pid, ended, kill };
}
