// Draws the faults. They depend on the seed alone, though what each one meets depends on timing too.
import { parseWorkerPath } from "../lib/tree-path.ts";
import type { Random } from "../test/simulation/random.ts";
import type { ObservedProcess } from "./checks/evidence.ts";
import {
  type ConfigVersions,
  ELASTIC,
  FIRST_VERSIONS,
  HEARTBEAT_TIMEOUT_MS,
  IN_REDIS,
  LAUNCHER,
  POOLS,
  programPaths,
  SERVICE_PATHS,
  SUPERVISOR,
  sendsHeartbeats,
} from "./scenario.ts";

/** One process, any run of a job, or any worker of a pool. If several are alive, a fault's `choice` picks one. */
export type Target =
  | { readonly kind: "program" | "service"; readonly path: string }
  | { readonly kind: "job run" }
  | { readonly kind: "worker"; readonly pool: string };

export function isTarget(target: Target, { side, path }: ObservedProcess): boolean {
  if (target.kind === "job run") return side === "job";
  if (target.kind === "worker") return parseWorkerPath(path)?.pool === target.pool;
  return side === (target.kind === "service" ? "heartwood" : "child") && path === target.path;
}

export type Fault =
  | {
      readonly kind: "signal";
      readonly target: Target;
      readonly choice: number;
      readonly signal: NodeJS.Signals;
    }
  | { readonly kind: "pause"; readonly target: Target; readonly choice: number; readonly forMs: number }
  | { readonly kind: "reload"; readonly change: keyof ConfigVersions | "mistake" }
  /** Kills all of Heartwood's own processes at once, and runs `up` again. */
  | { readonly kind: "blackout" };

/** The next fault, and the wait before it. Many come in bursts, to meet the recovery from the one before. */
export function drawFault(random: Random): { afterMs: number; fault: Fault } {
  const programs = programPaths(FIRST_VERSIONS).map((path) => ({ kind: "program", path }) as const);
  const workers = [...POOLS, IN_REDIS].map((pool) => ({ kind: "worker", pool }) as const);
  // Only a timeout finds a worker that is frozen for good, and this pool has a long one.
  const allWorkers = [...workers, { kind: "worker", pool: ELASTIC } as const];
  const services = SERVICE_PATHS.map((path) => ({ kind: "service", path }) as const);
  const own = [...SERVICE_PATHS, SUPERVISOR, LAUNCHER].map((path) => ({ kind: "service", path }) as const);
  const aim = (targets: readonly Target[]) => ({
    target: random.pick(targets),
    choice: random.between(0, 99),
  });
  const signal = (targets: readonly Target[], ...signals: NodeJS.Signals[]): Fault => ({
    kind: "signal",
    ...aim(targets),
    signal: random.pick(signals),
  });
  const pause = (targets: readonly Target[], leastMs: number, mostMs: number): Fault => ({
    kind: "pause",
    ...aim(targets),
    forMs: random.between(leastMs, mostMs),
  });
  const weighted: [number, () => Fault][] = [
    [32, () => signal(programs, "SIGKILL", "SIGKILL", "SIGTERM")],
    [3, () => signal([{ kind: "job run" }], "SIGKILL")],
    [8, () => signal(allWorkers, "SIGKILL")],
    [18, () => signal(own, "SIGKILL")],
    // Frozen for good, which only Heartwood can mend.
    [
      4,
      () =>
        signal(
          programs.filter(({ path }) => sendsHeartbeats(path)),
          "SIGSTOP",
        ),
    ],
    [2, () => signal(services, "SIGSTOP")],
    [1, () => signal(workers, "SIGSTOP")],
    // Frozen for a time that must restart nobody.
    [8, () => pause([...programs, ...allWorkers], 100, 1500)],
    [8, () => pause(own, 100, 3000)],
    [3, () => pause(own, HEARTBEAT_TIMEOUT_MS, HEARTBEAT_TIMEOUT_MS + 3000)],
    [
      14,
      () => ({
        kind: "reload",
        change: random.pick(["rolled", "guest", "owner", "web", "mistake"] as const),
      }),
    ],
    [1, () => ({ kind: "blackout" })],
  ];
  const draw = random.pick(weighted.flatMap(([weight, make]) => Array<typeof make>(weight).fill(make)));
  return { afterMs: random.chance(0.4) ? random.between(0, 100) : random.between(300, 2000), fault: draw() };
}
