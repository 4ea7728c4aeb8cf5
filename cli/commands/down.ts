import type { Command } from "commander";
import { ShutdownResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { messageOf } from "../../lib/errors.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";
import {
  type Connection,
  type LocalInstance,
  localInstance,
  notRunning,
  withConnection,
} from "../connection.ts";
import { CommandError, EXIT } from "../exit.ts";
import { Launcher } from "../launcher/launcher.ts";
import { takeLock } from "../launcher/lock.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { print, printJson } from "../output/terminal.ts";
import { isInterruption, supervisorOf } from "../supervisor.ts";

const POLL_MS = 15;
/** Long enough for the launcher to replace a frozen supervisor. */
const PATIENCE_MS = 20_000;
/** A process lets go of the lock a moment before it has ended. */
const ENDING_MS = 1000;

interface DownOptions extends ClientOptions {
  readonly kill?: boolean;
}

/** Stops what a killed instance left running, with a supervisor that starts nothing. */
async function sweep({ folder }: LocalInstance, kill: boolean): Promise<void> {
  const lockFd = folder.readInstance() && (await takeLock(folder));
  if (lockFd === undefined) throw notRunning(folder);
  const launcher = new Launcher({ folder, lockFd, detached: false });
  if (kill) launcher.kill();
  const { exitCode, message } = await launcher.run({ kind: "down" });
  if (exitCode === EXIT.notRunning) throw notRunning(folder);
  if (exitCode !== EXIT.done) throw new CommandError(message, exitCode);
}

/** It asks until a supervisor has answered, which a frozen one's replacement will. */
async function shutDown(connection: Connection, kill: boolean): Promise<object> {
  const { local } = connection;
  let pids: number[] = [];
  let response: object | undefined;
  const giveUpAtMs = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      if (local && response && !(await local.isRunning())) break;
      if (local && response) await sleep(POLL_MS);
      else {
        const supervisor = await supervisorOf(connection);
        const { pid, launcherPid } = await supervisor.getInstance({});
        pids = local ? [pid, launcherPid] : [];
        response ??= await supervisor.shutdown({ kill });
        await sleep(POLL_MS);
      }
    } catch (error) {
      if (error instanceof CommandError && error.exitCode === EXIT.notRunning && (response || local)) break;
      if (!isInterruption(error)) throw error;
      if (!response && performance.now() > giveUpAtMs) {
        const said = local?.folder.lastLauncherLine();
        throw new CommandError(
          `${messageOf(error)}, so nothing was stopped${said ? `. The launcher says: ${said}` : ""}`,
        );
      }
    }
  }
  const { isRunning } = await loadOperatingSystem();
  for (let waitedMs = 0; pids.some(isRunning) && waitedMs < ENDING_MS; waitedMs += POLL_MS)
    await sleep(POLL_MS);
  const trouble = local?.folder.readTrouble();
  if (trouble) throw new CommandError(trouble);
  return response ?? {};
}

export function downCommand(program: Command): void {
  const command = program
    .command("down")
    .description("stop everything in order, and return when all is gone")
    .option("--kill", "kill everything at once");
  withClientOptions(command).action(async (options: DownOptions) => {
    const kill = options.kill ?? false;
    const local = options.address === undefined ? await localInstance(options) : undefined;
    let response = {};
    if (local && !(await local.isRunning())) await sweep(local, kill);
    else response = await withConnection(options, (connection) => shutDown(connection, kill));
    if (options.json) printJson(ShutdownResponseSchema, response);
    else print("Heartwood is down.");
  });
}
