// What operators, and jobs that run elsewhere, ask of the job clock.

import { isWatched, type JobConfig } from "../../../lib/config/types.ts";
import { suggestion } from "../../../lib/config/values.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { invalid, notFound, refusal, unavailable } from "../../../lib/rpc/refusals.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Ping } from "../jobs/core/decide.ts";
import { MAX_OVERLAP, type OpenRun, type PastRun, unchanged } from "../jobs/core/model.ts";
import { amendRun, openRun, placeRun } from "../jobs/core/runs.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { jobPath, parseJobPath, runPath } from "../jobs/paths.ts";
import type { TreeReader } from "../state/driver.ts";
import { requireSaved, type Store } from "../state/store.ts";
import { isUp, type Node, subtreeOf, type Tree } from "../tree/model.ts";
import { describePids } from "../tree/wording.ts";

const MAX_REQUEST_ID = 200;

export interface JobCommandDeps {
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly store: Store;
  readonly jobs: Jobs;
}

/** Takes a job's name or its path. */
export function jobNamed({ applied }: JobCommandDeps, given: string): JobConfig {
  const name = parseJobPath(given)?.name ?? given;
  const job = applied.job(name);
  if (job) return job;
  const names = applied.config.jobs.map((known) => known.name);
  const hint = suggestion(name.slice(0, 200), names) || "; `heartwood jobs` lists them";
  throw notFound("NO_SUCH_JOB", `there is no job named "${name}"${hint}`);
}

/** Newest first. */
export function runsOf({ jobs: { jobStore } }: JobCommandDeps, name: string): (OpenRun | PastRun)[] {
  const open = jobStore.states.get(name)?.open ?? [];
  return [...open, ...jobStore.pastOf(name)].sort((a, b) => b.number - a.number);
}

/** Returns the new run's number. */
function startRun(
  { jobs, store }: JobCommandDeps,
  job: JobConfig,
  requestId: string,
  token?: string,
): number {
  const { name } = job;
  if (isWatched(job)) throw refusal("RUNS_ELSEWHERE", `${name} has no command: it runs elsewhere`);
  if (jobs.isOverSpend(jobPath(name)))
    throw refusal(
      "SPEND_LIMIT",
      `${name} has reached its spending limit; \`heartwood spend ${jobPath(name)}\` says until when`,
    );
  if (jobs.isPaused(job))
    throw refusal(
      "JOB_STOPPED",
      `${name} is stopped, disabled or resting; \`heartwood start ${jobPath(name)}\` lets it run`,
    );
  if (!jobs.isOpen(job))
    throw refusal("NOT_STARTED", "jobs run once the children have had their first attempt");
  requireSaved(store, "no run was started");
  const survivors = jobs.survivorsOf(job);
  if (survivors.length > 0)
    throw refusal(
      "ALREADY_RUNNING",
      `an earlier run of ${name} has left ${describePids(survivors)}, which cannot be killed`,
    );
  jobs.tick(job);
  const state = jobs.stateOf(job);
  const place = placeRun(state, job);
  if (!place) {
    const how =
      job.overlap === "skip" ? "and has `overlap: skip`" : `${MAX_OVERLAP} times, which is the most`;
    throw refusal("ALREADY_RUNNING", `${name} is already running, ${how}`);
  }
  jobs.commit(job, unchanged(openRun(state, { ...place, dueWallMs: null, requestId }, jobs.moment)), token);
  return state.nextNumber;
}

/** `requireOpen` throws if no new run may start. A request that is repeated gets the run that it started before. */
export async function runJob(
  deps: JobCommandDeps,
  requireOpen: () => void,
  { name, wait, requestId, token }: { name: string; wait: boolean; requestId: string; token?: string },
  signal: AbortSignal,
): Promise<OpenRun | PastRun> {
  const job = jobNamed(deps, name);
  if (requestId.length > MAX_REQUEST_ID)
    throw invalid("BAD_REQUEST_ID", `request_id is over ${MAX_REQUEST_ID} characters`);
  const earlier = runsOf(deps, job.name).find((run) => requestId !== "" && run.requestId === requestId);
  if (!earlier) requireOpen();
  const number = earlier?.number ?? startRun(deps, job, requestId, token);
  const find = () => runsOf(deps, job.name).find((run) => run.number === number);
  const isSettled = (): boolean => {
    const run = find();
    if (!run || "outcome" in run) return true;
    return (
      !wait && !run.task && deps.driver.tree.nodes.get(runPath(job.name, run.slot))?.phase.kind !== "starting"
    );
  };
  // A submit is no step of the tree.
  const changes = job.task ? deps.jobs.jobStore.changed : deps.driver.stepped;
  if (!(await changes.until(isSettled, signal)))
    throw unavailable("CLOSING", "the run was started, but the supervisor has stopped");
  const run = find();
  if (!run)
    throw new RpcError(Status.ABORTED, "JOB_REMOVED", `${job.name} was removed, and its run was stopped`);
  return run;
}

/** `run` is the run's id if the ping came to the URL of a run that we started. It is 0 for the job's permanent URL. */
export function pingJob(
  deps: JobCommandDeps,
  name: string,
  run: number,
  ping: Ping,
  exitStatus: number,
): void {
  const { jobs, store } = deps;
  const job = jobNamed(deps, name);
  if (run === 0 && !isWatched(job))
    throw refusal(
      "RUNS_HERE",
      `${job.name} has a ${job.task ? "task" : "command"}, so Heartwood runs it and needs no ping`,
    );
  // A due time that has just come must be known, or this ping would not count for it.
  jobs.tick(job);
  const state = jobs.stateOf(job);
  const own = state.open.find((open) => open.run === run);
  if (run === 0) jobs.ping(job, ping, exitStatus);
  else if (own && ping === "fail") jobs.commit(job, unchanged(amendRun(state, own, { saidFailed: true })));
  store.save();
}

/** The tree's own stop and start pause and resume a job. This refuses what would run a due time again. */
export function checkJobControl(tree: Tree, verb: string, target: Node): void {
  if (verb === "stop") return;
  if (verb !== "start" || target.spec.kind === "process")
    throw refusal("JOB", "a job's run is never restarted; `heartwood job run NAME` starts another");
  const ending = subtreeOf(tree, target).find(
    ({ spec, phase, stop }) => spec.kind === "process" && (stop || !isUp(phase)),
  );
  if (ending) throw refusal("STOPPING", `${ending.spec.path} is still stopping; try again when it has ended`);
}
