import { spawn } from "node:child_process";
import { closeSync } from "node:fs";
import type { Duplex } from "node:stream";
import { openLauncherLog } from "../../../launcher/launcher.ts";
import { deferred } from "../../../lib/async/wait.ts";
import { gatewayUrl } from "../../../lib/instance/endpoints.ts";
import { environmentToDetach } from "../../../lib/instance/init-system.ts";
import { serviceCommand, thisInstallation } from "../../../lib/instance/installation.ts";
import {
  CHANNEL_FD,
  CHANNEL_STDIO,
  type FromSupervisor,
  JsonChannel,
  type LauncherArgs,
  type Mode,
} from "../../../lib/instance/launcher-protocol.ts";
import { CommandError } from "../../exit.ts";
import type { Claimed } from "../../instance/claim.ts";
import { print } from "../../output/terminal.ts";

/** Returns once the supervisor listens and `whileStarting` is done. `started` resolves when each child has had its first attempt. */
export async function startDetached(
  { folder, lockFd, queueFds }: Claimed,
  mode: Mode,
  whileStarting?: (started: Promise<void>) => Promise<void>,
  { onNotice = print, env = environmentToDetach() } = {},
): Promise<void> {
  const launcherArgs: LauncherArgs = { stateDir: folder.path, mode, hasQueue: queueFds.length > 0 };
  const [node = "", ...args] = serviceCommand(thisInstallation(), "launcher");
  const log = openLauncherLog(folder);
  const launcher = spawn(node, [...args, JSON.stringify(launcherArgs)], {
    cwd: "/",
    env,
    detached: true,
    stdio: ["ignore", log, log, lockFd, CHANNEL_STDIO, ...queueFds],
  });
  for (const fd of [lockFd, ...queueFds]) closeSync(fd);
  const socket = launcher.stdio[CHANNEL_FD] as Duplex;
  const listening = deferred();
  const started = new Promise<void>((resolve, reject) => {
    let failure = new CommandError(`the launcher ended; see ${folder.launcherLog}`);
    const channel = new JsonChannel<FromSupervisor, never>(socket, (message) => {
      if (message.type === "notice") onNotice(message.text);
      if (message.type === "listening") listening.resolve();
      if (message.type === "started") resolve();
      if (message.type === "finished")
        failure = new CommandError(
          message.message || "it was shut down while it started",
          message.exitCode || 1,
        );
    });
    // Only its exit frees the lock, for an `up` that follows this one.
    launcher.once("error", reject).once("exit", () => void channel.closed.then(() => reject(failure)));
  });
  try {
    await Promise.race([listening.promise, started]);
    await whileStarting?.(started);
  } finally {
    socket.destroy();
    launcher.unref();
  }
}

export async function upDetached(claimed: Claimed, mode: Mode, wait: boolean): Promise<void> {
  const { folder } = claimed;
  if (!wait) {
    await startDetached(claimed, mode);
    const endpoints = folder.readInstance();
    return print(`Heartwood is starting${endpoints ? ` at ${gatewayUrl(endpoints)}` : ""}`);
  }
  // The gRPC client is loaded only once the supervisor listens, so that it takes no core from the start.
  await startDetached(claimed, mode, async (started) =>
    (await import("./outcome.ts")).reportStart(folder.path, started),
  );
}
