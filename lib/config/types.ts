// A config once it is resolved: every default is filled in, and durations are milliseconds. `Fields` gives the
// properties that keys/ declares. Written out here are those that a resolver computes from several keys.

import type { Caps, Priority } from "../os/confinement.ts";
import type { ApiConfig } from "./api.ts";
import type { Fields } from "./key.ts";
import type { healthKeys, programKeys, STRATEGIES } from "./keys/child.ts";
import type { executionKeys, restartKeys, rotationKeys, stopKeys } from "./keys/common.ts";
import type { progressKeys, restKeys } from "./keys/guardrails.ts";
import type { jobKeys } from "./keys/job.ts";
import type { limitKeys } from "./keys/limits.ts";
import type { autoscaleKeys, poolKeys } from "./keys/pool.ts";
import type { shutdownKeys } from "./keys/top.ts";

/** A shell string is left to the shell. A list's words may hold ${VAR}. */
export type Command = string | readonly string[];

export type EnvLayer = { readonly file: string } | { readonly values: Readonly<Record<string, string>> };

/** Where and as whom a program runs. Paths may hold ${VAR}, and are relative to the config's folder. */
export interface ExecutionContext extends Fields<typeof executionKeys> {
  /** Each overrides those before it. */
  readonly env: readonly EnvLayer[];
  readonly loginEnv: "path" | "all" | "none";
}

export interface LimitsConfig extends Fields<typeof limitKeys> {
  /** At least one. */
  readonly caps: Caps;
}

export type Affinity = "critical" | "agents" | "workers" | readonly number[];

/** What is not set is absent. */
export interface ResourceControls {
  readonly limits?: LimitsConfig;
  readonly priority?: Priority;
  readonly affinity?: Affinity;
}

export interface SpendLimit {
  readonly meter: string;
  readonly max: number;
  readonly perMs: number;
  /** The OpenTelemetry sum that feeds the meter. */
  readonly otel: string | null;
}

/** What is not set is absent. */
export interface SpendConfig {
  readonly spend?: readonly SpendLimit[];
  /** Set if it is under a limit with `otel`, its own or a supervisor's. Its processes get the exporter's variables. */
  readonly exportsMetrics?: true;
}

export interface RestartConfig extends Omit<Fields<typeof restartKeys>, "maxRestarts"> {
  /** Null allows any number, as for the root. */
  readonly maxRestarts: number | null;
}

export type Probe =
  | { readonly kind: "tcp" | "http" | "grpc"; readonly target: string }
  | { readonly kind: "command"; readonly command: Command };

export type Readiness = { readonly timeoutMs: number | null } & (
  | { readonly kind: "spawn" | "exit" | "heartbeat" | "notify" | "listen" }
  | { readonly kind: "log"; readonly pattern: string }
  | { readonly kind: "after"; readonly afterMs: number }
  | {
      readonly kind: "probe";
      readonly probe: Probe;
      readonly intervalMs: number | null;
      readonly delayMs?: number;
    }
);

export interface HealthConfig extends Fields<typeof healthKeys> {
  readonly probe: Probe;
}

export interface HeartbeatConfig {
  readonly intervalMs: number;
  /** Null when heartbeats only signal readiness. */
  readonly timeoutMs: number | null;
}

export interface StopConfig extends Fields<typeof stopKeys> {
  readonly timeoutMs: number;
}

export const HOOK_NAMES = ["check", "before_start", "after_stop"] as const;

export type HookName = (typeof HOOK_NAMES)[number];

export interface HookConfig {
  readonly command: Command;
  readonly timeoutMs: number;
}

export type ProgressConfig = Fields<typeof progressKeys>;

export type RestConfig = Fields<typeof restKeys>;

export interface LogsConfig extends Fields<typeof rotationKeys> {
  readonly file: string | null;
}

interface ChildCommon extends SpendConfig {
  readonly path: string;
  readonly restart: RestartConfig;
  /** Full paths. */
  readonly dependsOn: readonly string[];
  readonly enabled: boolean;
  readonly owner: string;
}

export interface ProgramConfig
  extends Fields<typeof programKeys>,
    ChildCommon,
    ExecutionContext,
    ResourceControls {
  readonly kind: "program";
  readonly command: Command;
  readonly ready: Readiness;
  readonly heartbeat: HeartbeatConfig | null;
  readonly health: HealthConfig | null;
  readonly progress?: ProgressConfig;
  readonly rest?: RestConfig;
  readonly hooks?: Readonly<Partial<Record<HookName, HookConfig>>>;
  readonly stop: StopConfig;
  readonly logs: LogsConfig;
}

export interface SupervisorConfig extends ChildCommon {
  readonly kind: "supervisor";
  readonly strategy: (typeof STRATEGIES)[number];
  readonly budget: { readonly maxRestarts: number; readonly windowMs: number } | null;
  readonly children: readonly ChildConfig[];
}

export type ChildConfig = ProgramConfig | SupervisorConfig;

export interface PoolConfig
  extends Fields<typeof poolKeys & typeof autoscaleKeys>,
    ExecutionContext,
    ResourceControls,
    SpendConfig {
  readonly name: string;
  readonly source:
    | { readonly kind: "module"; readonly module: string }
    | { readonly kind: "exec" | "command"; readonly command: Command }
    | { readonly kind: "external" };
  readonly minWorkers: number;
  readonly maxWorkers: number;
  readonly rate: { readonly max: number; readonly perMs: number } | null;
  readonly retry: { readonly delayMs: number; readonly maxDelayMs: number };
  /** Null for a pool with no breaker. */
  readonly breakerFailures: number | null;
  readonly owner: string;
  readonly logs: LogsConfig;
}

/** `json` is its payload, as text. */
export interface JobTask {
  readonly pool: string;
  readonly name: string;
  readonly json: string;
  readonly group: string;
  readonly priority: number;
}

export interface JobConfig extends Fields<typeof jobKeys>, ExecutionContext, ResourceControls, SpendConfig {
  readonly name: string;
  readonly task: JobTask | null;
  readonly graceMs: number | null;
  readonly owner: string;
  readonly stop: StopConfig;
  readonly logs: LogsConfig;
}

/** Its URL, secret, token, chat and the words of its command may hold ${VAR}. With no `owners` it gets every incident. */
export type SinkConfig = { readonly owners: readonly string[] } & (
  | { readonly kind: "webhook"; readonly url: string; readonly secret: string | null }
  | { readonly kind: "pool"; readonly pool: string; readonly task: string }
  | { readonly kind: "slack" | "discord"; readonly url: string }
  | { readonly kind: "ntfy"; readonly url: string; readonly token: string | null }
  | { readonly kind: "telegram"; readonly url: string; readonly token: string; readonly chat: string }
  | { readonly kind: "command"; readonly command: Command; readonly timeoutMs: number }
);

export interface IncidentsConfig {
  readonly sinks: readonly SinkConfig[];
  /** Null for never. */
  readonly remindMs: number | null;
  /** The top-level environment, if a sink is to be filled in from it. */
  readonly env: readonly EnvLayer[];
}

export interface SweepConfig {
  readonly intervalMs: number;
  readonly requireOwner: boolean;
  /** It may hold ${VAR}. */
  readonly deadmanUrl: string | null;
  /** The top-level environment, if the URL is to be filled in from it. */
  readonly env: readonly EnvLayer[];
}

export interface Config {
  /** Relative paths start here. */
  readonly folder: string;
  readonly api: ApiConfig;
  readonly root: SupervisorConfig;
  readonly exitOnExhausted: boolean;
  readonly pools: readonly PoolConfig[];
  readonly jobs: readonly JobConfig[];
  readonly incidents: IncidentsConfig;
  /** On all children, pools and jobs together. */
  readonly overallCaps: Caps;
  readonly sweep: SweepConfig;
  readonly shutdown: Fields<typeof shutdownKeys>;
  /** For processes that have no settings of their own. */
  readonly defaults: { readonly stop: StopConfig; readonly logs: LogsConfig };
}

/** An error in a config, at the key that `at` leads to. */
export interface Diagnostic {
  readonly at: readonly (string | number)[];
  readonly message: string;
  /** The value is a number, a duration, a size or a flag with a ${VAR} in it, and may be right once that is filled in. */
  readonly isUnfilled?: boolean;
}

export function programsOf(child: ChildConfig): ProgramConfig[] {
  return child.kind === "program" ? [child] : child.children.flatMap(programsOf);
}

/** Whether it runs elsewhere, so that all we do is wait for its pings. */
export function isWatched({ command, task }: Pick<JobConfig, "command" | "task">): boolean {
  return command === null && task === null;
}

/** The keys that lead to a child in the file. */
export function keysOf(path: string): string[] {
  return path.split("/").flatMap((name) => ["children", name]);
}
