// Limits, priority and affinity: the profiles, and what each program, pool and job ends up with.
import type { Caps, Resource } from "../os/confinement.ts";
import { fieldsOf, type Input } from "./key.ts";
import { limitKeys, overallCapKeys, type profileKeys, type resourceKeys } from "./keys/limits.ts";
import type { Scope } from "./resolve-common.ts";
import type { Affinity, LimitsConfig, ResourceControls } from "./types.ts";
import { keyword } from "./values.ts";

type ProfileInput = Input<typeof profileKeys>;

const MB = 1024 ** 2;

export const LIMIT_KEYS = {
  memory: "max_memory_mb",
  cpu: "max_cpu_percent",
  handles: "max_handles",
  processes: "max_processes",
} as const satisfies Record<Resource, keyof ProfileInput>;

const BUILT_IN: ReadonlyMap<string, ProfileInput> = new Map<string, ProfileInput>([
  ["system_supervisor", { max_memory_mb: 512, max_cpu_percent: 10, max_handles: 1000 }],
  ["agent_loops", { max_memory_mb: 1024, max_cpu_percent: 20, max_handles: 5000, priority: "above_normal" }],
  ["io_workers", { max_memory_mb: 512, max_cpu_percent: 15, max_handles: 10_000 }],
  ["cpu_workers", { max_memory_mb: 2048, max_cpu_percent: 80, max_handles: 5000, priority: "high" }],
  ["services", { max_memory_mb: 1024, max_cpu_percent: 10, max_handles: 5000 }],
]);

/** The file's profile is laid over the built-in one of the same name. */
function profileNamed({ top }: Scope, name: string): ProfileInput | undefined {
  const inFile = top.isolation?.resource_limits ?? {};
  return Object.hasOwn(inFile, name) ? { ...BUILT_IN.get(name), ...inFile[name] } : BUILT_IN.get(name);
}

function limitsOf(keys: ProfileInput): LimitsConfig | undefined {
  const caps = Object.entries(LIMIT_KEYS).flatMap(([resource, key]) => {
    const amount = keys[key];
    return typeof amount === "number" ? [[resource, resource === "memory" ? amount * MB : amount]] : [];
  });
  return caps.length === 0 ? undefined : { caps: Object.fromEntries(caps), ...fieldsOf(limitKeys, keys) };
}

/** With no `limits`, the profile named `defaultProfile` applies if the file has one. A built-in one must be asked for. */
export function resolveResourceControls(
  scope: Scope,
  input: Input<typeof resourceKeys>,
  defaultProfile = "",
): ResourceControls {
  const own = typeof input.limits === "string" ? { profile: input.limits } : input.limits;
  const inFile = scope.top.isolation?.resource_limits ?? {};
  const isInFile = Object.hasOwn(inFile, defaultProfile);
  const name = own ? own.profile : isInFile ? defaultProfile : undefined;
  const builtIn = own && keyword(name);
  const profile =
    name === undefined ? undefined : (profileNamed(scope, name) ?? profileNamed(scope, builtIn ?? name));
  const keys: ProfileInput = { ...profile, ...own };
  const limits = limitsOf(keys);
  const isKnown = !scope.invalid.touches(["isolation", "resource_limits", name ?? ""]);
  if (isKnown && own?.profile !== undefined && builtIn !== "none" && !profile) {
    const hint = scope.suggest(own.profile, () => [...BUILT_IN.keys(), ...Object.keys(inFile)]);
    scope.report(
      "limits",
      `"${own.profile}" is neither a built-in profile nor one in isolation.resource_limits${hint}`,
    );
  } else if (isKnown && own?.on_limit !== undefined && !limits) {
    scope.report(["limits", "on_limit"], "has no effect without a limit, such as max_memory_mb", "limits");
  } else if (isKnown && own?.cpu_window !== undefined && limits?.caps.cpu === undefined) {
    scope.report(["limits", "cpu_window"], "has no effect without max_cpu_percent", "limits");
  }
  const { priority = keys.priority, affinity } = input;
  if (affinity?.length === 0) scope.report("affinity", "must name at least one core");
  return { ...(limits && { limits }), ...(priority && { priority }), ...(affinity && { affinity }) };
}

/** What the built-in profile of this name sets. It is empty if there is none. */
export function builtInResourceControls(name: string): ResourceControls {
  const keys = BUILT_IN.get(name) ?? {};
  return { limits: limitsOf(keys), priority: keys.priority };
}

/** The caps on all children, pools and jobs together. */
export function resolveOverallCaps({ top }: Pick<Scope, "top">): Caps {
  const { enabled, processes, memoryGb } = fieldsOf(overallCapKeys, top.isolation?.job_objects);
  if (!enabled) return {};
  return {
    ...(memoryGb !== null && { memory: Math.round(memoryGb * 1024) * MB }),
    ...(processes !== null && { processes }),
  };
}

/**
 * Which of the `usable` cores an affinity stands for. The first is `critical`'s, the rest of the lower
 * half is `agents`', and the upper half is `workers`'. With fewer than three, groups share the last.
 * A list keeps the cores that exist here, which may be none.
 */
export function coresOf(affinity: Affinity, usable: readonly number[]): number[] {
  if (typeof affinity !== "string") return usable.filter((core) => affinity.includes(core));
  const half = Math.max(2, Math.floor(usable.length / 2));
  const cores = {
    critical: usable.slice(0, 1),
    agents: usable.slice(1, half),
    workers: usable.slice(half),
  }[affinity];
  return cores.length > 0 ? cores : usable.slice(-1);
}
