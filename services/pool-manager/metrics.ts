import type { Counter, Metrics, Observe } from "../../lib/service/metrics.ts";
import type { Health, Monitor } from "./monitor.ts";
import type { Pools } from "./pool/pools.ts";
import type { Recorded } from "./pool/ports.ts";
import { type Lease, STATES } from "./store/store.ts";

const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 300, 1800];

/** Every label is a pool's name or one of a fixed few. Task names and ids are never labels. */
export class PoolMetrics {
  readonly #metrics: Metrics;
  readonly #attempts: Counter<"pool" | "outcome">;
  readonly #ends: Counter<"pool" | "outcome">;
  readonly #observeWait: Observe<"pool">;
  readonly #observeRun: Observe<"pool">;

  constructor(metrics: Metrics) {
    this.#metrics = metrics;
    this.#attempts = metrics.counter(
      "heartwood_task_attempts_total",
      "Attempts by how they ended: succeeded, failed, postponed, timed_out, crashed, suspected or interrupted.",
      ["pool", "outcome"],
    );
    this.#ends = metrics.counter(
      "heartwood_tasks_ended_total",
      "Tasks by their outcome: succeeded, dead or cancelled.",
      ["pool", "outcome"],
    );
    this.#observeWait = metrics.histogram(
      "heartwood_task_wait_seconds",
      "The time from a task's submit to its first attempt.",
      ["pool"],
      SECONDS,
    );
    this.#observeRun = metrics.histogram(
      "heartwood_task_run_seconds",
      "How long attempts took.",
      ["pool"],
      SECONDS,
    );
  }

  leased(pool: string, leases: readonly Lease[]): void {
    for (const { attempt, ageMs } of leases) if (attempt === 1) this.#observeWait({ pool }, ageMs / 1000);
  }

  recorded(pool: string, { ending, disposition, ranMs }: Recorded): void {
    if (ending.kind === "returned" || ending.kind === "deferred") return;
    this.#attempts.inc({ pool, outcome: ending.kind });
    if (ending.kind === "succeeded") this.#ends.inc({ pool, outcome: ending.kind });
    if (disposition.kind !== "requeue") this.#observeRun({ pool }, ranMs / 1000);
    if (disposition.kind === "dead") this.#ends.inc({ pool, outcome: disposition.kind });
  }

  cancelled(pool: string): void {
    this.#ends.inc({ pool, outcome: "cancelled" });
  }

  /** Adds the gauges that are read from the pools at each scrape. */
  watch(pools: Pools, monitor: Monitor): void {
    const metrics = this.#metrics;
    const names = (): string[] => [...(pools.view?.pools.keys() ?? [])];
    // The gauges of one scrape are collected together, and share one check.
    let checking: Promise<(Health & { pool: string })[]> | undefined;
    const checkAll = async () => {
      const all = pools.view ? await monitor.names() : [];
      return Promise.all(all.map(async (pool) => ({ pool, ...(await monitor.check(pool)) })));
    };
    const healths = () => {
      checking ??= checkAll().finally(() => {
        checking = undefined;
      });
      return checking;
    };
    metrics.gauges(
      "heartwood_pool_store_up",
      "1 while the pool's queue can be read and written, and 0 while its Redis or its disk fails.",
      ["pool"],
      async () =>
        (await healths()).map(({ pool, isReadable }) => [
          { pool },
          Number(isReadable && pools.get(pool)?.status().storeProblem === undefined),
        ]),
    );
    metrics.gauges(
      "heartwood_pool_tasks",
      "The tasks that a pool has in each state. Those that are queued are its queue's depth.",
      ["pool", "state"],
      async () =>
        (await healths()).flatMap(({ pool, counts, isReadable }) =>
          counts && isReadable ? STATES.map((state) => [{ pool, state }, counts[state]] as const) : [],
        ),
    );
    const taskGauges: [string, string, (health: Health) => number][] = [
      [
        "stranded",
        "Waiting tasks that nothing is going to run: their pool was removed, or no outside worker connects.",
        ({ stranded }) => stranded,
      ],
      [
        "blocked",
        "Queued tasks that wait for another task of their group.",
        ({ counts }) => counts?.blocked ?? 0,
      ],
      [
        "overdue",
        "Unfinished tasks that were first told to try later over a day ago.",
        ({ overdue }) => overdue,
      ],
    ];
    for (const [kind, help, count] of taskGauges)
      metrics.gauges(`heartwood_pool_${kind}_tasks`, help, ["pool"], async () =>
        (await healths()).map((health) => [{ pool: health.pool }, count(health)]),
      );
    const gauges = [
      ["workers", "workers", "Connected workers: processes, or threads in a thread pool."],
      ["wanted_workers", "wantedWorkers", "The workers that the autoscaler wants."],
      ["capacity", "capacity", "How many tasks the connected workers can run at once."],
      [
        "breaker_open",
        "openBreaker",
        "1 while the pool's breaker is open, so that it tries one task at a time.",
      ],
      [
        "throttled",
        "throttled",
        "1 while the pool has slowed down after a rate limit in what its tasks call.",
      ],
      ["rate_reached", "rateReached", "1 while the pool's `rate` holds queued tasks back."],
    ] as const;
    for (const [suffix, field, help] of gauges)
      metrics.gauges(`heartwood_pool_${suffix}`, help, ["pool"], () =>
        names().map((pool) => {
          const value = pools.get(pool)?.status()[field];
          return [{ pool }, typeof value === "number" ? value : Number(Boolean(value))];
        }),
      );
  }
}
