import { closeSync } from "node:fs";
import { Socket } from "node:net";
import type { Environment } from "../../../lib/config/environment.ts";
import type { Group, OperatingSystem } from "../../../lib/os/os.ts";

/** How long a descendant that has shed both its process group and its mark may hold the output open. */
const LINGER_MS = 1000;

export interface Piped {
  readonly group: Group;
  readonly streams: readonly [stdin: Socket, stdout: Socket, stderr: Socket];
  /** For when the command has ended. Resolves once its output has been read to the end. */
  drain(): Promise<void>;
  close(): void;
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
  const close = (): void => {
    for (const socket of ours) socket.destroy();
  };
  try {
    const streams = [open(false), open(true), open(true)] as const;
    const closed = streams.slice(1).map((stream) => new Promise((resolve) => stream.on("close", resolve)));
    const drain = async (): Promise<void> => {
      // Timers run before reads, so what is already in the pipes gets one more turn.
      const linger = setTimeout(() => setImmediate(close), LINGER_MS);
      await Promise.all(closed);
      clearTimeout(linger);
    };
    return { group: os.startGroup({ argv, cwd: ".", env, stdio: theirs }), streams, drain, close };
  } catch (error) {
    close();
    throw error;
  } finally {
    for (const fd of theirs) closeSync(fd);
  }
}
