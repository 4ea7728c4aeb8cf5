import { availableEnvironment, type Environment, ownEnvironment } from "../../../lib/config/environment.ts";
import { programsOf } from "../../../lib/config/types.ts";
import type { AppliedConfig } from "./applied-config.ts";

/** The environments that children and sinks are given, as far as the config tells. It reads the env files afresh. */
export function* configuredEnvironments(applied: AppliedConfig): Iterable<Environment> {
  const { folder, incidents, sweep, root, pools, jobs } = applied.config;
  const base = ownEnvironment();
  const stacks = [{ env: [] }, incidents, sweep, ...programsOf(root), ...pools, ...jobs].map(
    ({ env }) => env,
  );
  const distinct = new Map(stacks.map((layers) => [JSON.stringify(layers), layers]));
  for (const layers of distinct.values()) yield availableEnvironment(folder, base, layers);
  for (const { environment } of applied.settings.added) if (environment) yield environment;
}
