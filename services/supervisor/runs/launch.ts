// Turns a recipe into what is spawned. Errors quote the config's text, never a value filled into it.

import { bareNamesIn } from "../../../lib/config/bare-names.ts";
import { type Environment, layerEnvironment } from "../../../lib/config/environment.ts";
import { firstPortOf } from "../../../lib/config/listen.ts";
import { resolveIn } from "../../../lib/config/paths.ts";
import type { Command, EnvLayer } from "../../../lib/config/types.ts";
import { fillIn } from "../../../lib/config/variables.ts";
import { messageOf } from "../../../lib/errors.ts";
import { baseAddressOf, type Endpoints, gatewayUrl, SERVICE_NAMES } from "../../../lib/instance/endpoints.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { WORKER_LAUNCH_VARIABLE, type WorkerLaunch } from "../../../lib/instance/worker-launch.ts";
import { usableNodePath } from "../../../lib/os/node.ts";
import { type ProcessHost, SpawnError, type User } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";
import type { Launch } from "./commands.ts";
import type { LastRuns } from "./last-runs.ts";
import type { LoginEnvironment } from "./login-env.ts";
import { proxyExemptions } from "./no-proxy.ts";
import { exporterVariables } from "./otel.ts";
import { interpreterOf, pythonPathOf } from "./python.ts";
import { forTerminal } from "./terminal/environment.ts";

/** Into a pipe, Python holds its output back until it has 8 KB. The config can override this. */
const DEFAULTS: EnvLayer = { values: { PYTHONUNBUFFERED: "1" } };

export interface LaunchContext {
  readonly host: ProcessHost;
  /** The environment variables that tell a child the addresses of the services. */
  readonly reach: Environment;
  readonly login: LoginEnvironment;
  readonly lastRuns: LastRuns;
  readonly instance: {
    readonly folder: StateFolder;
    readonly endpoints: Endpoints;
    readonly seed: string;
    readonly tokenOf: (scope: "child" | "ping", path: string, run: number) => string;
  };
}

/** Where and as whom a run, its probes and its stop command all run. */
export type SpawnOptions = Omit<Launch, "argv">;

export function heartwoodVariables(
  { instance, reach, lastRuns }: LaunchContext,
  { path, program, replica, pool }: Recipe,
  run: number,
): Environment {
  const { endpoints, tokenOf, folder } = instance;
  const port = program.port === null ? firstPortOf(program.listen) : program.port + replica - 1;
  return {
    HEARTWOOD_PATH: path,
    HEARTWOOD_RUN: String(run),
    HEARTWOOD_REPLICA: String(replica),
    HEARTWOOD_TOKEN: tokenOf("child", path, run),
    HEARTWOOD_SOCKET: endpoints.socket ?? folder.socket,
    HEARTWOOD_PING_URL: `${gatewayUrl(endpoints)}/ping/${tokenOf("ping", path, run)}`,
    ...reach,
    ...lastRuns.variableOf(run),
    ...(program.heartbeat && { HEARTWOOD_HEARTBEAT_INTERVAL: String(program.heartbeat.intervalMs / 1000) }),
    ...(port !== undefined && { PORT: String(port) }),
    ...(pool && { HEARTWOOD_POOL: pool.name }),
  };
}

export function argvOf(host: ProcessHost, command: Command, env: Environment): string[] {
  if (typeof command === "string") return host.shellCommand(command);
  const [program = "", ...args] = command.map((word) => fillIn(word, env));
  return [program === process.execPath ? usableNodePath(program) : program, ...args];
}

/** The environment of a run, from its layers. `user` is the one that the recipe names, if any. */
export function environmentOf(
  context: LaunchContext,
  recipe: Recipe,
  run: number,
  user = userOf(context, recipe),
): Record<string, string> {
  const { program, folder } = recipe;
  const inherited = recipe.inherited ?? context.login.baseFor(program.loginEnv);
  const base = user ? { ...inherited, HOME: user.home, USER: user.name, LOGNAME: user.name } : inherited;
  const env = layerEnvironment(
    folder,
    program.tty ? forTerminal(base) : base,
    [DEFAULTS, ...program.env],
    heartwoodVariables(context, recipe, run),
  );
  const ownHosts = SERVICE_NAMES.map((name) => baseAddressOf(context.instance.endpoints, name).host);
  return Object.assign(env, proxyExemptions(env, ownHosts));
}

function userOf({ host }: LaunchContext, { program }: Recipe): User | undefined {
  return program.user === null ? undefined : host.findUser(program.user);
}

/** Undefined unless the recipe runs Heartwood's own worker program. */
function workerLaunchOf(
  host: ProcessHost,
  { folder, pool }: Recipe,
  env: Environment,
): WorkerLaunch | undefined {
  if (!pool) return undefined;
  const { name, type, source } = pool;
  if (source.kind === "exec")
    return { pool: name, type, source: { exec: argvOf(host, source.command, env) } };
  if (source.kind !== "module") return undefined;
  const module = fillIn(source.module, env);
  const python = interpreterOf(folder, module, pool.python ? fillIn(pool.python, env) : undefined);
  return { pool: name, type, source: { module: resolveIn(folder, module), python } };
}

export function spawnOptionsOf(context: LaunchContext, recipe: Recipe, run: number): SpawnOptions {
  const { program, folder } = recipe;
  const user = userOf(context, recipe);
  const env = environmentOf(context, recipe, run, user);
  const cwd = resolveIn(folder, fillIn(program.cwd, env));
  Object.assign(env, { PWD: cwd }, pythonPathOf(env));
  if (program.exportsMetrics) Object.assign(env, exporterVariables(env));
  const worker = workerLaunchOf(context.host, recipe, env);
  if (worker) env[WORKER_LAUNCH_VARIABLE] = JSON.stringify(worker);
  return { cwd, env, user };
}

/** Says why a command of this recipe could not be started. */
export function describeLaunchError(error: unknown, { program }: Recipe, command: Command): string {
  if (!(error instanceof SpawnError)) return messageOf(error);
  const name = typeof command === "string" ? command.trim().split(/\s/, 1)[0] : command[0];
  const subject = {
    command: `the command ${name}`,
    cwd: `cwd ${program.cwd}`,
    user: `the user ${program.user}`,
  }[error.part];
  const [hint] = bareNamesIn(program);
  return `${subject} ${error.message}${hint ? ` (${hint})` : ""}`;
}
