// What a process's digest is made of. The digest is stored with each run, and `reload` and `upgrade` restart a process
// whose digest has changed. So every version must compute the same digest from the same file.
import { isDeepStrictEqual } from "node:util";
import type { Keys } from "./key.ts";
import { programKeys } from "./keys/child.ts";
import { poolKeys } from "./keys/pool.ts";
import type { PoolConfig, ProgramConfig, ResourceControls, SpendConfig } from "./types.ts";

/** Version 0.1 hashed these fields by position. Never change the lists: declare a key with `restarts` instead. */
const PROGRAM_FIELDS = "command cwd env loginEnv user port ready heartbeat pidFile stdin".split(" ");
const POOL_FIELDS = "type source cwd env loginEnv user".split(" ");

/** The values that only a restart can apply. A key that came after version 0.1 counts only when it is not at its default. */
export function restartValues(
  keys: Keys,
  positional: readonly string[],
  config: ResourceControls & SpendConfig,
): unknown[] {
  const { limits, priority, affinity } = config;
  // The other limits can be changed from outside a running process.
  const handles = limits?.onLimit === "enforce" ? limits.caps.handles : undefined;
  const later = Object.entries(keys).flatMap(([name, { options, defaultValue }]) => {
    if (!options.restarts || !options.field || positional.includes(options.field)) return [];
    // A run that an earlier version stored does not have the field.
    const value: unknown = Reflect.get(config, options.field);
    return value === undefined || isDeepStrictEqual(value, defaultValue) ? [] : [[name, value] as const];
  });
  return [
    ...positional.map((field): unknown => Reflect.get(config, field)),
    ...((handles ?? priority ?? affinity) === undefined ? [] : [{ handles, priority, affinity }]),
    ...(later.length === 0 ? [] : [Object.fromEntries(later)]),
    ...(config.exportsMetrics ? ["exports metrics"] : []),
  ];
}

export function programRestartValues(program: ProgramConfig): unknown[] {
  return restartValues(programKeys, PROGRAM_FIELDS, program);
}

export function poolRestartValues(pool: PoolConfig): unknown[] {
  return restartValues(poolKeys, POOL_FIELDS, pool);
}
