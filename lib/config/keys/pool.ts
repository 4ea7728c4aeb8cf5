import { type Input, key, section } from "../key.ts";
import {
  command,
  decimal,
  duration,
  either,
  flag,
  integer,
  isMap,
  oneOf,
  pathTemplate,
  template,
  YEARS_MS,
} from "../values.ts";
import { executionKeys, logs, owner } from "./common.ts";
import { resourceKeys } from "./limits.ts";
import { spend } from "./spend.ts";

export const autoscaleKeys = {
  scale_up_threshold: key(decimal(0, 1), "The mean utilisation above which a worker is added", {
    field: "scaleUpThreshold",
    default: 0.8,
  }),
  scale_down_threshold: key(decimal(0, 1), "The mean utilisation below which a worker is drained", {
    field: "scaleDownThreshold",
    default: 0.3,
  }),
  check_interval: key(duration(10), "The time that the mean is taken over", {
    field: "scaleIntervalMs",
    default: "5s",
  }),
};

export const retryKeys = {
  delay: key(
    duration(1, YEARS_MS),
    "The wait after a task's first failed attempt. It doubles with each further one",
    {
      default: "1s",
    },
  ),
  max_delay: key(duration(1, YEARS_MS), "The longest wait", { default: "1h" }),
};

const rateKeys = {
  max: key(integer(1, 1_000_000), "The most attempts that start in any span of `per`", { required: true }),
  per: key(duration(1, YEARS_MS), "The span", { required: true }),
};

export const breakerKeys = {
  failures: key(
    integer(1, 10_000),
    "It opens once this many different tasks fail with no success between them",
    {
      default: 10,
    },
  ),
};

export const poolKeys = {
  pool_type: key(
    oneOf("prefork", "thread", "async"),
    "The [kind of worker](../how-to/pools.md#types): `prefork`, `thread` or `async`",
    { field: "type", default: "prefork", restarts: true },
  ),
  module: key(
    pathTemplate,
    "A JavaScript module whose exported functions are tasks, or a [Python file](../how-to/python.md#write-tasks) whose public functions are",
    {
      restarts: true,
    },
  ),
  python: key(pathTemplate, "The interpreter for a Python `module`: a path, or a name on the `PATH`", {
    field: "python",
    defaultText: "That of a `.venv` beside the config, else `python3` (`python` on Windows)",
    restarts: true,
  }),
  exec: key(command, "A command that runs once for each task, from stdin to stdout", { restarts: true }),
  command: key(command, "A worker of your own, which speaks `PoolService.Work`", { restarts: true }),
  min_workers: key(integer(0, 1000), "The fewest processes, or threads in a `thread` pool. It may be 0", {
    defaultText: "2; 1 for `async`",
  }),
  max_workers: key(integer(1, 1000), "The most processes or threads", {
    defaultText: "The core count, and at least 2; 1 for `async`",
  }),
  max_concurrency: key(integer(1, 100_000), "Tasks at once in each `async` process", {
    field: "maxConcurrency",
    default: 100,
  }),
  max_attempts: key(integer(1, 1000), "Attempts before a task is `dead`", {
    field: "maxAttempts",
    default: 3,
  }),
  retry: key(
    section(retryKeys),
    "The [wait between attempts](../how-to/pools.md#when-a-task-fails), which has jitter",
  ),
  rate: key(
    section(rateKeys),
    "A [cap on the attempts that start](../how-to/model-work.md#stay-under-a-rate-limit), across all workers and hosts",
    { defaultText: "No cap" },
  ),
  breaker: key(
    either(isMap, section(breakerKeys), flag),
    "Whether the pool [holds its tasks back while all of them fail](../how-to/model-work.md#ride-out-an-outage). A map means that it does",
    { default: true },
  ),
  max_per_group: key(
    integer(1, 1_000_000),
    "Tasks of one [group](../how-to/model-work.md#share-a-pool-between-tenants) that run at once. With 1, they run in order",
    { field: "maxPerGroup", defaultText: "No limit" },
  ),
  task_timeout: key(duration(1), "The limit on one attempt, from its start", {
    field: "taskTimeoutMs",
    default: "5m",
  }),
  max_tasks_per_child: key(
    integer(0, 2 ** 31),
    "A process or thread is replaced after this many tasks. 0 means never",
    { field: "maxTasksPerChild", default: 0 },
  ),
  max_queued: key(
    integer(1, 2 ** 31),
    "The most queued, delayed and dead tasks that it may hold. Past this, a submit is refused",
    {
      field: "maxQueued",
      default: 1_000_000,
    },
  ),
  queue: key(
    template,
    "A `redis://` or `rediss://` URL, for [a queue that several hosts share](../how-to/pools.md#several-hosts)",
    { field: "queue", defaultText: "The state folder" },
  ),
  allow_volatile_queue: key(
    flag,
    "Accept new tasks although that Redis does not persist them, or may evict them",
    { field: "allowVolatileQueue", default: false },
  ),
  retention: key(
    duration(1000, YEARS_MS),
    "How long a task that succeeded or was cancelled is kept, with its result and its key. A dead task is kept until it is retried or discarded",
    { field: "retentionMs", default: "24h" },
  ),
  autoscale: key(section(autoscaleKeys), "When workers are [added and removed](../how-to/pools.md#scaling)"),
  logs,
  ...executionKeys,
  ...resourceKeys,
  spend,
  owner,
};

export type PoolInput = Input<typeof poolKeys>;
