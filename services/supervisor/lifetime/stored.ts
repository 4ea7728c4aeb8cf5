// Answers `why`, `logs` and `events` from a state folder while no supervisor runs. It works on a copy of the database
// in memory, with the parts that a running supervisor answers them with.
import { ChildState } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { type Config, programsOf } from "../../../lib/config/types.ts";
import { thisInstallation } from "../../../lib/instance/installation.ts";
import { StateFolder } from "../../../lib/instance/state-folder.ts";
import type { StoredSupervisor } from "../../../lib/instance/stored.ts";
import { parseWorkerPath } from "../../../lib/tree-path.ts";
import { AppliedConfig } from "../config/applied-config.ts";
import { KeptRecipes } from "../config/kept-recipes.ts";
import { jobRecipe, programRecipes, type Recipe, serviceRecipe, workerRecipe } from "../config/recipes.ts";
import { Secrets } from "../config/secrets.ts";
import type { Settings } from "../config/settings.ts";
import { jobPath, parseJobPath, runPathsOf } from "../jobs/paths.ts";
import { readBacklog } from "../logs/backlog.ts";
import { LastLines, MAX_LINES } from "../logs/last-lines.ts";
import { Logs } from "../logs/logs.ts";
import { existingPath } from "../operations/paths.ts";
import { workerPathsOf } from "../pools/paths.ts";
import { treeRowOf } from "../rpc/children.ts";
import { eventsHandler } from "../rpc/events.ts";
import {
  causesOf,
  type Explanation,
  entriesOf,
  explainRuns,
  type HistoryDeps,
  subjectOf,
} from "../rpc/explain.ts";
import { logHandlers } from "../rpc/logs.ts";
import { logTargetOf } from "../runs/streams.ts";
import { Driver } from "../state/driver.ts";
import { Journal } from "../state/journal.ts";
import { Store, StoredValue } from "../state/store.ts";
import { isLive, isReplicaSet } from "../tree/model.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import { viewTree } from "../tree/view.ts";
import { chainOf, nameOf } from "../tree/wording.ts";
import type { History } from "./restore.ts";
import { stoppedTree } from "./stored-tree.ts";

const STARTS_READ = 200;

interface StoredDeps extends HistoryDeps {
  readonly ending: string;
  readonly hasShutDown: boolean;
}

function at(wallMs: number): string {
  return `at ${new Date(wallMs).toISOString()}`;
}

function endingOf(folder: StateFolder, shutdown: History["shutdown"], lastMs: number): string {
  if (!shutdown)
    return `It ended without shutting down, so children may still be running unsupervised. Its last event was ${at(lastMs)}.`;
  const trouble = folder.readTrouble();
  return `It shut down ${at(lastMs)} because ${shutdown.what}${trouble ? `, but ${trouble}` : ""}.`;
}

/** Good only for finding a path's log and owner, since one is made up for a path that the config no longer has. */
function recipeAt(applied: AppliedConfig, folder: StateFolder, path: string): Recipe {
  const { config } = applied;
  const [worker, run] = [parseWorkerPath(path), parseJobPath(path)];
  const pool = config.pools.find(({ name }) => name === worker?.pool || `pools/${name}` === path);
  if (pool) return { ...workerRecipe(config, pool, worker?.slot ?? 0, thisInstallation()), path };
  const job = run && applied.job(run.name);
  if (job) return jobRecipe(config, job, job.command ?? "", path, run.slot ?? 0);
  const [, set, replica] = /^(.+)\.(\d+)$/.exec(path) ?? [];
  const sibling = set === undefined ? undefined : applied.recipe(`${set}.1`);
  if (sibling) return { ...sibling, path, replica: Number(replica) };
  return (
    applied.recipe(path) ?? { ...serviceRecipe(config, "supervisor", thisInstallation(), folder.path), path }
  );
}

/** After a shutdown all replicas are alike in the tree, so the one that most needs explaining is the last that failed. */
function storedSubjectOf(deps: StoredDeps, given: string): string {
  const { tree } = deps.driver;
  const node = tree.nodes.get(existingPath(tree, given));
  const replicas = deps.hasShutDown && node && isReplicaSet(node) ? node.children : [];
  const failures = replicas.flatMap(
    (path) => entriesOf(deps, path, null).find(({ kind }) => kind === "failed") ?? [],
  );
  return failures.sort((a, b) => b.revision - a.revision)[0]?.path ?? subjectOf(deps, given);
}

function explainStored(
  deps: StoredDeps,
  given: string,
  run: number,
  ownerAt: (path: string) => string,
): Explanation {
  const { tree } = deps.driver;
  const path = storedSubjectOf(deps, given);
  const view = viewTree(tree, 0).find(({ node }) => node.spec.path === path);
  if (!view)
    return {
      child: { path, state: ChildState.STOPPED },
      summary: `${SUPERVISOR_PATH} is not running. ${deps.ending}`,
    };
  // Nobody has watched it since, so what it is doing now is unknown.
  const isUnknown = isLive(view.node.phase);
  const child = {
    ...treeRowOf(tree, view),
    ...(isUnknown && { state: ChildState.UNSPECIFIED }),
    detail: "Heartwood is not running",
    owner: ownerAt(path),
  };
  const [last] = entriesOf(deps, path, null);
  const name = nameOf(path);
  const subject = last?.path === path ? "it" : last?.path;
  const summary = last
    ? `Heartwood is not running. The last event of ${name}, ${at(last.wallMs)}, says that ${subject} ${last.message}.`
    : `Heartwood is not running, and its journal has no event of ${name}.`;
  return {
    child,
    summary,
    causes: causesOf(deps, path, chainOf(view.cause)),
    ...explainRuns(deps, view, run),
  };
}

function pathsOf(config: Config): string[] {
  return [
    ...programsOf(config.root).flatMap((program) => programRecipes(config, program).map(({ path }) => path)),
    ...config.pools.map(({ name }) => `pools/${name}`),
    ...config.jobs.map(({ name }) => jobPath(name)),
  ];
}

/** Undefined if no config was ever applied in the folder. */
export function open(stateDir: string): StoredSupervisor | undefined {
  const folder = new StateFolder(stateDir);
  const store = new Store(":memory:", folder.database("supervisor"));
  const settings = new StoredValue<Settings | null>(store, "settings", null);
  if (!settings.value) return undefined;
  const applied = new AppliedConfig(settings, settings.value);
  const journal = new Journal(store);
  const shutdown = new StoredValue<History | null>(store, "history", null).value?.shutdown ?? null;
  const lastMs = journal.last?.wallMs ?? 0;
  const cameUp = journal.about(SUPERVISOR_PATH, null, STARTS_READ).find(({ cause }) => cause === "command");
  const stored = new Driver(store).tree;
  const tree =
    stored.nodes.size > 0
      ? stored
      : stoppedTree(
          applied.config,
          journal.pathsSince(cameUp?.revision ?? 0),
          shutdown?.what ?? "Heartwood ended",
          lastMs,
        );

  const kept = new KeptRecipes(store);
  const recipeOf = (path: string): Recipe => kept.get(path) ?? recipeAt(applied, folder, path);
  /** A run that never ended has its last lines only in its log. */
  const lastLinesOf = (run: number): string[] => {
    const spec = [...tree.nodes.values()].find(({ lastRun }) => lastRun === run)?.spec;
    if (spec?.kind !== "process") return [];
    const start = journal.about(spec.path, run, STARTS_READ).find(({ kind }) => kind === "started");
    const files = new Map([[spec.path, logTargetOf(folder, recipeOf(spec.path)).file]]);
    const last = new LastLines();
    for (const piece of readBacklog(files, { lines: MAX_LINES, sinceWallMs: start?.wallMs ?? null }))
      if (piece) last.add(piece.text);
    return last.lines;
  };
  const deps: StoredDeps = {
    driver: { tree },
    journal,
    secrets: new Secrets(applied, store),
    runner: { lastLinesOf },
    jobs: { runPaths: runPathsOf(applied.config.jobs) },
    ending: endingOf(folder, shutdown, lastMs),
    hasShutDown: shutdown !== null,
  };
  const { readLogs } = logHandlers({
    ...deps,
    folder,
    logs: new Logs(),
    pools: { workerPaths: workerPathsOf(applied.config.pools) },
    recipeOf: (path) => (tree.nodes.get(path)?.spec.kind === "group" ? undefined : recipeOf(path)),
  });
  const ownerAt = (path: string): string => (applied.child(path) ?? recipeOf(path).program).owner;
  return {
    ending: deps.ending,
    hasShutDown: deps.hasShutDown,
    paths: pathsOf(applied.config),
    checkPath: (path) => void existingPath(tree, path),
    handlers: {
      readLogs,
      watchEvents: eventsHandler(deps),
      explainChild: ({ path, run }) => explainStored(deps, path, run, ownerAt),
    },
  };
}
