// What the supervisor itself knows, for the rules to judge.

import { statfsSync } from "node:fs";
import { Level } from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import type { HookName, Readiness } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { attempt } from "../../../lib/errors.ts";
import { describeBreach } from "../limits/core/breach.ts";
import type { Limiter } from "../limits/limiter.ts";
import type { Logs } from "../logs/logs.ts";
import type { Runner } from "../runs/runner.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Store } from "../state/store.ts";
import type { Tree } from "../tree/model.ts";
import { viewTree } from "../tree/view.ts";
import { isSteady } from "./core/steady.ts";
import type { RunFacts, TreeFacts } from "./core/tree.ts";
import type { Troubles } from "./troubles.ts";

/** With less, the next write may fail. */
const LEAST_FREE_BYTES = 64 * 1024;

interface HeartbeatFacts {
  levelOf(path: string): Level;
  isLate(path: string): boolean;
  isUntimed(path: string): boolean;
  readonly watchedPaths: readonly string[];
  readonly overduePaths: readonly string[];
  readonly hasHeardAll: boolean;
}

interface FactsDeps {
  readonly driver: TreeReader;
  readonly runner: Runner;
  readonly heartbeats: HeartbeatFacts;
  readonly limiter: Limiter;
  readonly troubles: Troubles;
  readonly store: Store;
  readonly logs: Logs;
  readonly stateDir: string;
}

/** What a starting child waits for. Heartwood's own services have a `ready` that is in no config, so it is not named. */
export function describeReadiness(path: string, ready: Readiness): string | undefined {
  if (path.startsWith("system/")) return undefined;
  switch (ready.kind) {
    case "exit":
      return "it is a set-up step, and has yet to exit";
    case "heartbeat":
      return "it has yet to send a heartbeat";
    case "notify":
      return "it has yet to send READY=1";
    case "log":
      return "no line of its output has matched `ready.log` yet";
    case "after":
      return `it is ready after ${formatDuration(ready.afterMs)}`;
    default:
      return undefined;
  }
}

export function describeHook(hook: HookName): string {
  return `its ${hook} hook is running`;
}

/** A file system that cannot say how full it is, or reports no size, shows a full disk only by a failed write. */
function isDiskFull(folder: string): boolean {
  const stats = attempt(() => statfsSync(folder));
  if (!stats) return false;
  const { bsize, blocks, bfree, bavail, files, ffree } = stats;
  const freeBlocks = process.geteuid?.() === 0 ? bfree : bavail;
  return (blocks > 0 && freeBlocks * bsize < LEAST_FREE_BYTES) || (files > 0 && ffree === 0);
}

export class LocalFacts {
  readonly #deps: FactsDeps;
  #judged: { readonly tree: Tree; readonly isSteady: boolean } | undefined;

  constructor(deps: FactsDeps) {
    this.#deps = deps;
  }

  get heartbeats(): HeartbeatFacts {
    return this.#deps.heartbeats;
  }

  ofRun(path: string): RunFacts {
    const { driver, runner, heartbeats, limiter } = this.#deps;
    const supervised = runner.at(path);
    const socketFault = runner.sockets.faultAt(path, supervised?.run.id);
    if (!supervised) {
      const hook = runner.hooks.at(path);
      return { socketFault, concern: hook && describeHook(hook) };
    }
    const { run, monitor } = supervised;
    const { ready, stop, hooks } = run.recipe.program;
    const isStarting = driver.tree.nodes.get(path)?.phase.kind === "starting";
    const heartbeat = heartbeats.isLate(path)
      ? "its heartbeat is late"
      : "it reports itself degraded or critical";
    const unwell = heartbeats.levelOf(path) === Level.WARNING ? heartbeat : undefined;
    const [breach] = limiter.breachesOf(run.id);
    return {
      concern:
        monitor.problem ??
        monitor.guardrails?.problem ??
        (isStarting ? describeReadiness(path, ready) : unwell),
      breach: breach && describeBreach(breach),
      socketFault,
      stopTimeoutMs: stop.timeoutMs + (run.record.stopExtensionMs ?? 0) + (hooks?.after_stop?.timeoutMs ?? 0),
    };
  }

  /** Whether a probe or a heartbeat has said anything of the child's health. */
  isChecked(path: string): boolean {
    const { runner, heartbeats } = this.#deps;
    return runner.at(path)?.monitor.probed || heartbeats.levelOf(path) === Level.INFO;
  }

  /** Whether the tree is steady, and has no sockets, at which connections could come to wait without a step. */
  get isSteady(): boolean {
    const { tree } = this.#deps.driver;
    if (this.#judged?.tree !== tree) this.#judged = { tree, isSteady: isSteady(tree) };
    return this.#judged.isSteady && !this.#deps.runner.sockets.isInUse;
  }

  /** Whether the last write of the state or of a log has failed. */
  get hasFailedWrite(): boolean {
    return this.#deps.store.problem !== undefined || this.#deps.logs.warnings.length > 0;
  }

  ofTree(): TreeFacts {
    const { driver, runner, troubles } = this.#deps;
    const { tree } = driver;
    const nowMs = driver.clock.nowMs();
    const runAt = (path: string): RunFacts => this.ofRun(path);
    const { histories } = troubles;
    return {
      tree,
      views: viewTree(tree, nowMs),
      histories,
      runAt,
      survivors: runner.survivors.list,
      nowMs,
      wallMs: Date.now(),
    };
  }

  /** Why the supervisor's state or a child's output cannot be stored. */
  storageProblems(): string[] {
    const { logs, stateDir, store } = this.#deps;
    const failures = [...(store.problem ? [store.problem] : []), ...logs.warnings];
    return isDiskFull(stateDir) ? [`the disk that holds ${stateDir} is full`, ...failures] : failures;
  }
}
