// The one answer to "what is wrong now". Every command, page and metric that says so gets it from here.

import { counted, listed } from "../../../../lib/wording.ts";
import type { JobState } from "../../jobs/core/model.ts";
import { jobPath } from "../../jobs/paths.ts";
import type { Finding } from "../../spend/core/findings.ts";
import { TOP } from "../../tree/model.ts";
import { type Problem, SEVERITIES, worstFirst } from "./problem.ts";
import { type TreeFacts, treeProblems } from "./tree.ts";

const SUPERVISOR = "system/supervisor";
export const COLLECTOR = "system/heartbeat-collector";
const PATHS_NAMED = 3;

/** What a service answered, or why it did not. */
export type Reading<T> = { readonly value: T } | { readonly failure: string };

export interface PoolFacts {
  readonly name: string;
  /** Set while it is failing. */
  readonly failure: string | undefined;
  readonly isRemoved: boolean;
  readonly dead: number;
  readonly lastDeath: string;
  readonly stranded: number;
  readonly loss: string;
}

export interface SinkFacts {
  readonly sinks: readonly { readonly index: number; readonly waiting: number; readonly problem: string }[];
  readonly storeProblem: string;
}

export interface SweepFacts {
  /** The unhealthy ones. One that is `lasting` has stayed so. */
  readonly components: readonly { path: string; name: string; error: string; lasting: boolean }[];
  readonly gaps: readonly { readonly path: string; readonly reason: string }[];
  readonly isStalled: boolean;
  readonly deadmanProblems: readonly string[];
}

export interface Facts extends TreeFacts {
  readonly isShuttingDown: boolean;
  /** Why the supervisor's state or a child's output cannot be stored. */
  readonly storage: readonly string[];
  /** What was lost from the state folder. */
  readonly losses?: readonly string[];
  /** The same for each service that has a state folder of its own. */
  readonly lossesApart?: ReadonlyMap<string, readonly string[]>;
  /** The added children that cannot be run, each with a sentence that says why. */
  readonly dormant: ReadonlyMap<string, string>;
  readonly jobs: ReadonlyMap<string, Pick<JobState, "troubles">>;
  /** The children that have not been heard for well over their timeouts, and that the collector cannot judge. */
  readonly overdue?: readonly string[];
  /** The children whose heartbeats are watched. */
  readonly heartbeatPaths?: readonly string[];
  /** The names of the jobs that run elsewhere, and so are known only by their pings. */
  readonly watchedJobs?: readonly string[];
  readonly spending?: readonly Finding[];
  readonly pools: Reading<readonly PoolFacts[]>;
  readonly sinks: Reading<SinkFacts>;
  readonly sweep: Reading<SweepFacts>;
  readonly gateway: Reading<unknown>;
}

export function lossApart(service: string, note: string): string {
  return `On the host of system/${service}, ${note}`;
}

export function describeOverdue(paths: readonly string[]): string {
  return `Heartbeats from ${listed(paths, PATHS_NAMED)} are overdue, and Heartwood is too slow to tell a hang from its own delay, so it restarts nothing for that; the machine may be overloaded`;
}

function poolProblems({ name, failure, isRemoved, dead, lastDeath, stranded, loss }: PoolFacts): Problem[] {
  const path = `pools/${name}`;
  const why = isRemoved ? "is no longer in the config" : "has no worker";
  const last = lastDeath ? `; the last: ${lastDeath}` : "";
  const found: (Omit<Problem, "path"> | false)[] = [
    failure !== undefined && { kind: "pool_failing", text: `${path} is failing: ${failure}` },
    loss !== "" && { kind: "tasks_lost", text: `${path}: ${loss}` },
    dead > 0 && { kind: "dead_tasks", text: `${path} has ${counted(dead, "dead task")}${last}` },
    stranded > 0 && {
      kind: "stranded_tasks",
      text: `${path} ${why}, and nothing runs its ${counted(stranded, "waiting task")}`,
    },
  ];
  return found.flatMap((problem) => (problem ? [{ ...problem, path }] : []));
}

function sinkProblems({ sinks, storeProblem }: SinkFacts): Problem[] {
  const path = "system/restart-manager";
  const failing = sinks
    .filter(({ problem }) => problem !== "")
    .map(({ index, waiting, problem }): Problem => {
      const text = `incidents.sinks[${index}] takes no deliveries (${waiting} waiting): ${problem}`;
      return { path, kind: "sink_failing", text };
    });
  return storeProblem ? [{ path, kind: "disk_full", text: storeProblem }, ...failing] : failing;
}

/** `down` holds the children that do not work at all, whose components say nothing more. */
function sweepProblems(sweep: SweepFacts, down: ReadonlySet<string>, untimed: readonly string[]): Problem[] {
  const path = COLLECTOR;
  const stalled: Problem = { path, kind: "service_down", text: `${path} has stopped sweeping`, untimed };
  return [
    ...(sweep.isStalled ? [stalled] : []),
    ...sweep.deadmanProblems.map((text): Problem => ({ path, kind: "sink_failing", text })),
    ...sweep.components
      .filter((component) => !down.has(component.path))
      .map(
        ({ path, name, error, lasting }): Problem => ({
          path,
          kind: lasting ? "component_failed" : "degraded",
          text: `${path} has an unhealthy component, ${name}${error ? `: ${error}` : ""}`,
        }),
      ),
    ...sweep.gaps.map(({ path, reason }): Problem => ({ path, kind: "coverage_gap", text: reason })),
  ];
}

/** That a limit is near goes without saying once it is reached. */
function spendProblems(findings: readonly Finding[]): Problem[] {
  const reached = new Set(findings.filter(({ kind }) => kind === "spend_limit").map(({ path }) => path));
  return findings
    .filter(({ path, kind }) => kind !== "spend_warning" || !reached.has(path))
    .map(({ path, kind, text }) => ({ path, kind, text, holdsSubtree: kind === "spend_limit" }));
}

/** What cannot be read is a problem itself. */
function read<T>(
  service: string,
  unknown: string,
  reading: Reading<T>,
  rules: (value: T) => Problem[],
  untimed?: readonly string[],
): Problem[] {
  if ("value" in reading) return rules(reading.value);
  const path = `system/${service}`;
  return [{ path, kind: "service_down", text: `${path} ${reading.failure}, so ${unknown}`, untimed }];
}

export function problemsOf(facts: Facts): Problem[] {
  const own = (kind: Problem["kind"], text: string): Problem => ({ path: SUPERVISOR, kind, text });
  if (facts.isShuttingDown) return [own("service_down", "Heartwood is shutting down")];
  if (!facts.tree.nodes.has(TOP)) return [own("service_down", "Heartwood is starting")];
  const ofTree = treeProblems(facts);
  const down = new Set(ofTree.filter(({ kind }) => SEVERITIES[kind] === "failing").map(({ path }) => path));
  const { overdue = [], heartbeatPaths = [], watchedJobs = [] } = facts;
  return worstFirst([
    ...facts.storage.map((text) => own("disk_full", text)),
    ...(facts.losses ?? []).map((text) => own("state_lost", text)),
    ...[...(facts.lossesApart ?? [])].flatMap(([name, losses]) =>
      losses.map(
        (text): Problem => ({ path: `system/${name}`, kind: "state_lost", text: lossApart(name, text) }),
      ),
    ),
    ...(facts.histories.get(SUPERVISOR)?.troubles ?? [])
      .filter(({ kind }) => kind === "flapping")
      .map(({ cause }) => own("flapping", cause)),
    ...ofTree,
    ...spendProblems(facts.spending ?? []),
    ...[...facts.dormant].map(([path, text]): Problem => ({ path, kind: "blocked", text })),
    ...[...facts.jobs].flatMap(([name, { troubles }]) =>
      troubles.map(({ kind, cause }) => ({ path: jobPath(name), kind, text: `${jobPath(name)} ${cause}` })),
    ),
    ...read("pool-manager", "the state of the pools is unknown", facts.pools, (pools) =>
      pools.flatMap(poolProblems),
    ),
    ...read("restart-manager", "incidents are not being told", facts.sinks, sinkProblems),
    ...read(
      "heartbeat-collector",
      "heartbeats are not being judged",
      facts.sweep,
      (sweep) => sweepProblems(sweep, down, heartbeatPaths),
      heartbeatPaths,
    ),
    ...read(
      "gateway",
      "pings and messages do not get through",
      facts.gateway,
      () =>
        overdue.length > 0
          ? [
              {
                path: COLLECTOR,
                kind: "heartbeats_overdue",
                text: describeOverdue(overdue),
                untimed: overdue,
              },
            ]
          : [],
      [...heartbeatPaths, ...watchedJobs.map((name) => jobPath(name))],
    ),
  ]);
}
