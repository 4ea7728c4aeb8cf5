// What the chaos run supervises, and what OTP's rules say of it.

export const HEARTBEAT_TIMEOUT_MS = 8000;
export const RETENTION_MS = 120_000;
export const POOLS = ["prefork", "thread", "async"] as const;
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
}

export const FIRST_VERSIONS: ConfigVersions = { rolled: 0, guest: 0, owner: 0 };

export function pathsChangedBy(key: keyof ConfigVersions): readonly string[] {
  return { rolled: ROLLED, guest: ["guest"], owner: [] }[key];
}

export function programPaths({ guest }: ConfigVersions): string[] {
  const grouped = Object.keys(GROUPS).flatMap((group) =>
    Object.keys(MEMBERS).map((name) => `${group}/${name}`),
  );
  return [...grouped, ...ROLLED, "library", FRAGILE, ...(guest % 2 === 0 ? ["guest"] : [])];
}

export function sendsHeartbeats(path: string): boolean {
  return path === "library" || path.endsWith("/second");
}

/** Whether the failure of one child restarts another. */
export function takesDown(failed: string, other: string): boolean {
  const [[group, name = ""], [otherGroup, otherName = ""]] = [failed.split("/"), other.split("/")];
  if (group !== otherGroup || failed === other) return false;
  const order = Object.keys(MEMBERS);
  return group === "all" || (group === "rest" && order.indexOf(otherName) > order.indexOf(name));
}

export function configOf(versions: ConfigVersions): object {
  const program = (mode: string, rest: object = {}): object => ({
    command: ["./child.sh", mode],
    // A slow start on a busy machine is no fault.
    ready: { log: "^ready$", timeout: "10m" },
    heartbeat: mode !== "plain",
    ...rest,
  });
  const group = (strategy: string): object => ({
    strategy,
    max_restarts: 1000,
    owner: `team-${versions.owner}`,
    children: Object.fromEntries(Object.entries(MEMBERS).map(([name, mode]) => [name, program(mode)])),
  });
  // Pools of a fixed size, so that the end of a worker always needs a fault to explain it.
  const pool = (type: string): object => ({
    pool_type: type,
    module: "./tasks.js",
    min_workers: 2,
    max_workers: 2,
    max_attempts: 20,
    task_timeout: "20s",
    retention: RETENTION_MS / 1000,
  });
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
      ...(versions.guest % 2 === 0 && { guest: program("plain", { env: { VERSION: versions.guest } }) }),
    },
    jobs: { tick: { command: ["./child.sh", "job"], schedule: "*/2 * * * * *", env: { CHAOS_SIDE: "job" } } },
    worker_pools: Object.fromEntries(POOLS.map((type) => [type, pool(type)])),
  };
}
