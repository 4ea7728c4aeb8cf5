// Turns a recipe into what is spawned. Errors quote the config's text, never a value filled into it.
import { resolve } from "node:path";
import { signToken } from "../../../lib/access/tokens.ts";
import { bareNamesIn } from "../../../lib/config/bare-names.ts";
import { type Environment, layerEnvironment } from "../../../lib/config/environment.ts";
import type { Command } from "../../../lib/config/types.ts";
import { fillIn } from "../../../lib/config/variables.ts";
import { messageOf } from "../../../lib/errors.ts";
import { type Endpoints, gatewayUrl } from "../../../lib/instance/endpoints.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { WORKER_LAUNCH_VARIABLE, type WorkerLaunch } from "../../../lib/instance/worker-launch.ts";
import { type ProcessHost, SpawnError } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";
import type { Launch } from "./errand.ts";
import type { LoginEnvironment } from "./login-env.ts";

export interface LaunchContext {
  readonly host: ProcessHost;
  /** Tells a child where the services are. */
  readonly reach: Environment;
  readonly login: LoginEnvironment;
  readonly instance: { readonly folder: StateFolder; readonly endpoints: Endpoints; readonly secret: string };
}

/** Where and as whom a run, its probes and its stop command all run. */
export type Setting = Omit<Launch, "argv">;

function heartwoodVariables(
  { instance, reach }: LaunchContext,
  { path, program, replica, pool }: Recipe,
  run: number,
): Environment {
  const { endpoints, secret, folder } = instance;
  return {
    HEARTWOOD_PATH: path,
    HEARTWOOD_RUN: String(run),
    HEARTWOOD_REPLICA: String(replica),
    HEARTWOOD_TOKEN: signToken(secret, { scope: "child", path, run }),
    HEARTWOOD_SOCKET: endpoints.socket ?? folder.socket,
    HEARTWOOD_PING_URL: `${gatewayUrl(endpoints)}/ping/${signToken(secret, { scope: "ping", path, run })}`,
    ...reach,
    ...(program.heartbeat && { HEARTWOOD_HEARTBEAT_INTERVAL: String(program.heartbeat.intervalMs / 1000) }),
    ...(program.port !== null && { PORT: String(program.port + replica - 1) }),
    ...(pool && { HEARTWOOD_POOL: pool.name }),
  };
}

export function argvOf(host: ProcessHost, command: Command, env: Environment): string[] {
  return typeof command === "string" ? host.shellCommand(command) : command.map((word) => fillIn(word, env));
}

export function settingOf(context: LaunchContext, recipe: Recipe, run: number): Setting {
  const { program, folder, pool } = recipe;
  const user = program.user === null ? undefined : context.host.findUser(program.user);
  const inherited = context.login.baseFor(program.loginEnv);
  const base = user ? { ...inherited, HOME: user.home, USER: user.name, LOGNAME: user.name } : inherited;
  const env = layerEnvironment(folder, base, program.env, heartwoodVariables(context, recipe, run));
  const cwd = resolve(folder, fillIn(program.cwd, env));
  env.PWD = cwd;
  if (pool?.source.kind === "module" || pool?.source.kind === "exec") {
    const { source } = pool;
    const launch: WorkerLaunch = {
      pool: pool.name,
      type: pool.type,
      source:
        source.kind === "module"
          ? { module: resolve(folder, fillIn(source.module, env)) }
          : { exec: argvOf(context.host, source.command, env) },
    };
    env[WORKER_LAUNCH_VARIABLE] = JSON.stringify(launch);
  }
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
