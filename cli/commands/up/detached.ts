import { spawn } from "node:child_process";
import { closeSync } from "node:fs";
import type { Duplex } from "node:stream";
import { serviceCommand, thisInstallation } from "../../../lib/instance/installation.ts";
import {
  type FromSupervisor,
  type LauncherOrders,
  LINK_FD,
  LINK_STDIO,
  Link,
  type Mode,
} from "../../../lib/instance/launcher-link.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { CommandError } from "../../exit.ts";
import { openLauncherLog } from "../../launcher/launcher.ts";
import { print } from "../../output/terminal.ts";

export async function upDetached(folder: StateFolder, lockFd: number, mode: Mode): Promise<void> {
  const orders: LauncherOrders = { stateDir: folder.path, mode };
  const [node = "", ...args] = serviceCommand(thisInstallation(), "launcher");
  const log = openLauncherLog(folder);
  const launcher = spawn(node, [...args, JSON.stringify(orders)], {
    cwd: "/",
    detached: true,
    stdio: ["ignore", log, log, lockFd, LINK_STDIO],
  });
  closeSync(lockFd);
  const socket = launcher.stdio[LINK_FD] as Duplex;
  // The gRPC client is loaded only now, beside the start and not before it.
  const outcome = import("./outcome.ts");
  try {
    await new Promise<void>((resolve, reject) => {
      let failure = new CommandError(`the launcher ended; see ${folder.launcherLog}`);
      const link = new Link<FromSupervisor, never>(socket, (message) => {
        if (message.type === "notice") print(message.text);
        if (message.type === "started") resolve();
        if (message.type === "finished")
          failure = new CommandError(
            message.message || "it was shut down while it started",
            message.exitCode || 1,
          );
      });
      // Only its exit frees the lock, for an `up` that follows this one.
      launcher.once("error", reject).once("exit", () => void link.closed.then(() => reject(failure)));
    });
  } finally {
    socket.destroy();
    launcher.unref();
  }
  await (await outcome).printStarted(folder.path);
}
