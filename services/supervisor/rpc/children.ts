// The rows of `status`.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Timestamp, timestampFromMs } from "@bufbuild/protobuf/wkt";
import {
  CauseKind,
  type Child,
  ChildKind,
  type ChildSchema,
  ChildState,
  Health,
  Role,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { JOBS, parseJobPath } from "../jobs/paths.ts";
import type { Pools } from "../pools/pools.ts";
import { describeHook, type LocalFacts } from "../problems/facts.ts";
import { shownStatus } from "../runs/notify/core/message.ts";
import type { Runner } from "../runs/runner.ts";
import { describeSocketFault } from "../runs/sockets/core/wording.ts";
import { SUPERVISOR_RUN, type UsageMeter } from "../runs/usage.ts";
import type { Ledger } from "../spend/ledger.ts";
import type { TreeReader } from "../state/driver.ts";
import {
  isLive,
  isReplicaSet,
  type Node,
  ROOT,
  restsOver,
  subtreeOf,
  TOP,
  type Tree,
} from "../tree/model.ts";
import { isInScope, SUPERVISOR_PATH } from "../tree/scope.ts";
import { restStatus, type View, viewTree } from "../tree/view.ts";
import { exitIn, kindOf } from "../tree/wording.ts";
import { apartRows } from "./apart.ts";
import { describeIdleJob } from "./jobs.ts";
import { ownSpend, spendRestEndMs } from "./spend.ts";
import { causeOf, exitOf, roleAt } from "./wire.ts";

export type Row = MessageInitShape<typeof ChildSchema>;
/** A node, or the row of a service that has none. */
type Listed = Node | Row;

/** What a running child's row says while its silence is not being timed. */
export const UNTIMED = {
  health: Health.UNSPECIFIED,
  detail: "Heartwood cannot tell whether it hangs",
} as const;

interface RowDeps {
  readonly service: Service;
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly runner: Runner;
  readonly usage: UsageMeter;
  readonly pools: Pools;
  readonly jobs: Jobs;
  readonly facts: LocalFacts;
  readonly mask: (text: string) => string;
  readonly ledger: Ledger;
  /** How often the supervisor has been replaced. */
  readonly restarts: () => number;
}

/** The part of a row that the tree alone tells. */
export function treeRowOf(tree: Tree, { node, state, cause }: View): Exclude<Row, Child> {
  const { spec, phase } = node;
  const exit = cause.kind === "failure" && !isLive(phase) ? exitIn(cause.failure.fault) : undefined;
  const group = isReplicaSet(node) ? ChildKind.REPLICAS : ChildKind.SUPERVISOR;
  return {
    path: spec.path,
    state: ChildState[capitals(state)],
    kind: spec.kind === "process" ? ChildKind.PROCESS : group,
    parent: node.parent === ROOT ? TOP : (node.parent ?? TOP),
    restarts: Math.max(node.starts - 1, 0),
    run: node.lastRun,
    role: roleAt(tree, spec.path),
    cause: causeOf(kindOf(cause)),
    exit: exit && exitOf(exit),
  };
}

export class Rows {
  readonly #deps: RowDeps;

  constructor(deps: RowDeps) {
    this.#deps = deps;
  }

  #usageOf(run: number): Pick<Row, "cpuPercent" | "memoryBytes"> {
    const sample = this.#deps.usage.readings.get(run);
    return { cpuPercent: sample?.cpuPercent, memoryBytes: BigInt(sample?.memoryBytes ?? 0) };
  }

  ofSupervisor(): Row {
    return {
      path: SUPERVISOR_PATH,
      state: ChildState.RUNNING,
      kind: ChildKind.PROCESS,
      role: Role.SUPERVISOR_SERVICE,
      parent: "system",
      pid: process.pid,
      restarts: this.#deps.restarts(),
      uptime: toDuration(process.uptime() * 1000),
      ...this.#usageOf(SUPERVISOR_RUN),
    };
  }

  #healthOf({ node, state }: View): Pick<Row, "health" | "detail"> {
    const { path } = node.spec;
    const { concern, breach, socketFault } = this.#deps.facts.ofRun(path);
    if (state !== "running") return { detail: state === "starting" ? concern : undefined };
    if (socketFault) return { health: Health.DEGRADED, detail: describeSocketFault(socketFault) };
    if (concern || breach) return { health: Health.DEGRADED, detail: concern ?? `it ${breach}` };
    if (this.#deps.facts.heartbeats.isUntimed(path)) return UNTIMED;
    return { health: this.#deps.facts.isChecked(path) ? Health.HEALTHY : Health.UNSPECIFIED };
  }

  /** The tree's clock stands still while no supervisor runs, and a process does not. */
  #uptimeMsOf({ spec, phase }: Node): number | null {
    const { driver, runner } = this.#deps;
    if (!isLive(phase)) return null;
    const startedWallMs = runner.at(spec.path)?.run.record.startedWallMs ?? Date.now();
    return Math.max(driver.clock.nowMs() - phase.startedAtMs, Date.now() - startedWallMs);
  }

  #timeOf(atMs: number | null): Timestamp | undefined {
    return atMs === null
      ? undefined
      : timestampFromMs(Math.round(Date.now() + atMs - this.#deps.driver.clock.nowMs()));
  }

  #restingRow(row: Row, { detail, nextAttemptAtMs }: Pick<View, "detail" | "nextAttemptAtMs">): Row {
    const nextAttemptTime = this.#timeOf(nextAttemptAtMs);
    return {
      ...row,
      state: ChildState.RESTING,
      cause: CauseKind.REST,
      uptime: undefined,
      detail,
      nextAttemptTime,
    };
  }

  ownerAt(path: string): string | undefined {
    const { applied, pools } = this.#deps;
    const pool = path.startsWith("pools/") ? pools.configOf(path.split("/")[1] ?? "") : undefined;
    return (applied.child(path) ?? pool ?? applied.job(parseJobPath(path)?.name ?? ""))?.owner;
  }

  of(view: View): Row {
    const row = this.#rowOf(view);
    const endMs =
      row.state === ChildState.RESTING ? spendRestEndMs(this.#deps.ledger, view.node.spec.path) : undefined;
    const isLater = endMs !== undefined && endMs > Number(row.nextAttemptTime?.seconds ?? 0) * 1000;
    return isLater ? ({ ...row, nextAttemptTime: timestampFromMs(endMs) } as Row) : row;
  }

  #rowOf(view: View): Row {
    const { node, state, detail, nextAttemptAtMs, waitsFor } = view;
    const { applied, driver, jobs, pools, runner } = this.#deps;
    const { spec, phase } = node;
    const { path } = spec;
    const nowMs = driver.clock.nowMs();
    const supervised = isLive(phase) ? runner.at(path) : undefined;
    const poolName = path.startsWith("pools/") ? path.split("/")[1] : undefined;
    const pool = poolName === undefined ? undefined : pools.configOf(poolName);
    const health = this.#healthOf(view);
    const hook = runner.hooks.at(path);
    const status = supervised?.run.record.notified?.status;
    const told =
      detail ||
      health.detail ||
      (state === "running" ? supervised?.monitor.guardrails?.progress?.warning : undefined);
    // V8 takes many times as long over a literal that spreads an object and then adds to it.
    const row: Row = Object.assign(treeRowOf(driver.tree, view), supervised && this.#usageOf(node.lastRun), {
      pid: supervised?.run.phase === "after_stop" ? undefined : supervised?.run.record.main.pid,
      health: health.health,
      detail: hook ? [...new Set([told, describeHook(hook)])].filter(Boolean).join("; ") : told,
      hook,
      statusText: status && shownStatus(this.#deps.mask(status)),
      waitsFor,
      listen: [...runner.sockets.namesAt(isReplicaSet(node) ? `${path}.1` : path, supervised?.run.id)],
      uptime: toDuration(this.#uptimeMsOf(node)),
      owner: this.ownerAt(path),
      nextAttemptTime: this.#timeOf(nextAttemptAtMs),
      spend: ownSpend(this.#deps.ledger, path),
      added: applied.settings.added.some((added) => isInScope(path, added.path)),
    });
    const { other } = node;
    const otherRun = other && {
      run: other.run,
      pid: runner.runs.get(other.run)?.run.record.main.pid,
      state: ChildState[capitals(other.kind)],
    };
    if (spec.kind === "process")
      return Object.assign(row, {
        startsFirst: spec.startsFirst,
        otherRun,
        tty: Boolean(applied.recipe(path)?.program.tty),
      });
    const job = jobs.at(path);
    if (job && state === "running" && node.children.length === 0)
      return { ...row, state: ChildState.WAITING, uptime: undefined, detail: describeIdleJob(jobs, job) };
    const strategy = pool?.type ?? (spec.strategy === "side_by_side" ? "" : spec.strategy);
    if (!pool || !pools.isStopped(pool.name)) return { ...row, strategy };
    const shown = pools.shownStateOf(view);
    const rest = shown === "resting" && restStatus(restsOver(driver.tree, path), nowMs);
    if (rest) return { ...this.#restingRow(row, rest), strategy };
    return {
      ...row,
      strategy,
      state: ChildState[capitals(shown)],
      uptime: undefined,
      detail: shown === "stopping" ? "draining" : "stopped by hand",
    };
  }

  /**
   * What is at and under a path, in tree order, for `make` to turn into rows. A set of replicas has a row of its own only
   * with `replicaSets`. If `only` has any paths, all others are left out.
   */
  listAt(scope: string, { replicaSets = false, only = [] as readonly string[] } = {}): Listed[] {
    const { driver, service } = this.#deps;
    const top = driver.tree.nodes.get(TOP);
    const listed: Listed[] = [];
    for (const node of top ? subtreeOf(driver.tree, top) : []) {
      const { path } = node.spec;
      const hidden =
        path === TOP ||
        path === ROOT ||
        (isReplicaSet(node) && !replicaSets) ||
        ((path === "pools" || path === JOBS) && node.children.length === 0);
      if (!hidden && (scope === TOP || isInScope(path, scope))) listed.push(node);
      if (path !== "system") continue;
      if (isInScope(SUPERVISOR_PATH, scope)) listed.push(this.ofSupervisor());
      listed.push(...apartRows(service, scope));
    }
    if (only.length === 0) return listed;
    const wanted = new Set(only);
    return listed.filter((each) => wanted.has("spec" in each ? each.spec.path : (each.path ?? "")));
  }

  /** A row costs far more than its place in the list, so call it for one page, and before the tree takes another step. */
  make(listed: readonly Listed[]): Row[] {
    const { tree, clock } = this.#deps.driver;
    const wanted = new Set(listed);
    const views = viewTree(tree, clock.nowMs(), (node) => wanted.has(node));
    const rows = new Map(views.map((view) => [view.node, this.of(view)]));
    return listed.flatMap((each) => ("spec" in each ? (rows.get(each) ?? []) : each));
  }
}
