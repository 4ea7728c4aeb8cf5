// The answer to `why`, from the tree's present state and the journal.

import { dirname } from "node:path/posix";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type {
  CauseSchema,
  ExplainChildResponse,
  ExplainChildResponseSchema,
  HookRunSchema,
  RunSchema,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { ChildState } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { HOOK_NAMES } from "../../../lib/config/types.ts";
import { notFound } from "../../../lib/rpc/refusals.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { existingPath, targetOf } from "../operations/paths.ts";
import type { LocalFacts } from "../problems/facts.ts";
import type { Runner } from "../runs/runner.ts";
import type { Entry } from "../state/core/entry.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { childrenOf, isReplicaSet, type Node, runsOf, TOP } from "../tree/model.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import { summarize, type View, viewTree } from "../tree/view.ts";
import { type ChainEntry, chainOf, nameOf } from "../tree/wording.ts";
import type { Rows } from "./children.ts";
import { describeIdleJob } from "./jobs.ts";
import { causeOf, eventOf, exitOf } from "./wire.ts";

const EARLIER_RUNS = 10;
const BREACHES = 5;
const EVENTS_READ = 200;

export type Explanation = Exclude<MessageInitShape<typeof ExplainChildResponseSchema>, ExplainChildResponse>;

/** What it takes to tell of a child's runs, which can be had while nothing runs too. */
export interface HistoryDeps {
  readonly driver: Pick<TreeReader, "tree">;
  readonly journal: Journal;
  readonly secrets: Secrets;
  readonly runner: Pick<Runner, "lastLinesOf">;
  readonly jobs: Pick<Jobs, "runPaths">;
}

export interface ExplainDeps extends HistoryDeps {
  readonly driver: TreeReader;
  readonly runner: Runner;
  readonly jobs: Jobs;
  readonly facts: LocalFacts;
  readonly rows: Rows;
}

interface RunEvents {
  readonly run: number;
  start?: Entry;
  end?: Entry;
}

function isEnd({ kind }: Entry): boolean {
  return kind === "stopped" || kind === "exited" || kind === "failed";
}

/** Newest first, as the entries are. */
function runEventsOf(entries: readonly Entry[]): RunEvents[] {
  const allRuns = new Map<number, RunEvents>();
  for (const entry of entries) {
    if (entry.kind !== "started" && !isEnd(entry)) continue;
    const events = allRuns.get(entry.run) ?? { run: entry.run };
    allRuns.set(entry.run, { ...events, [entry.kind === "started" ? "start" : "end"]: entry });
  }
  return [...allRuns.values()];
}

function runOf(
  { runner, secrets }: HistoryDeps,
  { run, start, end }: RunEvents,
  withLines: boolean,
): MessageInitShape<typeof RunSchema> {
  return {
    run,
    startTime: start && timestampFromMs(start.wallMs),
    startReason: start?.message,
    endTime: end && timestampFromMs(end.wallMs),
    endReason: end?.message,
    exit: end?.exit && exitOf(end.exit),
    lastLines: withLines ? (end?.lastLines ?? runner.lastLinesOf(run) ?? []).map(secrets.mask) : [],
    startCause: causeOf(start?.cause),
    endCause: causeOf(end?.cause),
  };
}

/** The latest end of each hook, oldest first. */
function hooksOf(
  { secrets }: HistoryDeps,
  entries: readonly Entry[],
): MessageInitShape<typeof HookRunSchema>[] {
  return HOOK_NAMES.flatMap((name) => entries.find(({ hook }) => hook?.name === name) ?? [])
    .sort((a, b) => a.revision - b.revision)
    .map(({ hook, run, wallMs, message, lastLines = [] }) => ({
      hook: hook?.name,
      run,
      endTime: timestampFromMs(wallMs),
      succeeded: hook?.succeeded,
      text: message,
      lastLines: lastLines.map(secrets.mask),
    }));
}

export function causesOf(
  { journal, secrets }: HistoryDeps,
  subject: string,
  chain: readonly ChainEntry[],
): MessageInitShape<typeof CauseSchema>[] {
  return chain.map(({ path, run, wallMs, text, kind, exit }) => {
    const end = path === subject || run === 0 ? undefined : journal.about(path, run, EVENTS_READ).find(isEnd);
    return {
      path,
      run,
      time: timestampFromMs(wallMs),
      text,
      kind: causeOf(kind),
      exit: exit && exitOf(exit),
      lastLines: (end?.lastLines ?? []).map(secrets.mask),
    };
  });
}

/** For a program with replicas, the one that most needs explaining: one that is not running, else the newest. */
export function subjectOf({ driver }: HistoryDeps, given: string): string {
  const path = existingPath(driver.tree, given);
  const node = path === TOP ? targetOf(driver.tree, given) : driver.tree.nodes.get(path);
  if (!node || !isReplicaSet(node)) return path;
  const newestFirst = childrenOf(driver.tree, node).sort((a, b) => b.lastRun - a.lastRun);
  const isUnsettled = ({ phase, other, failedReplacement }: Node): boolean =>
    phase.kind !== "running" || Boolean(other ?? failedReplacement);
  return (newestFirst.find(isUnsettled) ?? newestFirst[0] ?? node).spec.path;
}

/** A job's runs leave the tree as they end, so its events are gathered from every path that they can have had. */
export function entriesOf({ jobs, journal }: HistoryDeps, path: string, run: number | null): Entry[] {
  return [path, ...jobs.runPaths.filter((other) => dirname(other) === path)]
    .flatMap((each) => journal.about(each, run, EVENTS_READ))
    .sort((a, b) => b.revision - a.revision);
}

function summaryOf(deps: ExplainDeps, view: View): Pick<Explanation, "summary" | "causes"> {
  const { path } = view.node.spec;
  const row = deps.rows.of(view);
  // The tree has a pool that rests as running.
  if (row.state === ChildState.RESTING && view.state !== "resting")
    return { summary: `${path} is resting because ${row.detail}.` };
  const job = view.state === "running" ? deps.jobs.at(path) : undefined;
  const newest = job && childrenOf(deps.driver.tree, view.node).sort((a, b) => b.lastRun - a.lastRun)[0];
  if (job && !newest) return { summary: `${path} is ${describeIdleJob(deps.jobs, job)}.` };
  const shown = newest ? { ...view, cause: newest.cause } : view;
  const concern = view.state === "starting" && deps.facts.ofRun(path).concern;
  const hook = deps.runner.hooks.at(path);
  const present = hook ? ` Its ${hook} hook is running.` : concern ? ` It is not ready: ${concern}.` : "";
  const progress = view.state === "running" && deps.runner.at(path)?.monitor.guardrails?.progress;
  return {
    summary: summarize(shown) + present + (progress ? ` ${progress.sentence}` : ""),
    causes: causesOf(deps, path, chainOf(shown.cause)),
  };
}

/** The child's latest runs. Given a run's id, that run and those before it, with a summary and causes of its own. */
export function explainRuns(deps: HistoryDeps, view: View, run: number): Explanation {
  const { driver } = deps;
  const { path } = view.node.spec;
  const entries = entriesOf(deps, path, null);
  const allRuns = runEventsOf(entries);
  const startingRun = runsOf(view.node).find(({ kind }) => kind === "starting")?.run;
  const starting = allRuns.find((each) => each.run === startingRun);
  const events =
    run === 0
      ? (starting ?? allRuns.find(({ end }) => end) ?? allRuns[0])
      : runEventsOf(entriesOf(deps, path, run))[0];
  const live = runsOf(view.node).map((each) => each.run);
  const earlier = allRuns
    .filter((other) => events && other.run < events.run && !live.includes(other.run))
    .slice(0, EARLIER_RUNS);
  // A child in a crash loop is often starting, and what its last failure printed is the answer then too.
  const lastEnded = events?.end ? undefined : earlier[0];
  const runs = {
    lastRun: events && runOf(deps, events, true),
    earlierRuns: earlier.map((other) => runOf(deps, other, other === lastEnded)),
    breaches: entries
      .filter((entry) => entry.kind === "limit" && (run === 0 || entry.run === run))
      .slice(0, BREACHES)
      .map((entry) => eventOf(driver.tree, entry)),
    hooks: hooksOf(deps, run === 0 ? entries : entriesOf(deps, path, run)),
  };
  if (run === 0) return runs;
  if (!events) throw notFound("NO_SUCH_RUN", `the journal holds no run ${run} of ${path}`);
  const summary = `Run ${run} of ${nameOf(path)} was ${events.start?.message ?? "started"}. It ${events.end?.message ?? "has not ended"}.`;
  return { summary, causes: causesOf(deps, path, events.start?.chain ?? []), ...runs };
}

export function explain(deps: ExplainDeps, given: string, run: number): Explanation {
  const { driver } = deps;
  const path = subjectOf(deps, given);
  const [view] = viewTree(driver.tree, driver.clock.nowMs(), ({ spec }) => spec.path === path);
  const child = view ? deps.rows.of(view) : deps.rows.ofSupervisor();
  if (!view)
    return {
      child,
      summary: `${SUPERVISOR_PATH} is running. It was ${entriesOf(deps, path, null).find(({ kind }) => kind === "started")?.message ?? "started"}.`,
    };

  return { child, ...(run === 0 && summaryOf(deps, view)), ...explainRuns(deps, view, run) };
}
