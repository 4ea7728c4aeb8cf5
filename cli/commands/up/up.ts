import { closeSync, existsSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Command } from "commander";
import { MAX_BASE_PORT } from "../../../lib/instance/endpoints.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { CommandError, EXIT, exitCodeOf } from "../../exit.ts";
import { type Claimed, claim } from "../../instance/claim.ts";
import { type Found, findInstance } from "../../instance/find.ts";
import { takeLock } from "../../instance/lock.ts";
import { findConfigFiles, loadConfigOrExit, requireConfigFile } from "../../load-config.ts";
import { findStateDir, type LocateOptions, reachesOwnInstance } from "../../locate.ts";
import { wholeNumber, withLocateOptions } from "../../options.ts";
import { print } from "../../output/terminal.ts";
import { upDetached } from "./detached.ts";

interface UpOptions extends LocateOptions {
  readonly detach?: boolean;
  readonly wait: boolean;
  readonly port?: number;
}

/** A config that is refused leaves nothing behind, unless another `up` has taken the folder meanwhile. */
async function removeUnused(folder: StateFolder): Promise<void> {
  const lockFd = await takeLock(folder);
  if (lockFd === undefined) return;
  // Windows removes no file that is open.
  if (process.platform === "win32") closeSync(lockFd);
  if (!folder.hasBeenUsed) rmSync(folder.path, { recursive: true, force: true, maxRetries: 3 });
}

/** The supervisor reads the config by its name, at the start and at each reload. */
function refusePipe(file: string): void {
  if (/^\/(dev\/(stdin|fd\/)|proc\/)/.test(file) || statSync(file, { throwIfNoEntry: false })?.isFIFO())
    throw new CommandError(`${file} is a stream, and \`up\` needs its config saved in a file`, EXIT.usage);
}

async function claimOrRefuse(found: Found): Promise<Claimed> {
  const claimed = await claim(found);
  if (claimed) return claimed;
  throw new CommandError(
    `Heartwood is already running in ${found.folder.path}\n\`heartwood status\` shows it, \`heartwood reload\` applies a changed config, and \`heartwood down\` stops it.`,
  );
}

/** A changed `state_dir` must not separate an instance from its state without a warning. */
function describeMove({ folder, entry }: Found, wanted: string): string | undefined {
  if (folder.path !== wanted)
    return `This instance was never shut down, so it carries on in ${folder.path}. After \`heartwood down\` it will use ${wanted}.`;
  const isLeftBehind =
    entry && !folder.hasBeenUsed && entry.stateDir !== wanted && existsSync(entry.stateDir);
  return isLeftBehind
    ? `The state folder is new. The tasks and history of the last run are in ${entry.stateDir}.`
    : undefined;
}

async function up(options: UpOptions): Promise<void> {
  if (!options.wait && !options.detach) throw new CommandError("--no-wait goes with --detach", EXIT.usage);
  if (reachesOwnInstance(options)) (await import("../../instance/own.ts")).restoreOwnConfig();
  const files = await findConfigFiles(options);
  requireConfigFile(files.configFile);
  for (const file of [files.configFile, ...(files.overlays ?? [])]) refusePipe(file);
  const found = await findInstance(options);
  const stateDir = found.folder.path;
  const move = describeMove(found, await findStateDir(options));
  const mode = { kind: "up", ...files, port: options.port ?? null } as const;
  if (!options.detach) {
    const { config } = await loadConfigOrExit(files);
    const claimed = await claimOrRefuse(found);
    if (move) print(move);
    return (await import("./foreground.ts")).upInForeground(claimed, mode, config);
  }
  // The supervisor reads the config, and reports its mistakes in the same words. To read it here too takes
  // time, so that is done only where a refused config would otherwise leave something behind.
  const isNew = !found.entry && !existsSync(stateDir) && existsSync(dirname(stateDir));
  if (!isNew && !found.folder.hasBeenUsed) await loadConfigOrExit(files);
  const claimed = await claimOrRefuse(found).catch(async (error) => {
    await loadConfigOrExit(files);
    throw error;
  });
  if (move) print(move);
  try {
    await upDetached(claimed, mode, options.wait);
  } catch (error) {
    if (isNew && exitCodeOf(error) === EXIT.usage) await removeUnused(claimed.folder);
    throw error;
  }
}

export function upCommand(program: Command): void {
  const command = program
    .command("up")
    .description("start the tree, and show its output until Ctrl-C")
    .option(
      "-d, --detach",
      "run in the background; wait for each child's first attempt, and exit 1 if one fails",
    )
    .option("--no-wait", "with --detach, return once the config is accepted")
    .option(
      "--port <base>",
      "the first of the instance's ports (default: 7700, or a free one)",
      wholeNumber(1, MAX_BASE_PORT),
    );
  withLocateOptions(command).action(up);
}
