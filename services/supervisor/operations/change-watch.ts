import type { PoolConfig } from "../../../lib/config/types.ts";
import { unavailable } from "../../../lib/rpc/refusals.ts";
import { parseWorkerPath } from "../../../lib/tree-path.ts";
import type { Pools } from "../pools/pools.ts";
import type { PoolsReading } from "../problems/readings.ts";
import type { Runner } from "../runs/runner.ts";
import type { Entry } from "../state/core/entry.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { type Cause, isLive, isReplaceable, isUp, type Node, type Note, subtreeOf } from "../tree/model.ts";
import { WATCH_MS } from "../tree/roll.ts";
import { isInScope, isOwn } from "../tree/scope.ts";
import { describeDeferral, isSettled, type View, viewTree } from "../tree/view.ts";
import {
  earlierFailures,
  mayYetStart,
  type Outcome,
  restartsSoon,
  type StartFailure,
  waitingOf,
  watchedUntilMs,
} from "./core/outcome.ts";

const MAX_LISTED = 1000;
const MAX_QUOTED = 20;
const POOL_POLL_MS = 50;
/** How long a pool may show a failure before it counts, since a pool shows its old failure for a moment after a fix. */
const POOL_PATIENCE_MS = 3000;

export interface WatchDeps {
  readonly driver: TreeReader;
  readonly journal: Journal;
  readonly runner: Runner;
  readonly pools: Pools;
  readonly readPools: () => Promise<PoolsReading>;
}

export interface Targets {
  readonly paths: readonly string[];
  /** The pools whose workers were to start. */
  readonly pools?: readonly PoolConfig[];
  /** Whether a child that was failing already counts too. */
  readonly includesEarlier?: boolean;
}

/**
 * Follows what one command sets going, and says what went wrong. Make it before the command is dispatched,
 * with the same `what`: that is how it knows the command's own runs.
 */
export class ChangeWatch {
  /** Set if a roll that the command began has halted. It holds the roll's path and the reason. */
  halt: StartFailure | undefined;
  readonly #deps: WatchDeps;
  readonly #what: string;
  readonly #sinceWallMs = Date.now();
  readonly #fromRun: number;
  /** The runs that the command is waiting for, by path. */
  readonly #runs = new Map<string, number>();
  /** Every child that has failed meanwhile, whoever started it. */
  readonly #failed = new Set<string>();
  readonly #failures = new Map<string, StartFailure>();
  readonly #workerFailures = new Map<string, StartFailure>();
  readonly #kills: Entry[] = [];
  /** The children whose run was adopted, until their next run starts. */
  readonly #adopted = new Set<string>();
  /** Whether the command is `up`, which answers for the whole instance. */
  #isUp = false;
  /** The children that the command has stopped. */
  readonly #stopped = new Set<string>();
  #adoptedAtMs = Number.NEGATIVE_INFINITY;

  /** Under the nodes in `joins`, it also waits for the runs that were already starting before the command. */
  constructor(deps: WatchDeps, what: string, joins: readonly Node[] = []) {
    const { driver } = deps;
    this.#deps = deps;
    this.#what = what;
    this.#fromRun = driver.tree.nextRun;
    for (const { spec, phase } of joins.flatMap((node) => subtreeOf(driver.tree, node)))
      if (phase.kind === "starting") this.#runs.set(spec.path, phase.run);
  }

  /** An adopted run may turn out to have ended while nobody watched. What counts then is the child's next run. */
  includeAdopted(): void {
    const { driver, runner } = this.#deps;
    this.#isUp = true;
    for (const { spec, phase } of driver.tree.nodes.values())
      if (spec.kind === "process" && isLive(phase)) this.#adopted.add(spec.path);
    if (runner.runs.size > 0) this.#adoptedAtMs = driver.clock.nowMs();
  }

  /**
   * Waits until every target is ready, has failed or is stuck. A child with no `ready` must also stay up for a
   * moment.
   */
  async outcome({ paths, pools = [], includesEarlier }: Targets, signal: AbortSignal): Promise<Outcome> {
    const { driver } = this.#deps;
    await driver.clock.sleep(this.#adoptedAtMs + WATCH_MS - driver.clock.nowMs(), signal);
    await this.#untilAtRest(paths, signal);
    await Promise.all(pools.map((pool) => this.#awaitWorker(pool, signal)));
    await driver.clock.sleep(watchedUntilMs(driver.tree, this.#runs) - driver.clock.nowMs(), signal);
    await this.#untilAtRest(paths, signal);
    const views = viewTree(driver.tree, driver.clock.nowMs());
    const waiting = this.#waiting(views).map(({ node, detail, waitsFor }) => ({
      path: node.spec.path,
      text: `is ${detail}`,
      waitsFor,
    }));
    const isNamed = ({ node }: View): boolean => paths.some((path) => isInScope(node.spec.path, path));
    const earlier = includesEarlier ? earlierFailures(views.filter(isNamed)) : [];
    const deferred = views
      .filter(({ node }) => isReplaceable(node) && node.dueRestart && this.#isOurs(node.dueRestart.cause))
      .map(({ node }) => ({ path: node.spec.path, text: describeDeferral(driver.tree, node.spec.path) }));
    const others = [...earlier, ...waiting, ...deferred].filter(({ path }) => !this.#failures.has(path));
    const scopes = [...paths, ...pools.map(({ name }) => `pools/${name}`)];
    const survivors = this.#deps.runner.survivors.list.filter(
      ({ path }) => this.#isUp || this.#stopped.has(path) || scopes.some((scope) => isInScope(path, scope)),
    );
    const failures = [...survivors, ...this.#failures.values(), ...others];
    return { failures: failures.slice(0, MAX_LISTED), kills: this.#kills };
  }

  #isOurs(cause: Cause): boolean {
    return cause.kind === "outside" && cause.what === this.#what && cause.wallMs >= this.#sinceWallMs;
  }

  #waiting(views: readonly View[]): View[] {
    return waitingOf(views, ({ cause, spec }) => this.#isOurs(cause) && !isOwn(spec.path));
  }

  async #untilAtRest(paths: readonly string[], signal: AbortSignal): Promise<void> {
    const { driver } = this.#deps;
    const isStarting = ([path, run]: [string, number]): boolean => {
      const node = driver.tree.nodes.get(path);
      if (node?.lastRun !== run || node.spec.kind === "group") return false;
      return (
        ["starting", "deciding"].includes(node.phase.kind) ||
        (node.phase.kind === "stopping" && node.phase.failure !== null)
      );
    };
    const isAtRest = (): boolean =>
      // First, since it alone costs nothing in a large tree.
      paths.every((path) => isSettled(driver.tree, path)) &&
      ![...this.#runs].some(isStarting) &&
      ![...this.#adopted].some((path) => restartsSoon(driver.tree.nodes.get(path), driver.clock.nowMs())) &&
      !mayYetStart(driver.tree, this.#waiting(viewTree(driver.tree, driver.clock.nowMs())), this.#failed);
    if (!(await driver.stepped.until(isAtRest, signal)) || signal.aborted) {
      const message = "the change was accepted, but the supervisor stopped before it was complete";
      throw unavailable("CLOSING", message);
    }
  }

  /** A pool has started once one of its workers has connected. */
  async #awaitWorker({ name, minWorkers, source }: PoolConfig, signal: AbortSignal): Promise<void> {
    const { driver, pools } = this.#deps;
    const path = `pools/${name}`;
    const isLoading = (): boolean =>
      driver.tree.nodes
        .get(path)
        ?.children.some((child) => isUp(driver.tree.nodes.get(child)?.phase ?? { kind: "idle" })) ?? false;
    let lastLoadingAtMs = driver.clock.nowMs();
    while (minWorkers > 0 && source.kind !== "external" && !pools.isStopped(name) && !signal.aborted) {
      const reading = await this.#deps.readPools();
      const pool = "value" in reading ? reading.value.find((each) => each.name === name) : undefined;
      const hasWorker = (pool?.workers ?? 0) > 0;
      if (hasWorker && pool?.failure === undefined) return;
      if (pool && !hasWorker && isLoading()) lastLoadingAtMs = driver.clock.nowMs();
      const failure = hasWorker ? undefined : this.#workerFailures.get(name);
      if (failure || driver.clock.nowMs() - lastLoadingAtMs > POOL_PATIENCE_MS) {
        const views = failure ? [] : viewTree(driver.tree, driver.clock.nowMs());
        const held = views.find(({ node, state }) => node.spec.path === path && state === "waiting");
        if (held) {
          this.#failures.set(path, { path, text: `is ${held.detail}`, waitsFor: held.waitsFor });
          return;
        }
        const why =
          "failure" in reading
            ? `the pool-manager ${reading.failure}`
            : (pool?.failure ?? "no worker has started");
        this.#failures.set(path, failure ?? { path, text: `is failing: ${why}` });
        return;
      }
      await driver.clock.sleep(POOL_POLL_MS, signal);
    }
  }

  onNote(note: Note): void {
    const { path, run } = note;
    const { journal } = this.#deps;
    // A later command's replacement takes the place of this one's, and then answers for both.
    if (note.kind === "started" && note.replaces && (this.#runs.get(path) ?? 0) > note.replaces)
      this.#runs.set(path, run);
    if (note.kind === "started" && (this.#adopted.delete(path) || this.#isOurs(note.cause)))
      if (!/^(pools|jobs)\//.test(path)) this.#runs.set(path, run);
    if (note.kind === "notice" && note.haltsRollOf && this.#isOurs(note.haltsRollOf))
      this.halt ??= { path, text: note.text };
    if (note.kind === "stopped" && this.#isOurs(note.cause)) this.#stopped.add(path);
    if (note.kind === "stopped" && note.exit?.killedAfterMs !== undefined && this.#isOurs(note.cause)) {
      const entry = journal.about(path, run, 10).find(({ kind }) => kind === "stopped");
      if (entry && this.#kills.length < MAX_LISTED) this.#kills.push(entry);
    }
    if (note.kind !== "failed") return;
    if (this.#adopted.has(path)) return;
    this.#failed.add(path);
    const pool = run >= this.#fromRun ? parseWorkerPath(path)?.pool : undefined;
    if (pool === undefined && this.#runs.get(path) !== run) return;
    const entry = journal.about(path, run, 10).find(({ kind }) => kind === "failed");
    const lastLines = this.#failures.size < MAX_QUOTED ? entry?.lastLines : undefined;
    const failure = {
      path,
      text: entry?.message ?? "failed",
      cause: entry?.cause,
      exit: entry?.exit,
      lastLines,
    };
    if (pool === undefined) this.#failures.set(path, failure);
    else this.#workerFailures.set(pool, failure);
  }
}
