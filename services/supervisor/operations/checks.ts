// The `check` hooks, which can refuse a restart or a reload before it has changed anything.

import { randomUUID } from "node:crypto";
import { Notifier } from "../../../lib/async/notifier.ts";
import { type Config, programsOf } from "../../../lib/config/types.ts";
import { excerptOf } from "../../../lib/excerpt.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { refusal, unavailable } from "../../../lib/rpc/refusals.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Difference } from "../config/difference.ts";
import { programRecipes, type Recipe } from "../config/recipes.ts";
import { LastLines } from "../logs/last-lines.ts";
import type { Logs } from "../logs/logs.ts";
import type { HookResult } from "../runs/hooks.ts";
import type { Runner } from "../runs/runner.ts";
import { logTargetOf } from "../runs/streams.ts";
import type { TreeReader } from "../state/driver.ts";
import { isUp, type Node, subtreeOf, TOP } from "../tree/model.ts";

const AT_ONCE = 4;
const QUOTED_LINES = 10;
/** An error has room for 4,000 characters. */
const QUOTED_CHARACTERS = 3000;

interface CheckDeps {
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly runner: Runner;
  readonly logs: Logs;
  readonly folder: StateFolder;
  readonly mask: (text: string) => string;
}

/** Replicas share a definition, so the first of each program stands for them all. */
function withChecks(recipes: readonly Recipe[]): Recipe[] {
  const byProgram = new Map<string, Recipe>();
  for (const recipe of recipes)
    if (recipe.program.hooks?.check && !byProgram.has(recipe.program.path))
      byProgram.set(recipe.program.path, recipe);
  return [...byProgram.values()];
}

export class Checks {
  readonly #deps: CheckDeps;
  /** The programs whose check is running. */
  readonly #busy = new Set<string>();
  readonly #freed = new Notifier();

  constructor(deps: CheckDeps) {
    this.#deps = deps;
  }

  /** What has to pass before these are restarted. A child that is stopped is checked only if it is named. */
  ofRestart(targets: readonly Node[]): Recipe[] {
    const { applied, driver } = this.#deps;
    const nodes = targets.flatMap((target) =>
      subtreeOf(driver.tree, target).filter((node) => node === target || !node.held),
    );
    return withChecks(nodes.flatMap(({ spec }) => applied.recipe(spec.path) ?? []));
  }

  /** What has to pass before this config is applied: the new definition of each child that it would restart. */
  ofReload(config: Config, differences: readonly Difference[]): Recipe[] {
    const { applied, driver } = this.#deps;
    const restarted = new Set(differences.filter(({ kind }) => kind === "restarted").map(({ path }) => path));
    const programs = programsOf(config.root).filter(
      ({ path, enabled }) =>
        restarted.has(path) && enabled && driver.tree.nodes.get(path)?.held?.by !== "hand",
    );
    return withChecks(programs.flatMap((program) => programRecipes(config, program))).map((recipe) => ({
      ...recipe,
      inherited: applied.recipe(recipe.path)?.inherited,
    }));
  }

  /** Throws unless they all pass. `undone` is what the error says was not done, such as "nothing was restarted". */
  async require(recipes: readonly Recipe[], undone: string, signal: AbortSignal): Promise<void> {
    const { driver, mask } = this.#deps;
    const queue = [...recipes];
    let failure: string | undefined;
    const work = async (): Promise<void> => {
      for (let recipe = queue.shift(); recipe && failure === undefined; recipe = queue.shift()) {
        const { problem, output } = await this.#run(recipe, signal);
        if (problem === undefined) continue;
        const lines = excerptOf(output.lines.map(mask), QUOTED_LINES);
        const width = Math.floor(QUOTED_CHARACTERS / lines.length);
        failure ??= [
          `${undone}, because the check hook of ${recipe.program.path} ${problem}`,
          ...lines.map((line) => `  | ${line.length > width ? `${line.slice(0, width)}…` : line}`),
        ].join("\n");
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    if (signal.aborted) throw unavailable("CLOSING", `${undone}, because the call ended`);
    if (driver.tree.nodes.get(TOP)?.held) throw refusal("SHUTTING_DOWN", "Heartwood is shutting down");
    if (failure !== undefined) throw refusal("CHECK_FAILED", failure);
  }

  /** A program's checks take turns. */
  async #run(recipe: Recipe, signal: AbortSignal): Promise<HookResult> {
    const { driver, folder, logs, runner } = this.#deps;
    const { path, program } = recipe;
    while (this.#busy.has(program.path) && !signal.aborted) await this.#freed.wait(signal);
    if (signal.aborted || driver.tree.nodes.get(TOP)?.held)
      return { problem: "was not run", output: new LastLines() };
    this.#busy.add(program.path);
    const phase = driver.tree.nodes.get(path)?.phase;
    const live = phase && isUp(phase) ? runner.at(path)?.run : undefined;
    const reader = `check-${randomUUID()}`;
    runner.lastRuns.write(reader, recipe, runner.lastRuns.at(path));
    const env = {
      ...runner.lastRuns.variableOf(reader),
      ...(live && { HEARTWOOD_PID: String(live.record.main.pid) }),
    };
    const log = (lines: string): void =>
      live ? live.streams.writeAside(lines) : logs.append(path, logTargetOf(folder, recipe), lines);
    const result = await runner.hooks.run({ hook: "check", recipe, run: live?.id ?? 0, env, log }, signal);
    runner.lastRuns.remove(reader);
    this.#busy.delete(program.path);
    this.#freed.notify();
    return result;
  }
}
