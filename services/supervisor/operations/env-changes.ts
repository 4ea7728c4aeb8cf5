// The part of a reload that the config's own text does not show: env files whose content has changed.

import { type Config, programsOf } from "../../../lib/config/types.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Difference } from "../config/difference.ts";
import { programRecipes, type Recipe } from "../config/recipes.ts";
import type { Settings } from "../config/settings.ts";
import type { Pools } from "../pools/pools.ts";
import type { Runner } from "../runs/runner.ts";
import type { TreeReader } from "../state/driver.ts";
import { isUp } from "../tree/model.ts";

interface Reload {
  readonly settings: Settings;
  readonly differences: Difference[];
}

/** Adds the children and pools whose environment is no longer what their latest runs got. It changes nothing yet. */
export function withEnvChanges(
  {
    applied,
    driver,
    pools,
    runner,
  }: { applied: AppliedConfig; driver: TreeReader; pools: Pools; runner: Runner },
  config: Config,
  { settings, differences }: Reload,
): Reload {
  const inText = new Map(differences.map((difference) => [difference.path, difference]));
  const byPath = new Map(inText);
  const envRevisions: Record<string, number> = {};
  /** `path` has the revision. `subject` is what the reload reports, which for a replica is its program. */
  const review = (path: string, subject: string, hasChanged: boolean, running?: Recipe): void => {
    const stored = settings.envRevisions?.[path] ?? 0;
    // The count starts from the live run's revision. So if a roll halted and the edit is undone, a replica that the
    // roll never reached is not restarted.
    // After a replacement has begun or failed, the stored count is taken, and the files may have been edited again.
    const node = driver.tree.nodes.get(path);
    const isTaken = hasChanged && (node?.failedReplacement !== undefined || node?.other?.kind === "starting");
    const revision = (running && !isTaken ? (running.envRevision ?? 0) : stored) + Number(hasChanged);
    if (revision > 0) envRevisions[path] = revision;
    const earlier = inText.get(subject);
    if (hasChanged && revision !== stored && (!earlier || earlier.kind === "updated"))
      byPath.set(subject, { path: subject, kind: "restarted", keys: [...(earlier?.keys ?? []), "env_file"] });
  };
  // One that is stopped, or has yet to start, reads its files when it does.
  const needsRestart = (recipe: Recipe): boolean => {
    const node = driver.tree.nodes.get(recipe.path);
    if (!node || node.held || !recipe.program.enabled || node.phase.kind === "idle") return false;
    return (isUp(node.phase) || recipe.program.stdin !== "attach") && runner.envFiles.hasChanged(recipe);
  };

  for (const program of programsOf(config.root)) {
    for (const recipe of programRecipes(config, program)) {
      const { path } = recipe;
      const inherited = applied.recipe(path)?.inherited;
      review(path, program.path, needsRestart({ ...recipe, inherited }), runner.at(path)?.run.recipe);
    }
  }
  for (const { name } of config.pools) {
    const workers = pools.stayingWorkerPaths(name).flatMap((path) => runner.at(path)?.run.recipe ?? []);
    const hasChanged = workers.some((recipe) => runner.envFiles.hasChanged(recipe));
    review(`pools/${name}`, `pools/${name}`, hasChanged);
  }
  return { settings: { ...settings, envRevisions }, differences: [...byPath.values()] };
}
