// Tells the collector, before each of its sweeps, what exists and how it stands.

import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type CensusRequestSchema,
  HeartbeatService,
  Level,
  ProcessClass,
  type SweepSettingsSchema,
  VerdictStatus,
} from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { fillDeadmanUrl } from "../../../lib/config/deadman.ts";
import { ownEnvironment } from "../../../lib/config/environment.ts";
import { describeProblem } from "../../../lib/config/resolve.ts";
import type { ChildConfig, Config } from "../../../lib/config/types.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Recipe } from "../config/recipes.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { jobPath, parseJobPath } from "../jobs/paths.ts";
import type { LocalFacts } from "../problems/facts.ts";
import type { Runner } from "../runs/runner.ts";
import { describeSocketFault } from "../runs/sockets/core/wording.ts";
import type { TreeReader } from "../state/driver.ts";
import { isLive, TOP, type Tree } from "../tree/model.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import { viewTree } from "../tree/view.ts";
import { jobVerdict, processVerdict, type Verdict } from "./core/verdicts.ts";
import { keepStreamTo } from "./peer-stream.ts";

const BATCH_MEMBERS = 1000;
const MAX_REASON_CHARACTERS = 500;

interface CensusDeps {
  readonly service: Service;
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly runner: Runner;
  readonly jobs: Jobs;
  readonly facts: LocalFacts;
  readonly recipeOf: (path: string) => Recipe | undefined;
}

type Request = MessageInitShape<typeof CensusRequestSchema>;

interface Member extends Verdict {
  readonly path: string;
  readonly owner?: string;
  readonly run?: number;
  readonly otherRun?: number;
  readonly live?: boolean;
  readonly declaresHeartbeats?: boolean;
}

const COMPARED = [
  "processClass",
  "status",
  "reason",
  "level",
  "retired",
  "owner",
  "run",
  "otherRun",
  "live",
  "declaresHeartbeats",
] as const satisfies (keyof Member)[];

/** There is no census before the tree's first step or during a shutdown, when a child's state says nothing of its health. */
export function takesCensus(tree: Tree): boolean {
  return tree.nodes.get(TOP)?.held === null;
}

function processMembers({ applied, driver, runner, recipeOf }: CensusDeps): Member[] {
  const { tree } = driver;
  const members: Member[] = [
    { path: SUPERVISOR_PATH, processClass: "ongoing", status: "ok", reason: "running", retired: false },
  ];
  for (const view of viewTree(tree, driver.clock.nowMs())) {
    const { spec, phase, lastRun } = view.node;
    const { path } = spec;
    // A job is one member of the census, and its runs are not listed.
    if (spec.kind !== "process" || parseJobPath(path)) continue;
    const supervised = runner.at(path);
    const program = (supervised?.run.recipe ?? recipeOf(path))?.program;
    const fault = runner.sockets.faultAt(path, supervised?.run.id);
    const isStalled = fault !== undefined && fault.kind !== "lost";
    members.push({
      path,
      ...processVerdict(
        tree,
        view,
        supervised?.monitor.problem ?? (isStalled ? describeSocketFault(fault) : undefined),
      ),
      owner: (applied.child(path) ?? program)?.owner,
      run: lastRun,
      otherRun: view.node.other?.run,
      live: isLive(phase),
      declaresHeartbeats: Boolean(program?.heartbeat),
    });
  }
  return members;
}

function jobMembers({ applied, jobs }: CensusDeps): Member[] {
  return applied.config.jobs.map((job) => {
    const latest = jobs.jobStore.pastOf(job.name).at(-1);
    const verdict = jobVerdict({
      isScheduled: job.schedule !== null,
      isHeld: jobs.isHeld(job),
      isPaused: jobs.isPaused(job),
      state: jobs.stateOf(job),
      skips: latest?.outcome === "skipped" ? latest.count : 0,
      last: jobs.lastRunOf(job),
    });
    return { path: jobPath(job.name), ...verdict, owner: job.owner };
  });
}

/** The tree, if the processes' verdicts depend on nothing else but the config. */
function soleBasisOf({ driver, facts, runner }: CensusDeps): Tree | undefined {
  if (!facts.isSteady) return undefined;
  return [...runner.runs.values()].some(({ monitor }) => monitor.problem) ? undefined : driver.tree;
}

/** Replicas share their program's one entry. What is disabled needs no owner. */
function unownedPathsOf({ root, pools, jobs }: Config): string[] {
  const under = (child: ChildConfig): string[] => {
    if (!child.enabled) return [];
    if (child.kind === "supervisor") return child.children.flatMap(under);
    return child.owner ? [] : [child.path];
  };
  return [
    ...under(root),
    ...pools.filter(({ owner }) => !owner).map(({ name }) => `pools/${name}`),
    ...jobs.filter(({ owner, enabled }) => enabled && !owner).map(({ name }) => jobPath(name)),
  ];
}

function settingsOf(config: Config): MessageInitShape<typeof SweepSettingsSchema> {
  const { url, proxy, problems } = fillDeadmanUrl(config, ownEnvironment());
  return {
    interval: toDuration(config.sweep.intervalMs),
    unownedPaths: config.sweep.requireOwner ? unownedPathsOf(config) : [],
    deadmanUrl: url,
    deadmanProxy: proxy,
    deadmanProblem: problems.map(describeProblem).join("; "),
  };
}

function isSame(before: Member | undefined, after: Member): boolean {
  return before !== undefined && COMPARED.every((key) => before[key] === after[key]);
}

/** Makes the requests of one stream. It sends only what has changed, so a quiet round is a few bytes. */
class CensusSender {
  readonly #deps: CensusDeps;
  #sentConfig: Config | undefined;
  #sentMembers = new Map<string, Member>();
  /** What `soleBasisOf` gave for the last round. */
  #sentBasis: Tree | undefined;
  #unsent: Request[] = [];
  /** The round that is yet to be answered, or 0. */
  round = 0;

  constructor(deps: CensusDeps) {
    this.#deps = deps;
  }

  take(): Request | undefined {
    const { applied, driver } = this.#deps;
    if (this.#sentConfig !== applied.config) {
      [this.#sentConfig, this.#sentBasis] = [applied.config, undefined];
      return { settings: settingsOf(applied.config) };
    }
    if (this.#unsent.length === 0 && this.round > 0 && takesCensus(driver.tree)) this.#answer();
    return this.#unsent.shift();
  }

  #answer(): void {
    const basis = soleBasisOf(this.#deps);
    const hasSameProcesses = basis !== undefined && basis === this.#sentBasis;
    const members = [...(hasSameProcesses ? [] : processMembers(this.#deps)), ...jobMembers(this.#deps)];
    const changed = members
      .filter((member) => !isSame(this.#sentMembers.get(member.path), member))
      .map(({ processClass, status, reason, level, ...rest }) => ({
        ...rest,
        processClass: ProcessClass[capitals(processClass)],
        status: VerdictStatus[capitals(status)],
        reason: reason.slice(0, MAX_REASON_CHARACTERS),
        level: level && Level[capitals(level)],
      }));
    const present = hasSameProcesses ? this.#sentMembers : new Map<string, Member>();
    for (const member of members) present.set(member.path, member);
    const removed = hasSameProcesses
      ? []
      : [...this.#sentMembers.keys()].filter((path) => !present.has(path));
    while (changed.length > BATCH_MEMBERS || removed.length > BATCH_MEMBERS)
      this.#unsent.push({
        members: changed.splice(0, BATCH_MEMBERS),
        removed: removed.splice(0, BATCH_MEMBERS),
      });
    const { nextRun } = this.#deps.driver.tree;
    this.#unsent.push({ members: changed, removed, round: this.round, nextRun });
    [this.#sentMembers, this.#sentBasis] = [present, basis];
    this.round = 0;
  }
}

/** Returns what tells when the collector last began a sweep, by the steady clock. */
export function connectCensus(deps: CensusDeps): () => number | undefined {
  const { applied, driver, service } = deps;
  let askedAtMs: number | undefined;
  keepStreamTo(service, driver, "heartbeat-collector", async (signal) => {
    if (!(await driver.stepped.until(() => takesCensus(driver.tree), signal))) return;
    const sender = new CensusSender(deps);
    const notifier = new Notifier();
    void applied.changed.forwardTo(notifier, signal);
    const requests = notifier.stream(() => sender.take(), signal);
    const collector = service.peer("heartbeat-collector").client(HeartbeatService);
    for await (const { round } of collector.census(requests, { signal })) {
      askedAtMs = driver.clock.nowMs();
      sender.round = round;
      notifier.notify();
    }
  });
  return () => askedAtMs;
}
