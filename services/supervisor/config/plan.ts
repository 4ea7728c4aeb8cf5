// Describes a config to the tree, which knows nothing of commands, probes or files.
import type { ChildConfig, Config, ProgramConfig } from "../../../lib/config/types.ts";
import type { GroupSpec, Plan, ProcessSpec } from "../tree/model.ts";
import { definitionOf, type EnvRevisions, programRecipes, type Recipe } from "./recipes.ts";

const PLAIN = { restart: "permanent", enabled: true, dependsOn: [], trialMs: 0 } as const;

/** A group with no budget, which never fails. */
export function plainGroup(path: string, strategy: GroupSpec["strategy"], children: readonly Plan[]): Plan {
  return { ...PLAIN, kind: "group", path, strategy, budget: null, exitOnFailure: false, children };
}

export function plainProcess(path: string, definition: string, rest: Partial<ProcessSpec>): ProcessSpec {
  return { ...PLAIN, kind: "process", path, definition, role: "service", readyTimeoutMs: null, ...rest };
}

function programPlan(config: Config, program: ProgramConfig, revisions: EnvRevisions): Plan {
  const { ready, restart, stdin, enabled, dependsOn } = program;
  const role = ready.kind === "exit" ? "setup" : stdin === "attach" ? "on_demand" : "service";
  const definition = definitionOf({ folder: config.folder, program });
  const process = (recipe: Recipe): ProcessSpec =>
    plainProcess(recipe.path, recipe.envRevision ? definitionOf(recipe) : definition, {
      role,
      restart: role === "on_demand" ? "temporary" : restart.policy,
      trialMs: restart.recoveryTimeoutMs ?? 0,
      delayMs: restart.delayMs ?? undefined,
      startsFirst: program.replace === "start_first" || undefined,
      listens: program.listen.length > 0 || undefined,
      ...(program.rest?.exitCodes.length && {
        rest: { exitCodes: program.rest.exitCodes, forMs: program.rest.forMs },
      }),
      ...(program.progress?.tasks && { countsTasks: true }),
      readyAtSpawn: ready.kind === "spawn" && program.pidFile === null,
      ...(ready.kind === "listen" && { readyAtListen: true }),
      ...((program.hooks?.before_start || program.hooks?.after_stop) && { hasHooks: true }),
      // The collector times the wait for a first heartbeat, since only it knows whether one could have come.
      readyTimeoutMs: ready.kind === "heartbeat" && program.pidFile === null ? null : ready.timeoutMs,
    });
  const replicas = programRecipes(config, program, revisions).map(process);
  if (program.replicas === null && replicas[0]) return { ...replicas[0], enabled, dependsOn };
  const rolls = (program.listen.length > 0 || program.replace === "start_first") && { rolls: true as const };
  return {
    ...plainGroup(program.path, "replicas", replicas),
    restart: restart.policy,
    enabled,
    dependsOn,
    ...rolls,
  };
}

export function planOf(config: Config, revisions: EnvRevisions = {}, child: ChildConfig = config.root): Plan {
  if (child.kind === "program") return programPlan(config, child, revisions);
  const { path, strategy, budget, restart, enabled, dependsOn } = child;
  return {
    kind: "group",
    path,
    strategy,
    budget,
    restart: restart.policy,
    trialMs: restart.recoveryTimeoutMs ?? 0,
    enabled,
    dependsOn,
    exitOnFailure: child === config.root && config.exitOnExhausted,
    children: child.children.map((inner) => planOf(config, revisions, inner)),
  };
}
