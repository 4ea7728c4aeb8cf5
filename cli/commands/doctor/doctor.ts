import { existsSync } from "node:fs";
import type { Command } from "commander";
import {
  type DiagnoseResponse,
  DiagnoseResponseSchema,
  Holds,
  Means,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Config } from "../../../lib/config/types.ts";
import { attempt, messageOf } from "../../../lib/errors.ts";
import type { Finding } from "../../../lib/instance/diagnosis.ts";
import type { ConfigFiles } from "../../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../../lib/os/load.ts";
import { type Connection, connect } from "../../connection.ts";
import { CommandError, EXIT } from "../../exit.ts";
import { findConfigFiles } from "../../load-config.ts";
import { findStateDir, nameOfConfig } from "../../locate.ts";
import { type ClientOptions, withClientOptions } from "../../options.ts";
import { type Cell, table } from "../../output/table.ts";
import { inert, paint, print, printJson } from "../../output/terminal.ts";
import { supervisorOf } from "../../supervisor.ts";
import { checkQueues } from "./queues.ts";

/** The host is opened only to list its abilities, so no process gets this id. */
const NO_FOLDER = "0".repeat(16);

const HOLDS: Readonly<Partial<Record<Holds, Cell>>> = {
  [Holds.YES]: { text: "yes", style: "green" },
  [Holds.PARTLY]: { text: "partly", style: "yellow" },
  [Holds.NO]: { text: "no", style: "red" },
};

function render({ host, running, limits, promises, checks }: DiagnoseResponse): string {
  const findings = (title: string, rows: DiagnoseResponse["checks"]): string =>
    table(
      [title, "HOLDS", "HOW"],
      rows.map(({ name, holds, how }) => [name, HOLDS[holds] ?? "", how]),
    );
  const source = running
    ? "This is the running instance's own answer."
    : "Heartwood is not running, so this is what it would find if it were started from here.";
  return [
    `${paint("bold", inert(host))}\n${source}`,
    table(
      ["LIMIT", "ENFORCED BY", "HOW"],
      limits.map(({ key, means, how }) => [key, Means[means]?.toLowerCase() ?? "", how]),
    ),
    findings("PROMISE", promises),
    findings("CHECK", checks),
  ].join("\n\n");
}

async function connectIfRunning(options: ClientOptions): Promise<Connection | undefined> {
  try {
    return await connect(options);
  } catch (error) {
    if (error instanceof CommandError && error.exitCode === EXIT.notRunning) return undefined;
    throw error;
  }
}

async function checkConfig(
  files: ConfigFiles | undefined,
): Promise<{ config?: Config; findings: Finding[] }> {
  if (files === undefined) return { findings: [] };
  const file = nameOfConfig(files);
  const { loadConfig } = await import("../../../lib/config/load.ts");
  const config = attempt(() => loadConfig(files.configFile, files.overlays).config);
  const how = config ? `${file} is valid` : `${file} is not valid; \`heartwood validate\` says why`;
  return { config, findings: [{ name: "config", holds: config ? "yes" : "no", how }] };
}

function checkSinks({ incidents }: Config): Finding {
  const name = "incidents";
  return incidents.sinks.length > 0
    ? { name, holds: "yes", how: "they are sent to incidents.sinks" }
    : { name, holds: "partly", how: "they are recorded, but with no incidents.sinks nobody is told" };
}

/** The running instance's own files, if it is on this machine. Having none is no fault unless one was named. */
async function configFilesOf(
  options: ClientOptions,
  connection: Connection | undefined,
): Promise<ConfigFiles | undefined> {
  if (connection) return connection.local?.folder.readInstance();
  const files = await findConfigFiles(options);
  return options.file !== undefined || existsSync(files.configFile) ? files : undefined;
}

/** `failures` names the checks of the set-up that failed. What a host cannot do is a fact, and no failure. */
async function examine(
  options: ClientOptions,
  connection: Connection | undefined,
): Promise<{ response: DiagnoseResponse; failures: string[] }> {
  const { diagnose, findingOf } = await import("../../../lib/instance/diagnosis.ts");
  const ofHost = connection
    ? await (await supervisorOf(connection)).diagnose({})
    : diagnose(
        (await loadOperatingSystem()).openHost(NO_FOLDER).confiner.abilities(),
        await findStateDir(options),
      );
  const { config, findings } = await checkConfig(await configFilesOf(options, connection));
  const failed = (error: unknown): Finding[] => [{ name: "a check", holds: "no", how: messageOf(error) }];
  const all = config
    ? [...findings, checkSinks(config), ...(await checkQueues(config).catch(failed))]
    : findings;
  return {
    response: { ...ofHost, checks: [...ofHost.checks, ...all.map(findingOf)] },
    failures: all.filter(({ holds }) => holds === "no").map(({ name }) => name),
  };
}

export function doctorCommand(program: Command): void {
  const command = program
    .command("doctor")
    .description("say how limits are enforced on this machine, and which promises hold");
  withClientOptions(command).action(async (options: ClientOptions) => {
    const connection = await connectIfRunning(options);
    const { response, failures } = await examine(options, connection).finally(() => connection?.close());
    if (options.json) printJson(DiagnoseResponseSchema, response);
    else print(render(response));
    if (failures.length > 0) throw new CommandError(`these checks failed: ${inert(failures.join(", "))}`);
  });
}
