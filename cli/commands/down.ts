import { closeSync, existsSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import type { Command } from "commander";
import { ShutdownResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Launcher } from "../../launcher/launcher.ts";
import { sleep } from "../../lib/async/wait.ts";
import { messageOf } from "../../lib/errors.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";
import { isInterruption } from "../../lib/rpc/errors.ts";
import {
  type Connection,
  type LocalInstance,
  localInstance,
  notRunning,
  withConnection,
} from "../connection.ts";
import { CommandError, EXIT } from "../exit.ts";
import { claim } from "../instance/claim.ts";
import { endLauncher } from "../instance/take-over.ts";
import { findConfigFile } from "../locate.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { print, printJson } from "../output/terminal.ts";
import { supervisorOf } from "../supervisor.ts";

const POLL_MS = 15;
/** Long enough for the launcher to replace a frozen supervisor. */
const TIMEOUT_MS = 20_000;
/** A process lets go of the lock a moment before it has ended. */
const ENDING_MS = 1000;

interface DownOptions extends ClientOptions {
  readonly kill?: boolean;
  readonly keepStopped?: boolean;
}

/** Stops what a killed instance left running, with a supervisor that starts nothing. */
async function stopLeftovers(local: LocalInstance, options: DownOptions): Promise<void> {
  const { path } = local.folder;
  const isNew = !existsSync(path) && !local.entry;
  const mayHaveRun = isNew
    ? existsSync(findConfigFile(options)) && existsSync(dirname(path))
    : local.entry || local.folder.hasBeenUsed || existsSync(local.folder.database("supervisor"));
  const claimed = mayHaveRun && (await claim(local));
  if (!claimed) throw notRunning(local.folder);
  const launcher = new Launcher({ ...claimed, detached: false });
  if (options.kill) launcher.kill();
  const { exitCode, message } = await launcher.run({ kind: "down", keepHolds: options.keepStopped });
  if (isNew) {
    closeSync(claimed.lockFd);
    rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  }
  if (exitCode === EXIT.notRunning) throw notRunning(local.folder);
  if (exitCode !== EXIT.done) throw new CommandError(message, exitCode);
}

/** It asks until a supervisor has answered, which a frozen one's replacement will. Undefined if none on this machine does. */
async function shutDown(
  connection: Connection,
  { kill, keepStopped }: DownOptions,
): Promise<object | undefined> {
  const { local } = connection;
  let pids: number[] = [];
  let response: object | undefined;
  const giveUpAtMs = performance.now() + (local && kill ? 0 : TIMEOUT_MS);
  for (;;) {
    try {
      if (local && response && !(await local.isRunning())) break;
      if (local && response) await sleep(POLL_MS);
      else {
        const supervisor = await supervisorOf(connection);
        const { pid, launcherPid } = await supervisor.getInstance({});
        pids = local ? [pid, launcherPid] : [];
        response ??= await supervisor.shutdown({ kill, keepStopped });
        await sleep(POLL_MS);
      }
    } catch (error) {
      if (error instanceof CommandError && error.exitCode === EXIT.notRunning && (response || local)) break;
      if (!isInterruption(error)) throw error;
      if (response || performance.now() < giveUpAtMs) continue;
      if (local) return undefined;
      throw new CommandError(`${messageOf(error)}, so nothing was stopped`);
    }
  }
  const { isRunning } = await loadOperatingSystem();
  for (let waitedMs = 0; pids.some(isRunning) && waitedMs < ENDING_MS; waitedMs += POLL_MS)
    await sleep(POLL_MS);
  const trouble = local?.folder.readTrouble();
  if (trouble) throw new CommandError(trouble);
  return response ?? {};
}

async function down(options: DownOptions): Promise<object> {
  const local = options.address === undefined ? await localInstance(options) : undefined;
  if (!local || (await local.isRunning())) {
    const isReachable = !local || local.folder.readInstance() !== undefined;
    const response =
      isReachable && (await withConnection(options, (connection) => shutDown(connection, options)));
    if (response || !local) return response || {};
    if (!(await endLauncher(local.folder)))
      throw new CommandError(
        `Heartwood does not answer, and its launcher cannot be ended; see ${local.folder.launcherLog}`,
      );
  }
  await stopLeftovers(local, options);
  return {};
}

export function downCommand(program: Command): void {
  const command = program
    .command("down")
    .description("stop everything in order, and return when all is gone")
    .option("--kill", "kill everything at once")
    .option("--keep-stopped", "have the next `up` leave stopped what was stopped by hand");
  withClientOptions(command).action(async (options: DownOptions) => {
    const response = await down(options);
    if (options.json) printJson(ShutdownResponseSchema, response);
    else print("Heartwood is down.");
  });
}
