import { availableParallelism } from "node:os";
import { fieldsOf } from "./key.ts";
import { autoscaleKeys, breakerKeys, type PoolInput, poolKeys, retryKeys } from "./keys/pool.ts";
import { resolveResourceControls } from "./limits.ts";
import { refuserOf, resolveEnvironment, resolveLogs, type Scope, within } from "./resolve-common.ts";
import { resolveSpend } from "./resolve-spend.ts";
import type { PoolConfig } from "./types.ts";

const SOURCES = ["module", "exec", "command"] as const;

function sourceOf({ module, exec, command }: PoolInput): PoolConfig["source"] {
  if (module !== undefined) return { kind: "module", module };
  if (exec !== undefined) return { kind: "exec", command: exec };
  return command === undefined ? { kind: "external" } : { kind: "command", command };
}

/** Outside workers are welcome in any number, unless the pool says otherwise. */
function defaultRange(type: PoolConfig["type"], source: PoolConfig["source"]): [min: number, max: number] {
  if (source.kind === "external" && type !== "thread") return [0, 1000];
  return type === "async" ? [1, 1] : [2, Math.max(2, availableParallelism())];
}

function resolveRate(scope: Scope, { rate }: PoolInput): PoolConfig["rate"] {
  if (!rate) return null;
  if (rate.max !== undefined && rate.per !== undefined) return { max: rate.max, perMs: rate.per };
  within(scope, "rate").report([], "needs both max and per, as in {max: 50, per: 1m}", "max", "per");
  return null;
}

/** A default gives way to the key that is set, so that either can be set alone. */
function resolveRetry(scope: Scope, { retry = {} }: PoolInput): PoolConfig["retry"] {
  const maxDelayMs = retry.max_delay ?? Math.max(retryKeys.max_delay.defaultValue, 2 * (retry.delay ?? 0));
  const delayMs = retry.delay ?? Math.min(retryKeys.delay.defaultValue, maxDelayMs);
  if (delayMs > maxDelayMs) scope.report(["retry", "delay"], "must not be more than max_delay");
  return { delayMs, maxDelayMs };
}

function breakerFailures({ breaker = true }: PoolInput): number | null {
  if (breaker === false) return null;
  return (breaker === true ? undefined : breaker.failures) ?? breakerKeys.failures.defaultValue;
}

export function resolvePool(scope: Scope, name: string, input: PoolInput): PoolConfig {
  const fields = { ...fieldsOf(poolKeys, input), ...fieldsOf(autoscaleKeys, input.autoscale) };
  const { type, scaleUpThreshold, scaleDownThreshold } = fields;
  const source = sourceOf(input);
  const [first, second] = SOURCES.filter((key) => input[key] !== undefined);
  if (second) scope.report(second, `cannot go with ${first}; choose one`);
  else if (type === "thread" && first && first !== "module")
    scope.report(first, "cannot run in a thread; a thread pool takes `module`");
  if (input.python !== undefined && (input.module === undefined || /\.[cm]?[jt]s$/i.test(input.module)))
    scope.report("python", "applies only to a pool whose `module` is a Python file", "module");
  if (source.kind === "external") {
    refuserOf(scope, input)(
      ["cwd", "env", "env_file", "user", "logs", "limits", "priority", "affinity"],
      "has no effect: with no module, exec or command, workers connect from outside",
      ...SOURCES,
    );
    for (const [meter, { otel }] of Object.entries(input.spend ?? {}))
      if (otel !== undefined)
        scope.report(
          ["spend", meter, "otel"],
          "has no effect: workers that connect from outside report by the call ReportSpend",
          ...SOURCES,
        );
  }
  if (type !== "async" && input.max_concurrency !== undefined) {
    scope.report("max_concurrency", "applies only to `pool_type: async`; use max_workers", "pool_type");
  }
  if (input.allow_volatile_queue && input.queue === undefined)
    scope.report("allow_volatile_queue", "applies only to a pool whose `queue` names a Redis", "queue");

  const [defaultMin, defaultMax] = defaultRange(type, source);
  const maxWorkers = input.max_workers ?? Math.max(defaultMax, input.min_workers ?? 0);
  const minWorkers = input.min_workers ?? Math.min(defaultMin, maxWorkers);
  if (minWorkers > maxWorkers) scope.report("min_workers", "must not be more than max_workers");
  if (scaleDownThreshold >= scaleUpThreshold) {
    const { scale_down_threshold: down, scale_up_threshold: up } = autoscaleKeys;
    within(scope, "autoscale").report(
      [],
      `needs scale_down_threshold (by default ${down.defaultValue}) below scale_up_threshold (by default ${up.defaultValue})`,
      "scale_up_threshold",
      "scale_down_threshold",
    );
  }
  return {
    name,
    ...fields,
    source,
    ...resolveEnvironment(scope.top, input),
    ...resolveResourceControls(scope, input, name),
    ...resolveSpend(scope, input),
    minWorkers,
    maxWorkers,
    maxConcurrency: type === "async" ? fields.maxConcurrency : 1,
    rate: resolveRate(scope, input),
    retry: resolveRetry(scope, input),
    breakerFailures: breakerFailures(input),
    owner: input.owner ?? "",
    logs: resolveLogs(scope.top, input.logs),
  };
}
