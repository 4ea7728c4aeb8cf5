// What to run at each path: the user's programs, Heartwood's own services, pool workers and jobs.
import { createHash } from "node:crypto";
import { poolRestartValues, programRestartValues } from "../../../lib/config/digest.ts";
import type { Environment } from "../../../lib/config/environment.ts";
import { fieldsOf } from "../../../lib/config/key.ts";
import { programKeys } from "../../../lib/config/keys/child.ts";
import type { Command, Config, JobConfig, PoolConfig, ProgramConfig } from "../../../lib/config/types.ts";
import { literal } from "../../../lib/config/variables.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import { entryFile, type Installation, serviceCommand } from "../../../lib/instance/installation.ts";
import { READY_MESSAGE } from "../../../lib/service/run.ts";
import { workerPath } from "../../../lib/tree-path.ts";

export const SYSTEM_SERVICES = [
  "heartbeat-collector",
  "restart-manager",
  "pool-manager",
  "gateway",
] as const satisfies ServiceName[];

const SERVICE_READY_TIMEOUT_MS = 30_000;
const SERVICE_STOP_TIMEOUT_MS = 5000;

/** All that is needed to start, probe and stop one process. It is stored with each run. */
export interface Recipe {
  readonly path: string;
  /** Relative paths start here. */
  readonly folder: string;
  readonly program: ProgramConfig;
  readonly replica: number;
  readonly pool: PoolConfig | null;
  /** For a child that was added from a shell, that shell's environment, which it gets in place of Heartwood's. */
  readonly inherited?: Environment;
  readonly envRevision?: number;
}

/**
 * For the path of each process or pool, how many reloads have found its env files changed. The count is part of its
 * definition, so raising it restarts the process as any other change would. A path whose count is 0 is left out.
 */
export type EnvRevisions = Readonly<Record<string, number>>;

function plainProgram(config: Config, path: string, command: Command): ProgramConfig {
  return {
    kind: "program",
    path,
    command,
    ...fieldsOf(programKeys),
    env: [],
    loginEnv: "none",
    restart: config.root.restart,
    dependsOn: [],
    owner: "",
    ready: { kind: "spawn", timeoutMs: null },
    heartbeat: null,
    health: null,
    stop: config.defaults.stop,
    logs: config.defaults.logs,
  };
}

/** The program of a pool's worker, or of a job's run. */
function programFor(
  config: Config,
  path: string,
  command: Command,
  of: PoolConfig | JobConfig,
): ProgramConfig {
  const { cwd, env, loginEnv, user, owner, logs, limits, priority, affinity, exportsMetrics } = of;
  const own = { cwd, env, loginEnv, user, owner, logs, limits, priority, affinity, exportsMetrics };
  return { ...plainProgram(config, path, command), ...own };
}

export function programRecipes(
  config: Config,
  program: ProgramConfig,
  revisions: EnvRevisions = {},
): Recipe[] {
  const recipe = (path: string, replica: number): Recipe => ({
    path,
    folder: config.folder,
    program,
    replica,
    pool: null,
    ...(Object.hasOwn(revisions, path) && { envRevision: revisions[path] }),
  });
  if (program.replicas === null) return [recipe(program.path, 1)];
  return Array.from({ length: program.replicas }, (_, index) =>
    recipe(`${program.path}.${index + 1}`, index + 1),
  );
}

export function serviceRecipe(
  config: Config,
  name: ServiceName,
  installation: Installation,
  stateDir: string,
): Recipe {
  const path = `system/${name}`;
  const program: ProgramConfig = {
    ...plainProgram(config, path, [...serviceCommand(installation, name), stateDir].map(literal)),
    ready: { kind: "log", pattern: `"msg":"${READY_MESSAGE}"`, timeoutMs: SERVICE_READY_TIMEOUT_MS },
    stop: { ...config.defaults.stop, timeoutMs: SERVICE_STOP_TIMEOUT_MS },
  };
  return { path, folder: stateDir, program, replica: 1, pool: null };
}

export function workerRecipe(
  config: Config,
  pool: PoolConfig,
  slot: number,
  installation: Installation,
): Recipe {
  const path = workerPath(pool.name, slot);
  const { source } = pool;
  const command =
    source.kind === "command"
      ? source.command
      : [installation.node, entryFile(installation, "worker")].map(literal);
  return {
    path,
    folder: config.folder,
    program: programFor(config, path, command, pool),
    replica: slot,
    pool,
  };
}

export function jobRecipe(
  config: Config,
  job: JobConfig,
  command: Command,
  path: string,
  slot: number,
): Recipe {
  const program = { ...programFor(config, path, command, job), stop: job.stop };
  return { path, folder: config.folder, program, replica: slot, pool: null };
}

/** JSON in which the order of a map's keys makes no difference. */
export function canonical(value: unknown): string {
  return JSON.stringify(value, (_, inner: unknown) =>
    typeof inner === "object" && inner !== null && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner,
  );
}

export function digest(value: unknown): string {
  return createHash("sha256").update(canonical(value)).digest("base64url").slice(0, 16);
}

/**
 * A digest of the settings that only a restart can change. Every version must compute the same one, or `upgrade`
 * would restart every child.
 */
export function definitionOf({
  folder,
  program,
  envRevision,
}: Pick<Recipe, "folder" | "program" | "envRevision">): string {
  return digest([folder, ...programRestartValues(program), ...(envRevision ? [envRevision] : [])]);
}

/** The same for a pool, whose workers are replaced when it changes. */
export function poolDefinitionOf(folder: string, pool: PoolConfig, envRevision?: number): string {
  return digest([folder, ...poolRestartValues(pool), ...(envRevision ? [envRevision] : [])]);
}
