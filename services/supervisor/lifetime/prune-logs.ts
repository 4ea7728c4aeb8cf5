import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Recipe } from "../config/recipes.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { pruneRemovedLogs } from "../logs/removed.ts";
import type { Pools } from "../pools/pools.ts";
import { logTargetOf } from "../runs/streams.ts";
import type { TreeReader } from "../state/driver.ts";
import { isInScope } from "../tree/scope.ts";

interface PruneDeps {
  readonly folder: StateFolder;
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly pools: Pools;
  readonly jobs: Jobs;
  readonly recipeOf: (path: string) => Recipe | undefined;
}

/** Call it after a change of the config, once the tree has the new plan. */
export function pruneLogs({ applied, driver, folder, jobs, pools, recipeOf }: PruneDeps): void {
  // A `logs.file` may name a file in the same folder.
  const namedFiles = (): Set<string> => {
    const paths = [...driver.tree.nodes.keys(), ...pools.workerPaths, ...jobs.runPaths];
    return new Set(
      paths.flatMap((path) => recipeOf(path) ?? []).map((each) => logTargetOf(folder, each).file),
    );
  };
  const dormant = [...applied.dormant.keys()];
  let named: Set<string> | undefined;
  pruneRemovedLogs(folder.logsFolder, (path, file) => {
    if (driver.tree.nodes.has(path) || recipeOf(path) || dormant.some((each) => isInScope(path, each)))
      return true;
    named ??= namedFiles();
    return named.has(file);
  });
}
