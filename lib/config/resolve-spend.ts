import type { Input } from "./key.ts";
import type { spend } from "./keys/spend.ts";
import { type Scope, within } from "./resolve-common.ts";
import type { SpendConfig, SpendLimit } from "./types.ts";

const MAX_LIMITS = 16;

/** `isUnderOtel` says whether a supervisor above it has a limit with `otel`. */
export function resolveSpend(
  scope: Scope,
  input: Input<{ spend: typeof spend }>,
  isUnderOtel = false,
): SpendConfig {
  const written = Object.entries(input.spend ?? {});
  if (written.length > MAX_LIMITS) scope.report("spend", `holds more than ${MAX_LIMITS} meters`);
  const limits = written.flatMap(([meter, { max, per, otel = null }]): SpendLimit[] => {
    if (max !== undefined && per !== undefined) return [{ meter, max, perMs: per, otel }];
    within(scope, "spend", meter).report(
      [],
      "needs both max and per, as in {max: 20, per: 1d}",
      "max",
      "per",
    );
    return [];
  });
  return {
    ...(limits.length > 0 && { spend: limits }),
    ...((isUnderOtel || limits.some(({ otel }) => otel !== null)) && { exportsMetrics: true }),
  };
}
