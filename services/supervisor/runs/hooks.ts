import { childController } from "../../../lib/async/wait.ts";
import type { SteadyClock } from "../../../lib/clock.ts";
import type { Environment } from "../../../lib/config/environment.ts";
import { HOOK_NAMES, type HookConfig, type HookName } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import type { Metrics } from "../../../lib/service/metrics.ts";
import type { Recipe } from "../config/recipes.ts";
import { LastLines } from "../logs/last-lines.ts";
import type { Journal } from "../state/journal.ts";
import type { CommandRunner } from "./commands.ts";
import { labelLines } from "./core/hook-lines.ts";
import { argvOf, describeLaunchError, type LaunchContext, spawnOptionsOf } from "./launch.ts";
import type { Survivors } from "./survivors.ts";

/** How long a hook that is late or no longer wanted has between SIGTERM and SIGKILL. */
const GRACE_MS = 2000;
const OUTCOMES = ["succeeded", "failed"] as const;

export interface HookRequest {
  readonly hook: HookName;
  readonly recipe: Recipe;
  /** The run that it belongs to. For a `check`, that is the live run, or 0 if there is none. */
  readonly run: number;
  readonly env?: Environment;
  /** Takes whole lines for the child's log, as latin1. */
  readonly log: (lines: string) => void;
}

export interface HookResult {
  /** Set unless it succeeded, to the rest of a sentence that begins with the hook's name. */
  readonly problem?: string;
  readonly output: LastLines;
}

interface HookDeps {
  readonly launch: LaunchContext;
  readonly clock: SteadyClock;
  readonly commands: CommandRunner;
  readonly survivors: Survivors;
  readonly journal: Journal;
  readonly metrics: Metrics;
  readonly learnSecrets: (recipe: Recipe) => void;
}

/**
 * Runs hooks, each as a family of its own that is gone when the hook ends. No hook is adopted: the next supervisor
 * kills it with the other leftovers.
 */
export class Hooks {
  readonly #deps: HookDeps;
  readonly #running = new Set<HookRequest>();
  readonly #count: (hook: HookName, outcome: (typeof OUTCOMES)[number]) => void;

  constructor(deps: HookDeps) {
    this.#deps = deps;
    const total = deps.metrics.counter("heartwood_hooks_total", "Hooks that have ended, by outcome.", [
      "hook",
      "outcome",
    ]);
    for (const hook of HOOK_NAMES) for (const outcome of OUTCOMES) total.inc({ hook, outcome }, 0);
    this.#count = (hook, outcome) => total.inc({ hook, outcome });
  }

  /** The hook that has begun last of those that are running at this path. */
  at(path: string): HookName | undefined {
    if (this.#running.size === 0) return undefined;
    return [...this.#running].findLast(({ recipe }) => recipe.path === path)?.hook;
  }

  /** Never rejects. When the signal fires, the hook is stopped. */
  async run(request: HookRequest, signal: AbortSignal): Promise<HookResult> {
    const { clock, journal } = this.#deps;
    const { hook, recipe, run } = request;
    const config = recipe.program.hooks?.[hook];
    const output = new LastLines();
    // A reload may have removed it.
    if (!config) return { output };
    if (signal.aborted) return { output, problem: "was not run" };
    const startMs = clock.nowMs();
    this.#running.add(request);
    const problem = await this.#execute(request, config, output, signal);
    this.#running.delete(request);
    const took = formatDuration(Math.round(clock.nowMs() - startMs));
    journal.record({
      kind: "notice",
      path: recipe.path,
      run,
      message: `ran its ${hook} hook, which ${problem ?? `succeeded in ${took}`}`,
      hook: { name: hook, succeeded: problem === undefined },
      ...(problem !== undefined && { lastLines: output.lines }),
    });
    if (!signal.aborted) this.#count(hook, problem === undefined ? "succeeded" : "failed");
    return { problem, output };
  }

  async #execute(
    { hook, recipe, run, env: extra, log }: HookRequest,
    { command, timeoutMs }: HookConfig,
    output: LastLines,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const { clock, commands, launch, survivors } = this.#deps;
    let held = "";
    const logLines = (text: string): void => {
      const { lines, rest } = labelLines(hook, held + text);
      held = rest;
      if (lines !== "") log(lines);
    };
    const onOutput = (text: string): void => {
      output.add(text);
      logLines(text);
    };
    if (recipe.program.loginEnv !== "none") await launch.login.read();
    if (signal.aborted) return "was stopped before it had ended";
    // A check runs with a definition that has not been applied, and may never be.
    if (hook === "check") this.#deps.learnSecrets(recipe);
    const limit = clock.abortAfter(timeoutMs, childController(signal));
    try {
      const options = spawnOptionsOf(launch, recipe, run);
      const env = { ...options.env, ...extra, HEARTWOOD_HOOK: hook };
      const { exit } = await commands.run(
        { ...options, env, argv: argvOf(launch.host, command, env), onOutput, graceMs: GRACE_MS },
        limit.signal,
        (head, members) => survivors.add(recipe.path, head, members),
      );
      if (exit) return exit.kind === "code" && exit.code === 0 ? undefined : describeExit(exit);
      return signal.aborted
        ? "was stopped before it had ended"
        : `did not end within ${formatDuration(timeoutMs)}`;
    } catch (error) {
      return `could not be run: ${describeLaunchError(error, recipe, command)}`;
    } finally {
      limit.abort();
      if (held !== "") logLines("\n");
    }
  }
}
