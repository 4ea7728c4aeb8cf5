// Turns what the user wrote into a Config, or into the list of its errors.
import { resolve } from "node:path";
import { resolveIncidents } from "./incidents.ts";
import { InvalidKeys, parseValidKeys } from "./invalid-keys.ts";
import { fieldsOf } from "./key.ts";
import { type ChildInput, STRATEGIES, type SupervisorInput, supervisorKeys } from "./keys/child.ts";
import { rootKeys, shutdownKeys, strategyKeys, sweepInterval, topKeys } from "./keys/top.ts";
import { resolveOverallCaps } from "./limits.ts";
import { resolveApi } from "./resolve-api.ts";
import {
  resolveEnvironment,
  resolveLogs,
  resolveRestart,
  resolveStop,
  type Scope,
  within,
  withoutEmptyEnv,
} from "./resolve-common.ts";
import { resolveJobs } from "./resolve-job.ts";
import { checkListening } from "./resolve-listen.ts";
import { resolvePool } from "./resolve-pool.ts";
import { resolveHeartbeat, resolveProgram } from "./resolve-program.ts";
import { resolveSpend } from "./resolve-spend.ts";
import {
  type ChildConfig,
  type Config,
  type Diagnostic,
  keysOf,
  programsOf,
  type SupervisorConfig,
} from "./types.ts";
import { isMap, keyword, suggestion } from "./values.ts";

const RESERVED_NAMES = ["system", "pools", "jobs"];
const MAX_NESTING = 16;
const MAX_PROCESSES = 20_000;
const MAX_SUGGESTIONS = 25;
const TOO_MANY: Diagnostic = { at: ["children"], message: `holds more than ${MAX_PROCESSES} processes` };

export type Resolved = { readonly config: Config } | { readonly problems: readonly Diagnostic[] };

/** Where a child stands among those that start before it. */
interface Place {
  readonly parent: string;
  readonly owner: string;
  /** Whether a supervisor above it has a spending limit with `otel`. */
  readonly isUnderOtel?: boolean;
  /** The paths that have started in full by the time this one does. It grows as the file is read. */
  readonly earlier: Set<string>;
}

function resolveStrategy(
  scope: Scope,
  input: SupervisorInput,
): Pick<SupervisorConfig, "strategy" | "budget"> {
  const { strategy = supervisorKeys.strategy.defaultValue } = input;
  const strategies = scope.top.supervision?.strategies ?? {};
  const entry = Object.hasOwn(strategies, strategy) ? strategies[strategy] : undefined;
  const type = entry ? entry.type : STRATEGIES.find((known) => known === keyword(strategy));
  if (!entry && !type && !scope.invalid.covers(["supervision", "strategies", strategy])) {
    const hint = scope.suggest(strategy, () => [...STRATEGIES, ...Object.keys(strategies)]);
    scope.report(
      "strategy",
      `must be one of ${STRATEGIES.join(", ")}, or a name in supervision.strategies${hint}`,
    );
  }
  const { maxRestarts, windowMs, ...rest } = fieldsOf(strategyKeys, { ...entry, ...input, type });
  return { ...rest, budget: { maxRestarts, windowMs } };
}

function resolveDependencies(scope: Scope, names: readonly string[], { parent, earlier }: Place): string[] {
  return names.flatMap((name, index) => {
    const paths = [parent ? `${parent}/${name}` : name, name.replace(/^\//, "")];
    const found = paths.find((path) => earlier.has(path));
    if (found) return [found];
    if (paths.some((path) => scope.invalid.covers(keysOf(path)))) return [];
    const hint = scope.suggest(name, () => earlier);
    scope.report(
      ["depends_on", index],
      `"${name}" is neither an earlier sibling nor the path of a child that starts earlier${hint}`,
    );
    return [];
  });
}

function resolveChildren(
  scope: Scope,
  inputs: Readonly<Record<string, ChildInput>>,
  place: Place,
): ChildConfig[] {
  const seen = new Map<string, string>();
  return Object.entries(inputs).map(([name, input]): ChildConfig => {
    const path = place.parent ? `${place.parent}/${name}` : name;
    const own = within(scope, "children", name);
    if (RESERVED_NAMES.includes(path.toLowerCase())) own.report([], "is a reserved name; choose another");
    const twin = seen.get(name.toLowerCase());
    if (twin)
      own.report(
        [],
        `differs from ${twin} only in letter case, so on some systems they would share a log file`,
      );
    seen.set(name.toLowerCase(), name);
    if ("children" in input && input.restart?.fatal_exit_codes)
      own.report(["restart", "fatal_exit_codes"], "does not apply to a supervisor, which has no exit code");
    const common = {
      path,
      restart: resolveRestart(scope.top, input.restart),
      dependsOn: resolveDependencies(own, input.depends_on ?? [], place),
      enabled: input.enabled ?? supervisorKeys.enabled.defaultValue,
      owner: input.owner ?? place.owner,
      ...resolveSpend(own, input, place.isUnderOtel),
    };
    const child: ChildConfig =
      "children" in input
        ? {
            kind: "supervisor",
            ...common,
            ...resolveStrategy(own, input),
            children: resolveChildren(own, input.children ?? {}, {
              ...place,
              parent: path,
              owner: common.owner,
              isUnderOtel: common.exportsMetrics,
            }),
          }
        : { kind: "program", ...common, ...resolveProgram(own, input) };
    place.earlier.add(path);
    return child;
  });
}

function resolveRoot(scope: Scope): SupervisorConfig {
  const input = scope.top.supervision?.root_supervisor;
  const { strategy, maxRestarts, windowMs } = fieldsOf(rootKeys, input);
  if (maxRestarts === null && input?.time_window !== undefined) {
    const root = within(scope, "supervision", "root_supervisor");
    root.report("time_window", "has no effect without max_restarts", "max_restarts");
  }
  return {
    kind: "supervisor",
    path: "/",
    strategy,
    budget: maxRestarts === null ? null : { maxRestarts, windowMs },
    // Nothing is above the root, so it is never parked: it backs off for as long as it takes.
    restart: { ...resolveRestart(scope.top), policy: "permanent", maxRestarts: null, escalate: false },
    dependsOn: [],
    enabled: true,
    owner: "",
    children: resolveChildren(scope, scope.top.children ?? {}, { parent: "", owner: "", earlier: new Set() }),
  };
}

function checkPrograms(scope: Scope, root: SupervisorConfig, folder: string): void {
  const programs = programsOf(root);
  if (programs.reduce((sum, program) => sum + (program.replicas ?? 1), 0) > MAX_PROCESSES) {
    scope.report(TOO_MANY.at, TOO_MANY.message);
  }
  checkListening(scope, programs, folder);
  const writers = new Map<string, string>();
  for (const { path, logs } of programs) {
    if (logs.file === null || logs.file.startsWith("/dev/")) continue;
    const other = writers.get(resolve(folder, logs.file));
    if (other)
      scope.report([...keysOf(path), "logs", "file"], `is also the log of ${other}; each needs its own`);
    writers.set(resolve(folder, logs.file), path);
  }
}

/** Also true of a YAML alias that contains itself. */
function isTooDeep(value: unknown, depth: number): boolean {
  if (!isMap(value) || !isMap(value.children)) return false;
  return depth >= MAX_NESTING || Object.values(value.children).some((child) => isTooDeep(child, depth + 1));
}

/** The fewest processes that it can stand for, however the rest of it is read. */
function leastProcessesIn(value: unknown): number {
  if (!isMap(value)) return 0;
  if (!isMap(value.children)) return Number(value.replicas === undefined);
  return Object.values(value.children).reduce((sum: number, child) => sum + leastProcessesIn(child), 0);
}

/** Goes on past errors, so that all are found. If there are any, the config serves only for further checks. */
export function resolvePartially(
  written: unknown,
  folder: string,
  invalid: InvalidKeys,
): { config?: Config; problems: readonly Diagnostic[] } {
  if (isTooDeep(written, 0))
    return { problems: [{ at: ["children"], message: `is nested more than ${MAX_NESTING} deep` }] };
  if (leastProcessesIn(written) > MAX_PROCESSES) return { problems: [TOO_MANY] };
  const { top: read, problems } = parseValidKeys(written, invalid);
  if (!read) return { problems };
  const top = withoutEmptyEnv(read);
  let suggestions = 0;
  const scope: Scope = {
    top,
    invalid,
    suggest: (word, known) => (suggestions++ < MAX_SUGGESTIONS ? suggestion(word, [...known()]) : ""),
    report(at, message, ...absent) {
      if (!absent.some((keys) => invalid.touches([keys].flat()))) problems.push({ at: [at].flat(), message });
    },
  };
  resolveHeartbeat(within(scope, "heartbeat"), top.heartbeat ?? {});
  const root = resolveRoot(scope);
  checkPrograms(scope, root, folder);
  const config: Config = {
    folder,
    api: resolveApi(scope, folder),
    root,
    exitOnExhausted: fieldsOf(rootKeys, top.supervision?.root_supervisor).onExhausted === "exit",
    pools: Object.entries(top.worker_pools ?? {}).map(([name, input]) =>
      resolvePool(within(scope, "worker_pools", name), name, input),
    ),
    jobs: resolveJobs(scope),
    incidents: resolveIncidents(scope),
    overallCaps: resolveOverallCaps(scope),
    sweep: {
      intervalMs: top.heartbeat?.check_interval ?? sweepInterval.defaultValue,
      requireOwner: top.require_owner ?? topKeys.require_owner.defaultValue,
      deadmanUrl: top.deadman_url ?? null,
      env: top.deadman_url === undefined ? [] : resolveEnvironment(top).env,
    },
    shutdown: fieldsOf(shutdownKeys, top.shutdown),
    defaults: { stop: resolveStop(top), logs: resolveLogs(top) },
  };
  return { config, problems };
}

/** `written` is the file's content as plain data. */
export function resolveConfig(written: unknown, folder: string): Resolved {
  const { config, problems } = resolvePartially(written, folder, new InvalidKeys());
  return config && problems.length === 0 ? { config } : { problems };
}

export function describeProblem({ at, message }: Diagnostic): string {
  // A very long key would push what is wrong with it out of a status message.
  const brief = (step: string): string => (step.length > 100 ? `${step.slice(0, 100)}…` : step);
  // Without quotes, a key that is empty or has white space at an end could not be seen.
  const shown = (step: string): string => (/^\s|\s$|^$/.test(step) ? JSON.stringify(step) : step);
  const key = at.map((step) => (typeof step === "number" ? `[${step}]` : `.${shown(brief(step))}`)).join("");
  return `${key.slice(1) || "the config"} ${message}`;
}
