import { resolve } from "node:path";
import { setFlagsFromString } from "node:v8";
import { Argument, type Command, InvalidArgumentError, Option } from "commander";
import type { ApiConfig } from "../../../lib/config/api.ts";
import type { Config } from "../../../lib/config/types.ts";
import {
  type Endpoints,
  MAX_BASE_PORT,
  routeTo,
  SERVICE_NAMES,
  type ServiceName,
} from "../../../lib/instance/endpoints.ts";
import { importFile } from "../../../lib/instance/import-file.ts";
import { entryFile, thisInstallation } from "../../../lib/instance/installation.ts";
import { StateFolder } from "../../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../../lib/os/load.ts";
import { Peer } from "../../../lib/rpc/client.ts";
import { HEALTH_SERVICE, SERVING } from "../../../lib/rpc/health.ts";
import { ARGS_VARIABLE, type ServiceArgs } from "../../../lib/service/args.ts";
import { asUsage, CommandError, EXIT } from "../../exit.ts";
import { claim } from "../../instance/claim.ts";
import { findInstance } from "../../instance/find.ts";
import { findConfigFiles, loadConfigOrExit } from "../../load-config.ts";
import { findStateDir, type LocateOptions } from "../../locate.ts";
import { wholeNumber, withLocateOptions } from "../../options.ts";
import { print } from "../../output/terminal.ts";
import { upInForeground } from "../up/foreground.ts";
import { parentsVariables } from "./inherited.ts";
import { endpointsFor, type ServiceFlags, secretFor, yesOrNo } from "./settings.ts";

interface ServiceOptions extends ServiceFlags, LocateOptions {
  readonly check?: boolean;
}

function settingsFor(
  name: ServiceName,
  options: ServiceOptions,
  api?: ApiConfig,
): { endpoints: Endpoints; secret: string } {
  const endpoints = asUsage(() => endpointsFor(name, options, process.env, api));
  const secret = asUsage(() => secretFor(options, process.env));
  if (secret === undefined) {
    const message = "the five services need the same secret; give --secret-file, or set HEARTWOOD_SECRET";
    throw new CommandError(message, EXIT.usage);
  }
  // Nothing that this process starts may find it there.
  delete process.env.HEARTWOOD_SECRET;
  return { endpoints, secret };
}

async function runSupervisor(options: ServiceOptions): Promise<void> {
  const files = await findConfigFiles(options);
  const { config } = await loadConfigOrExit(files);
  const { endpoints, secret } = settingsFor("supervisor", options, config.api);
  const found = await findInstance(options);
  const claimed = await claim(found, secret);
  if (!claimed) throw new CommandError(`a supervisor is already running in ${found.folder.path}`);
  await upInForeground(claimed, { kind: "up", ...files, port: null, apart: endpoints }, config);
}

/** The `api` of the config, if one was named. */
async function apiIn(options: ServiceOptions): Promise<Config["api"] | undefined> {
  return options.file && (await loadConfigOrExit(await findConfigFiles(options))).config.api;
}

/** The service takes over this process, so that whatever started it signals and watches the service itself. */
async function runOther(name: ServiceName, options: ServiceOptions): Promise<void> {
  const api = await apiIn(options);
  const settings = settingsFor(name, options, api);
  const folder = StateFolder.create(await findStateDir(options), await loadOperatingSystem());
  if ((await loadOperatingSystem()).lock(`${folder.lockFile}.${name}`) === undefined)
    throw new CommandError(`a ${name} is already running in ${folder.path}`);
  const secretFile = options.secretFile && resolve(options.secretFile);
  const args: ServiceArgs = { stateDir: folder.path, ...settings, secretFile };
  process.env[ARGS_VARIABLE] = JSON.stringify(args);
  setFlagsFromString("--heap-growing-percent=30");
  await importFile(entryFile(thisInstallation(), name));
}

/** A health check must not fail because the config file is being edited, so a supervisor's is not read. */
async function check(name: ServiceName, options: ServiceOptions): Promise<void> {
  const record =
    name === "supervisor" ? new StateFolder(await findStateDir(options)).readInstance() : undefined;
  const api = record ? undefined : await apiIn(options);
  const endpoints = record ?? asUsage(() => endpointsFor(name, options, process.env, api));
  const peer = new Peer(routeTo(endpoints, name));
  try {
    const { status } = await peer.client(HEALTH_SERVICE).check({});
    if (status !== SERVING) throw new CommandError(`${name} is shutting down`);
    print(`${name} is serving`);
  } finally {
    peer.close();
  }
}

function truthValue(text: string): boolean {
  const value = text === "" ? undefined : yesOrNo(text);
  if (value === undefined) throw new InvalidArgumentError("It must be true or false.");
  return value;
}

/** Forgets what a Heartwood that runs this command has said of itself, and the options that came from that. */
function disinherit(command: Command): void {
  const names = parentsVariables(process.env);
  for (const name of names) delete process.env[name];
  for (const option of command.options) {
    const key = option.attributeName();
    if (names.includes(option.envVar ?? "") && command.getOptionValueSource(key) === "env")
      command.setOptionValue(key, undefined);
  }
  if (names.length > 0 && !command.getOptionValue("check"))
    print(`Ignoring ${names.join(", ")}, set by the Heartwood that runs this command. Use flags instead.`);
}

export function serviceCommand(program: Command): void {
  const command = program
    .command("service")
    .description("run one of the five services alone, in the foreground")
    .addArgument(new Argument("<name>", "the service").choices(SERVICE_NAMES))
    .option(
      "--peer <name=host[:base]>",
      "where a service is reached, this one included; repeat it (env: HEARTWOOD_PEERS)",
      (peer, earlier: string[] = []) => [...earlier, peer],
    );
  const options = [
    new Option("--secret-file <file>", "holds the secret that signs tokens, or set HEARTWOOD_SECRET"),
    new Option("--bind <address>", "the address to listen on (default: 127.0.0.1)"),
    new Option("--port <base>", "the base port (default: 7700)").argParser(wholeNumber(1, MAX_BASE_PORT)),
    new Option("--tls-cert <file>", "this service's certificate"),
    new Option("--tls-key <file>", "its key"),
    new Option("--tls-ca <file>", "the CA that signs the certificates of peers and clients"),
    new Option("--tls-mutual <true|false>", "whether clients need one (default: true with a CA)").argParser(
      truthValue,
    ),
    new Option(
      "--tls-client-cert <file>",
      "what to show as a client, and give to children, in place of --tls-cert",
    ),
    new Option("--tls-client-key <file>", "its key"),
    new Option("--socket <path>", "the local socket, the same for the gateway and the supervisor"),
  ];
  for (const option of options)
    command.addOption(option.env(`HEARTWOOD_${option.name().toUpperCase().replaceAll("-", "_")}`));
  command
    .option("--insecure", "allow an address or a peer beyond loopback without TLS (env: HEARTWOOD_INSECURE)")
    .option("--check", "start nothing, and exit with 0 if the service with these settings is serving");
  withLocateOptions(command)
    .setOptionValue("skipsOwn", true)
    .action((name: ServiceName) => {
      disinherit(command);
      const given = command.opts<ServiceOptions>();
      if (given.check) return check(name, given);
      return name === "supervisor" ? runSupervisor(given) : runOther(name, given);
    });
}
