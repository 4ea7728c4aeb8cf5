// What the chaos run supervises, and what OTP's rules say of it.

export const HEARTBEAT_TIMEOUT_MS = 8000;
export const RETENTION_MS = 120_000;
/** Upgrades and full disks begin only after this long, so a run of a minute has none. */
export const RARE_FAULTS_AFTER_MS = 60_000;
export const SERVICES = ["supervisor", "heartbeat-collector", "restart-manager", "pool-manager", "gateway"];
export const SERVICE_PATHS = SERVICES.map((name) => `system/${name}`);
export const SUPERVISOR = "system/supervisor";
export const LAUNCHER = "system/launcher";
export const OWN_PATHS = [...SERVICE_PATHS, LAUNCHER];

/** The children that are left alone except to be broken: one that is always restarted, and one that never is. */
export const BRITTLE = "brittle";
export const ONCE = "once";
/** It is parked at each failure. */
export const FRAGILE = "fragile";
export const JOB = "jobs/tick";
/** A supervisor with a small budget, the child that uses it up, and a child to which nothing is ever done. */
export const NEST = "nest";
export const CULPRIT = "nest/culprit";
export const BYSTANDER = "nest/bystander";
export const NEST_RESTARTS = 2;
/** A server on a held socket, whose new run starts first. */
export const WEB = "web";
export const WEB_SOCKET = "web.sock";
export const CONSOLE = "console";
export const HOOKED = "hooked";
/** The check hook passes only once this file exists. */
export const APPROVAL_FILE = "approved";
export const SPENDER = "spender";
export const SPEND_LIMIT = 5;
/** The ledger's name for the state folder's disk. */
export const DISK = "system/disk";

/** The pools that get a steady flow of tasks: one of each type, and one whose queue is in Redis. */
export const POOLS = ["prefork", "thread", "async"] as const;
export const IN_REDIS = "redis";
/** The pools that have a rate, and run the tasks of each group in order. */
export const ORDERED = "ordered";
export const ORDERED_IN_REDIS = "ordered-redis";
export const RATE = { max: 12, perMs: 3000 };
/** The one pool whose workers come and go with no fault. */
export const ELASTIC = "elastic";
export const ELASTIC_WORKERS = 3;

const GROUPS = { one: "one_for_one", rest: "rest_for_one", all: "one_for_all" } as const;
/** Each group's children, in start order, with the way in which each beats. */
const MEMBERS = { first: "plain", second: "pinging", third: "plain" } as const;
const ROLLED = ["rolled.1", "rolled.2", "rolled.3"];

/** What reloads change. Each number only grows. */
export interface ConfigVersions {
  /** In the environment of the replicas, which then roll. */
  readonly rolled: number;
  /** The child `guest` is in the config when this is even. */
  readonly guest: number;
  /** The owner of a group, which restarts nothing. */
  readonly owner: number;
  /** In the environment of the server, which is then replaced. */
  readonly web: number;
}

export const FIRST_VERSIONS: ConfigVersions = { rolled: 0, guest: 0, owner: 0, web: 0 };

export function pathsChangedBy(key: keyof ConfigVersions): readonly string[] {
  return { rolled: ROLLED, guest: ["guest"], owner: [], web: [WEB] }[key];
}

export function programPaths({ guest }: ConfigVersions): string[] {
  const grouped = Object.keys(GROUPS).flatMap((group) =>
    Object.keys(MEMBERS).map((name) => `${group}/${name}`),
  );
  return [
    ...grouped,
    ...ROLLED,
    "library",
    FRAGILE,
    CULPRIT,
    WEB,
    CONSOLE,
    HOOKED,
    ...(guest % 2 === 0 ? ["guest"] : []),
  ];
}

export function sendsHeartbeats(path: string): boolean {
  return path === "library" || path.endsWith("/second");
}

/** Whether the failure of one child restarts another. */
export function takesDown(failed: string, other: string): boolean {
  if (failed === CULPRIT) return other === BYSTANDER;
  const [[group, name = ""], [otherGroup, otherName = ""]] = [failed.split("/"), other.split("/")];
  if (group !== otherGroup || failed === other) return false;
  const order = Object.keys(MEMBERS);
  return group === "all" || (group === "rest" && order.indexOf(otherName) > order.indexOf(name));
}

/** Without `redisUrl`, it leaves out the pools whose queue is in Redis. */
export function configOf(versions: ConfigVersions, redisUrl?: string): object {
  const program = (mode: string, rest: object = {}): object => ({
    command: ["./child.sh", mode],
    // A slow start on a busy machine is no fault.
    ready: { log: "^ready$", timeout: "10m" },
    heartbeat: mode === "pinging" || mode === "library",
    ...rest,
  });
  const group = (strategy: string): object => ({
    strategy,
    max_restarts: 1000,
    owner: `team-${versions.owner}`,
    children: Object.fromEntries(Object.entries(MEMBERS).map(([name, mode]) => [name, program(mode)])),
  });
  // Pools of a fixed size, so that the end of a worker always needs a fault to explain it.
  const pool = (type: string, rest: object = {}): object => ({
    pool_type: type,
    module: "./tasks.js",
    min_workers: 2,
    max_workers: 2,
    max_attempts: 20,
    task_timeout: "20s",
    retention: RETENTION_MS / 1000,
    ...rest,
  });
  const single = { min_workers: 1, max_workers: 1 };
  // Their tasks are held open for as long as it takes, and the run reads each outcome whenever it gets to it.
  const patient = { task_timeout: "1d", retention: "10m", max_attempts: 1000, max_per_group: 1 };
  const ordered = {
    ...single,
    ...patient,
    rate: { max: RATE.max, per: RATE.perMs / 1000 },
    retry: { delay: "200ms", max_delay: "1s" },
  };
  const hook = { command: ["./child.sh", "hook"], timeout: "10m" };
  return {
    login_env: "none",
    env: { NODE: process.execPath, CHAOS_SIDE: "child" },
    logs: { max_size: "16KB", max_files: 2 },
    heartbeat: { interval: "1s", timeout: HEARTBEAT_TIMEOUT_MS / 1000 },
    restart: { max_restarts: 1000, max_restart_window: "5s", max_backoff: "1s", recovery_timeout: "3s" },
    shutdown: { sigkill_timeout: "1s" },
    children: {
      ...Object.fromEntries(Object.entries(GROUPS).map(([name, strategy]) => [name, group(strategy)])),
      rolled: program("plain", { replicas: ROLLED.length, env: { VERSION: versions.rolled } }),
      library: program("library", { ready: { heartbeat: true, timeout: "10m" } }),
      [FRAGILE]: program("plain", { restart: { max_restarts: 0 } }),
      [BRITTLE]: program("plain"),
      [ONCE]: program("plain", { restart: "temporary" }),
      [WEB]: program("server", {
        listen: WEB_SOCKET,
        replace: "start_first",
        ready: { timeout: "10m" },
        // So that a run which is slow to finish its requests is never killed.
        stop: { timeout: "10m" },
        env: { VERSION: versions.web },
      }),
      [CONSOLE]: program("terminal", { tty: true }),
      [HOOKED]: program("plain", {
        hooks: { check: `test -e ${APPROVAL_FILE}`, before_start: hook, after_stop: hook },
      }),
      [SPENDER]: program("spender", { spend: { usd: { max: SPEND_LIMIT, per: "1d" } } }),
      [NEST]: {
        max_restarts: NEST_RESTARTS,
        time_window: "1d",
        children: { bystander: program("plain"), culprit: program("plain") },
      },
      ...(versions.guest % 2 === 0 && { guest: program("plain", { env: { VERSION: versions.guest } }) }),
    },
    jobs: { tick: { command: ["./child.sh", "job"], schedule: "*/2 * * * * *", env: { CHAOS_SIDE: "job" } } },
    worker_pools: {
      ...Object.fromEntries(POOLS.map((type) => [type, pool(type)])),
      [ORDERED]: pool("async", ordered),
      [ELASTIC]: pool("prefork", {
        ...patient,
        min_workers: 0,
        max_workers: ELASTIC_WORKERS,
        retry: ordered.retry,
        autoscale: { check_interval: "1s", scale_down_threshold: 0.6 },
      }),
      ...(redisUrl && {
        [IN_REDIS]: pool("async", { ...single, queue: redisUrl }),
        [ORDERED_IN_REDIS]: pool("async", { ...ordered, queue: redisUrl }),
      }),
    },
  };
}
