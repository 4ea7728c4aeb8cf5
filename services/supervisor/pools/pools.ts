import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  ManageWorkersRequest,
  ManageWorkersResponseSchema,
} from "../../../gen/heartwood/supervisor/v1/workers_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { childController } from "../../../lib/async/wait.ts";
import { builtInResourceControls } from "../../../lib/config/limits.ts";
import type { PoolConfig } from "../../../lib/config/types.ts";
import { thisInstallation } from "../../../lib/instance/installation.ts";
import { duplex } from "../../../lib/rpc/handlers.ts";
import { parseWorkerPath, workerPath } from "../../../lib/tree-path.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { plainGroup } from "../config/plan.ts";
import { digest, poolDefinitionOf, type Recipe, workerRecipe } from "../config/recipes.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Runner } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";
import { type Store, StoredValue } from "../state/store.ts";
import { type Plan, restsOver } from "../tree/model.ts";
import type { Step } from "../tree/step.ts";
import type { View } from "../tree/view.ts";
import { workerPathsOf } from "./paths.ts";
import { QueueAddresses } from "./queues.ts";
import { poolSettingsOf } from "./settings.ts";
import { type Worker, Workers } from "./workers.ts";

interface PoolState {
  readonly definition: string;
  /** A run id. Workers with a lower one are to be replaced. */
  readonly outdatedBelow: number;
  readonly stopped: boolean;
}

type Report = Exclude<MessageInitShape<typeof ManageWorkersResponseSchema>, { $typeName: string }>;

export interface PoolDeps {
  readonly driver: Driver;
  readonly store: Store;
  readonly applied: AppliedConfig;
  readonly secrets: Secrets;
  readonly runner: Runner;
}

/** The supervisor's side of the pools: it runs the workers that the pool-manager wants, and bounds its drains. */
export class Pools {
  readonly #deps: PoolDeps;
  readonly #workers: Workers;
  readonly #states: StoredValue<readonly (readonly [string, PoolState])[]>;
  /** The config's pools, and those that a reload removed while their workers drain. */
  readonly #configs = new Map<string, PoolConfig>();
  readonly #queues: QueueAddresses;
  /** Pools that were just stopped, and whose outside workers may still be running tasks. */
  readonly #draining = new Set<string>();
  readonly #changed = new Notifier();
  /** The names of the pools that were resting after the last step. */
  #resting = "";
  #version = 0;
  #shuttingDown = false;
  #drained = false;
  #stream: AbortController | undefined;

  constructor(deps: PoolDeps) {
    this.#deps = deps;
    this.#workers = new Workers(deps.driver.tree);
    this.#states = new StoredValue(deps.store, "pools", []);
    this.#queues = new QueueAddresses(deps.store);
    deps.secrets.onChange(() => this.#announce());
  }

  get plan(): Plan {
    const pools = [...this.#configs.keys()].map((name) =>
      plainGroup(`pools/${name}`, "side_by_side", this.#workers.plansOf(name)),
    );
    return plainGroup("pools", "side_by_side", pools);
  }

  follow(step: Step): void {
    if (this.#workers.follow(step)) this.#announce();
    const resting = [...this.#configs.keys()].filter((name) => this.#isResting(name)).join();
    if (resting === this.#resting) return;
    this.#resting = resting;
    this.#announce();
    void this.settle();
  }

  configOf(name: string): PoolConfig | undefined {
    return this.#configs.get(name);
  }

  /** Whether it is to start no task, for whatever reason. */
  isStopped(name: string): boolean {
    return this.isStoppedByHand(name) || this.#isResting(name);
  }

  isStoppedByHand(name: string): boolean {
    return this.#stateOf(name)?.stopped ?? true;
  }

  /** The state that a node is shown in. A pool's group stays up in the tree while the pool is stopped or rests. */
  shownStateOf({ node, state }: View): View["state"] {
    const name = /^pools\/([^/]+)$/.exec(node.spec.path)?.[1];
    if (name === undefined || !this.#configs.has(name) || !this.isStopped(name)) return state;
    if (node.children.length > 0) return "stopping";
    return this.isStoppedByHand(name) ? "stopped" : "resting";
  }

  #isResting(name: string): boolean {
    return restsOver(this.#deps.driver.tree, `pools/${name}`).length > 0;
  }

  /** Every path at which a worker may have run, and so have a log. */
  get workerPaths(): string[] {
    return workerPathsOf([...this.#configs.values()]);
  }

  /** The pool's live workers, less those that are on their way out. */
  stayingWorkerPaths(name: string): string[] {
    const staying = this.#workers.alive(name).filter((worker) => !this.#mustGo(worker));
    return staying.map(({ slot }) => workerPath(name, slot));
  }

  recipe(path: string): Recipe | undefined {
    const name = parseWorkerPath(path);
    const pool = name && this.#configs.get(name.pool);
    return pool && workerRecipe(this.#deps.applied.config, pool, name.slot, thisInstallation());
  }

  /** Takes in the applied config's pools. Call `settle` once the tree has the new plan. */
  refresh(): void {
    const { applied, driver, runner } = this.#deps;
    const isFirst = this.#configs.size === 0;
    this.#workers.endLost((run) => runner.isLost(run));
    for (const pool of applied.config.pools) this.#configs.set(pool.name, pool);
    this.#queues.refresh(applied.config);
    this.#states.set(
      applied.config.pools.map((pool) => {
        const envRevision = applied.settings.envRevisions?.[`pools/${pool.name}`];
        const definition = poolDefinitionOf(applied.config.folder, pool, envRevision);
        // Version 0.1 gave a pool the built-in profile of its name, and an upgrade must not replace its workers.
        const former = poolDefinitionOf(applied.config.folder, {
          ...builtInResourceControls(pool.name),
          ...pool,
        });
        const before = this.#stateOf(pool.name);
        const isSame = before?.definition === definition || (isFirst && before?.definition === former);
        const outdatedBelow = before && isSame ? before.outdatedBelow : driver.tree.nextRun;
        return [pool.name, { definition, outdatedBelow, stopped: before?.stopped ?? false }];
      }),
    );
    this.#announce();
  }

  /** Marks the pool's workers for replacement, or stops or starts it. Call `settle` next. */
  change(name: string, how: "restart" | "stop" | "start"): void {
    const { driver, store } = this.#deps;
    const wasStopped = this.isStopped(name);
    const outdated = how === "restart" && { outdatedBelow: driver.tree.nextRun };
    this.#states.set(
      this.#states.value.map(([own, state]) => [
        own,
        own === name ? { ...state, ...outdated, stopped: how === "stop" } : state,
      ]),
    );
    store.flush({ synced: true });
    if (how !== "stop") this.#draining.delete(name);
    else if (!wasStopped && this.#configs.get(name)?.source.kind === "external") this.#draining.add(name);
    this.#announce();
  }

  /** Resolves when no stopped, removed or outdated worker is alive. Those that outstay the drain are stopped. */
  async settle(): Promise<void> {
    const { driver, applied } = this.#deps;
    const due = this.#workers.alive().filter((worker) => this.#mustGo(worker));
    const left = (): Worker[] => due.filter((worker) => !worker.end && this.#mustGo(worker));
    const patience = driver.clock.abortAfter(applied.config.shutdown.drainTimeoutMs);
    const isDone = (): boolean => left().length === 0 && this.#draining.size === 0;
    if (!(await this.#changed.until(isDone, patience.signal))) {
      this.#draining.clear();
      for (const worker of left()) worker.evicted = true;
      this.#updatePlan("its pool's drain took too long");
      await this.#changed.until(() => due.every((worker) => worker.end || !worker.evicted));
    }
    patience.abort();
    const gone = [...this.#configs.keys()].filter(
      (name) => !this.#stateOf(name) && this.#workers.alive(name).length === 0,
    );
    for (const name of gone) this.#configs.delete(name);
    if (gone.length > 0) this.#updatePlan("its pool was removed");
  }

  /** Has the pool-manager refuse new tasks, and resolves when the running ones are done or time is up. */
  async drain(signal: AbortSignal): Promise<void> {
    const { driver, applied } = this.#deps;
    this.#shuttingDown = true;
    this.#announce();
    const outside =
      [...this.#configs.values()].some((pool) => pool.source.kind === "external") &&
      this.#stream !== undefined;
    const patience = driver.clock.abortAfter(applied.config.shutdown.drainTimeoutMs, childController(signal));
    await this.#changed.until(
      () => this.#drained || (!outside && this.#workers.alive().length === 0),
      patience.signal,
    );
    patience.abort();
  }

  /** Lets stopped pools run at the next `up`. */
  forgetStops(): void {
    this.#states.set([]);
  }

  /** Serves ManageWorkers. A new stream ends the previous one, since the pool-manager that opened that must be dead. */
  manage(requests: AsyncIterable<ManageWorkersRequest>, signal: AbortSignal): AsyncIterable<Report> {
    this.#stream?.abort();
    this.#stream = childController(signal);
    let sent = -1;
    let sentHidden: object | undefined;
    const take = (): Report | undefined => {
      if (sent === this.#version) return undefined;
      sent = this.#version;
      const names = this.#deps.secrets.values;
      const isNew = names !== sentHidden;
      sentHidden = names;
      return this.#report(isNew ? { names } : undefined);
    };
    return duplex(
      requests,
      this.#stream.signal,
      (request) => this.#onRequest(request),
      (both) => this.#changed.stream(take, both),
    );
  }

  #onRequest({ workers, killRuns, drained, drainedPools }: ManageWorkersRequest): void {
    const before = digest(this.#workers.all);
    this.#workers.want(workers.filter(({ pool, slot }) => slot > 0 && this.#configs.has(pool)));
    const because = "by the pool-manager: a task of its timed out or was cancelled, or it was not connected";
    for (const { run } of this.#workers.alive())
      if (killRuns.includes(run)) this.#deps.runner.runs.get(run)?.run.kill(because);
    for (const name of drainedPools) this.#draining.delete(name);
    this.#drained = this.#shuttingDown && drained;
    if (digest(this.#workers.all) !== before) this.#updatePlan("the pool-manager asked for that");
    this.#changed.notify();
  }

  #updatePlan(what: string): void {
    this.#deps.driver.dispatch({ type: "configure", plan: this.plan, what });
    this.#announce();
  }

  #announce(): void {
    this.#version += 1;
    this.#changed.notify();
  }

  #stateOf(name: string): PoolState | undefined {
    return this.#states.value.find(([own]) => own === name)?.[1];
  }

  #isOutdated({ pool, run }: Worker): boolean {
    return run > 0 && run < (this.#stateOf(pool)?.outdatedBelow ?? 0);
  }

  #mustGo(worker: Worker): boolean {
    return this.isStopped(worker.pool) || this.#isOutdated(worker);
  }

  #report(hidden: { names: Record<string, string> } | undefined): Report {
    return {
      hidden,
      removedQueues: [...this.#queues.all].flatMap(([pool, queue]) =>
        this.#configs.has(pool) ? [] : { pool, ...queue },
      ),
      pools: [...this.#configs.values()].map((pool) => ({
        ...poolSettingsOf(pool, this.isStopped(pool.name), this.#queues.all.get(pool.name)),
        restReason: this.isStoppedByHand(pool.name)
          ? ""
          : (restsOver(this.#deps.driver.tree, `pools/${pool.name}`)[0]?.reason ?? ""),
      })),
      workers: this.#workers.all.map((worker) => ({
        pool: worker.pool,
        slot: worker.slot,
        incarnation: worker.incarnation,
        run: worker.run,
        ended: worker.end !== null,
        endReason: worker.end?.reason,
        stoppedOnPurpose: worker.end?.onPurpose,
        outdated: this.#isOutdated(worker),
      })),
      shuttingDown: this.#shuttingDown,
    };
  }
}
