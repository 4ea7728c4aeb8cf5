import { closeSync } from "node:fs";
import { Socket } from "node:net";
import type { Environment } from "../../../lib/config/environment.ts";
import type { Group, OperatingSystem } from "../../../lib/os/os.ts";

export interface Piped {
  readonly group: Group;
  readonly streams: readonly [stdin: Socket, stdout: Socket, stderr: Socket];
}

/** Starts a command in a group of its own, with a pipe for each of its standard streams. */
export function spawnPiped(os: OperatingSystem, argv: readonly string[], env: Environment): Piped {
  const theirs: number[] = [];
  const ours: Socket[] = [];
  const open = (readable: boolean): Socket => {
    const pipe = os.pipe(readable);
    theirs.push(pipe.theirs);
    // A command need not read its payload, so a broken pipe is no error.
    const socket = new Socket({ fd: pipe.ours, readable, writable: !readable }).on("error", () => {});
    ours.push(socket);
    return socket;
  };
  try {
    const streams = [open(false), open(true), open(true)] as const;
    return { group: os.startGroup({ argv, cwd: ".", env, stdio: theirs }), streams };
  } catch (error) {
    for (const socket of ours) socket.destroy();
    throw error;
  } finally {
    for (const fd of theirs) closeSync(fd);
  }
}
