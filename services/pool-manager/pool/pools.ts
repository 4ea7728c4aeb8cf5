import { Notifier } from "../../../lib/async/notifier.ts";
import { poolOfTask } from "../../../lib/tasks/id.ts";
import type { Settings } from "../core/settings.ts";
import type { ProcessStatus } from "../core/workers.ts";
import type { QueueSetting, Queues } from "../store/queues.ts";
import { ignoreRefusal, requeued } from "../store/store.ts";
import { Pool } from "./pool.ts";
import type { PoolContext, PoolEvents } from "./ports.ts";

/** The supervisor's whole view. */
export interface SupervisorView {
  readonly pools: ReadonlyMap<
    string,
    {
      readonly settings: Settings;
      readonly stopped: boolean;
      readonly restReason?: string;
      readonly queue: QueueSetting;
    }
  >;
  readonly removedQueues: ReadonlyMap<string, QueueSetting>;
  /** Hides environment values and tokens in what a task wrote. */
  readonly mask: (text: string) => string;
  readonly workers: readonly (ProcessStatus & { readonly pool: string })[];
  readonly shuttingDown: boolean;
}

/** What the supervisor is asked for. */
export interface DesiredWorkers {
  readonly workers: { pool: string; slot: number; incarnation: string }[];
  readonly killRuns: number[];
  readonly drained: boolean;
  readonly drainedPools: string[];
}

/** Keeps a Pool for each one in the supervisor's config, and for a removed one until it has drained. */
export class Pools {
  /** Notifies when the view or the desired workers may have changed. */
  readonly changes = new Notifier();
  readonly #queues: Queues;
  readonly #context: PoolContext;
  readonly #pools = new Map<string, Pool>();
  #view: SupervisorView | undefined;

  constructor(
    store: Queues,
    records: PoolContext["records"],
    events: Omit<PoolEvents, "changed">,
    isCutOff = (): boolean => false,
  ) {
    this.#context = { store, records, isCutOff, events: { ...events, changed: () => this.changes.notify() } };
    this.#queues = store;
    store.listen({
      queued: (pool) => this.get(pool)?.wake(),
      missed: (pool) => this.get(pool)?.wake(),
      voided: (lease) => this.get(poolOfTask(lease))?.revoke(lease),
      stopping: (pool) => this.get(pool)?.stopping() ?? [],
      orphaned: (name, leases) => {
        const pool = this.get(name);
        if (pool) pool.settleOrphans(leases);
        else store.settle(leases.map(requeued)).catch(ignoreRefusal);
      },
    });
  }

  /** Undefined until the supervisor has been heard from. */
  get view(): SupervisorView | undefined {
    return this.#view;
  }

  readonly mask = (text: string): string => this.#view?.mask(text) ?? text;

  /** A pool that is in the config, or is still draining. */
  get(name: string): Pool | undefined {
    return this.#pools.get(name);
  }

  update(view: SupervisorView): void {
    const workersOf = (name: string) => view.workers.filter(({ pool }) => pool === name);
    for (const [name, { settings, queue }] of view.pools) {
      this.#queues.route(name, queue);
      if (!this.#pools.has(name))
        this.#pools.set(name, new Pool(name, settings, this.#context, workersOf(name)));
    }
    this.#view = view;
    this.#queues.routeRemoved((name) => !view.pools.has(name), view.removedQueues);
    for (const [name, pool] of this.#pools) {
      if (this.closeIfDrained(name)) continue;
      const wanted = view.pools.get(name);
      pool.update(
        wanted?.settings ?? pool.settings,
        !wanted || wanted.stopped || view.shuttingDown,
        workersOf(name),
      );
    }
    this.changes.notify();
  }

  /** Lets go of a removed pool once nothing of it runs. True if it is gone. */
  closeIfDrained(name: string): boolean {
    const pool = this.#pools.get(name);
    if (this.#view?.pools.has(name) || (pool && !(pool.isDrained && pool.workers.size === 0))) return false;
    pool?.close();
    this.#pools.delete(name);
    return true;
  }

  desired(): DesiredWorkers {
    const pools = [...this.#pools.values()];
    return {
      workers: pools.flatMap(({ name, workers }) =>
        workers.wanted().map((worker) => ({ pool: name, ...worker })),
      ),
      killRuns: pools.flatMap(({ workers }) => workers.runsToKill()),
      drained: this.#view?.shuttingDown === true && pools.every((pool) => pool.isDrained),
      drainedPools: pools
        .filter((pool) => this.#view?.pools.get(pool.name)?.stopped && pool.isDrained)
        .map(({ name }) => name),
    };
  }

  close(): void {
    for (const pool of this.#pools.values()) pool.close();
  }
}
