import { homedir, userInfo } from "node:os";
import { basename, dirname, join } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { ownEnvironment } from "../../../lib/config/environment.ts";
import type { LoadedConfig } from "../../../lib/config/load.ts";
import { shutdownTimeoutMs } from "../../../lib/config/shutdown-timeout.ts";
import type { Config } from "../../../lib/config/types.ts";
import { MAX_BASE_PORT } from "../../../lib/instance/endpoints.ts";
import { thisInstallation } from "../../../lib/instance/installation.ts";
import type { ConfigFiles } from "../../../lib/instance/state-folder.ts";
import { CommandError, EXIT } from "../../exit.ts";
import { findConfigFiles, loadConfigOrExit } from "../../load-config.ts";
import { findStateDir, type LocateOptions } from "../../locate.ts";
import { wholeNumber, withLocateOptions } from "../../options.ts";
import { print } from "../../output/terminal.ts";
import { launchdJob } from "./launchd.ts";
import { type Definition, fileArguments, type StartupPlan } from "./plan.ts";
import { stablePath } from "./stable-path.ts";
import { systemdUnit } from "./systemd.ts";
import { scheduledTask } from "./task-scheduler.ts";

/** What a process has at boot too, or is given by Heartwood. */
const ALWAYS_SET =
  /^(PATH|PWD|HOME|USER|LOGNAME|SHELL|LANG|USERPROFILE|USERNAME|APPDATA|LOCALAPPDATA|TEMP|SYSTEMROOT)$/i;

interface StartupOptions extends LocateOptions {
  readonly system?: boolean;
  readonly user?: boolean;
  readonly runAs?: string;
  readonly name?: string;
  readonly port?: number;
}

function matching(pattern: RegExp, wanted: string): (text: string) => string {
  return (text) => {
    if (pattern.test(text)) return text;
    throw new InvalidArgumentError(`It must be ${wanted}.`);
  };
}

function currentUser(): string {
  const { USERDOMAIN } = process.env;
  return (process.platform === "win32" && USERDOMAIN ? `${USERDOMAIN}\\` : "") + userInfo().username;
}

async function planFor(
  options: StartupOptions,
  { configFile, overlays = [] }: ConfigFiles,
  config: Config,
): Promise<StartupPlan> {
  const { node, folder } = thisInstallation();
  const isOrdinary = (process.geteuid?.() ?? 0) !== 0 && !options.system && options.runAs === undefined;
  const project = basename(dirname(configFile))
    .replace(/[^\w-]+/g, "-")
    .replace(/^-|-$/g, "")
    .slice(0, 100);
  const paths = {
    node: stablePath(node, "node"),
    cli: join(folder, "cli.js"),
    configFile,
    stateDir: await findStateDir(options),
  };
  if ([...Object.values(paths), ...overlays].some((path) => /\p{Cc}/u.test(path)))
    throw new CommandError("a path with a control character in it cannot be started at boot", EXIT.usage);
  return {
    ...paths,
    overlays,
    name: options.name ?? (project ? `heartwood-${project}` : "heartwood"),
    scope: options.user || isOrdinary ? "user" : "system",
    user: options.runAs ?? currentUser(),
    port: options.port,
    shutdownTimeoutMs: shutdownTimeoutMs(config),
  };
}

function definitionOf(plan: StartupPlan): Definition {
  if (process.platform === "linux") return systemdUnit(plan);
  if (process.platform === "darwin") return launchdJob(plan, homedir());
  if (process.platform === "win32") return scheduledTask(plan);
  throw new CommandError(
    `it knows systemd, launchd and Task Scheduler, and ${process.platform} has none of them\nHave your init system run \`heartwood up -d ${fileArguments(plan).join(" ")}\` at boot, and \`heartwood down --keep-stopped\` with the same --file at shutdown.`,
  );
}

async function missingAtBoot({ written, templates, config }: LoadedConfig): Promise<string[]> {
  const { withTexts } = await import("../../../lib/config/filled-values.ts");
  const { variablesFromShell } = await import("../../../lib/config/shell-variables.ts");
  const taken = variablesFromShell(withTexts(written, templates), config.folder, ownEnvironment());
  return taken.filter((name) => !ALWAYS_SET.test(name));
}

export function startupCommand(program: Command): void {
  const command = program
    .command("startup")
    .description("print a systemd unit, a launchd job or a scheduled task that starts this config at boot")
    .option("--system", "one that the machine starts (the default for root, and on Windows)")
    .addOption(
      new Option("--user", "one of your own account's, which needs no root").conflicts(["system", "runAs"]),
    )
    .option(
      "--run-as <user>",
      "the user that it runs as (default: you)",
      matching(/^(?:[\w.-]+\\)?\w[\w.@-]*$/, "a user's name"),
    )
    .option(
      "--name <name>",
      "its name (default: heartwood-FOLDER)",
      matching(/^\w[\w.-]{0,199}$/, "letters, digits, _, . and -"),
    )
    .option("--port <base>", "the base port for `up`", wholeNumber(1, MAX_BASE_PORT));
  withLocateOptions(command).action(async (options: StartupOptions) => {
    const files = await findConfigFiles(options);
    const loaded = await loadConfigOrExit(files);
    const plan = await planFor(options, files, loaded.config);
    const { text, steps, whereToSet } = definitionOf(plan);
    const missing = await missingAtBoot(loaded);
    const notes = [...steps, ""];
    if (missing.length > 0) {
      notes.push(
        `The config takes these variables from your shell, and would lack them at boot: ${missing.join(", ")}`,
        `Set them in an env_file, or ${whereToSet}.`,
      );
    } else notes.push("The config refers to no variable that it would lack at boot.");
    notes.push(
      "The config's programs will not inherit this shell's other variables either, nor what it has added to PATH.",
      "A program from `heartwood add` keeps the environment that it was added with.",
    );
    print(text);
    process.stderr.write(`\n${notes.join("\n")}\n`);
  });
}
