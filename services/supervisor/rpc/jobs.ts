// Jobs and their runs as the API shows them.

import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  JobKind,
  JobOutcome,
  JobPing,
  type JobRunSchema,
  type JobSchema,
  type SupervisorService,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { termsOf } from "../../../lib/access/tokens.ts";
import { isWatched, type JobConfig } from "../../../lib/config/types.ts";
import { gatewayUrl } from "../../../lib/instance/endpoints.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { pageOf } from "../../../lib/rpc/paging.ts";
import { invalid } from "../../../lib/rpc/refusals.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Ping } from "../jobs/core/decide.ts";
import { isoTime, type OpenRun, type PastRun } from "../jobs/core/model.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { jobPath } from "../jobs/paths.ts";
import { type JobCommandDeps, jobNamed, pingJob, runJob, runsOf } from "../operations/jobs.ts";
import type { Runner } from "../runs/runner.ts";
import type { Tokens } from "../tokens/tokens.ts";
import { exitOf, timeOf } from "./wire.ts";

const PINGS: Readonly<Partial<Record<JobPing, Ping>>> = {
  [JobPing.START]: "start",
  [JobPing.SUCCESS]: "success",
  [JobPing.FAIL]: "fail",
};

interface JobApiDeps extends JobCommandDeps {
  readonly service: Service;
  readonly runner: Runner;
  readonly secrets: Secrets;
  readonly tokens: Tokens;
}

/** For `status` and `why`: what a job with no run waits for, and how it last fared. */
export function describeIdleJob(jobs: Jobs, job: JobConfig): string {
  const dueMs = jobs.nextDueMs(job);
  const trigger = isWatched(job) ? "waiting for a ping" : "waiting for `job run`";
  const next = dueMs === null ? trigger : `next due at ${isoTime(dueMs)}`;
  const last = jobs.lastRunOf(job);
  if (jobs.stateOf(job).open.some(({ task }) => task))
    return `waiting for the pool to accept its task; ${next}`;
  return last ? `${next}; last time it ${last.detail}` : next;
}

function runOf(
  { driver, runner, secrets }: JobApiDeps,
  entry: OpenRun | PastRun,
): MessageInitShape<typeof JobRunSchema> {
  const { number, run } = entry;
  const facts = { number, run, dueTime: timeOf(entry.dueWallMs), startTime: timeOf(entry.startWallMs) };
  if (!("outcome" in entry)) {
    const duration = toDuration(Math.max(driver.clock.nowMs() - entry.startedAtMs, 0));
    return {
      ...facts,
      outcome: JobOutcome.RUNNING,
      count: 1,
      duration,
      lastLines: runner.lastLinesOf(run)?.map(secrets.mask),
    };
  }
  return {
    ...facts,
    outcome: JobOutcome[capitals(entry.outcome)],
    count: entry.count,
    detail: entry.detail,
    taskId: entry.taskId,
    endTime: timeOf(entry.endWallMs),
    duration: toDuration(entry.durationMs),
    exit: entry.exit && exitOf(entry.exit),
    lastLines: entry.lastLines?.map(secrets.mask),
  };
}

function pingUrlOf({ service, tokens }: JobApiDeps, { name }: JobConfig): string {
  return `${gatewayUrl(service.endpoints)}/ping/${tokens.ofJob(jobPath(name))}`;
}

function jobOf(deps: JobApiDeps, job: JobConfig, isAdmin: boolean): MessageInitShape<typeof JobSchema> {
  const { jobs } = deps;
  const { name, schedule, timezone, owner } = job;
  const last = jobs.lastRunOf(job);
  const ownKind = schedule === null ? JobKind.TRIGGERED : JobKind.SCHEDULED;
  return {
    name,
    kind: isWatched(job) ? JobKind.WATCHED : ownKind,
    schedule: schedule ?? "",
    timezone: timezone ?? "",
    owner,
    stopped: jobs.isPaused(job),
    resting: jobs.isPaused(job) && !jobs.isHeld(job),
    running: jobs.stateOf(job).open.length,
    nextDueTime: timeOf(jobs.nextDueMs(job)),
    lastRun: last && runOf(deps, { ...last, lastLines: [] }),
    pingUrl: isAdmin && isWatched(job) ? pingUrlOf(deps, job) : "",
  };
}

export function jobHandlers(
  deps: JobApiDeps,
  requireOpen: () => void,
): Pick<Handlers<typeof SupervisorService>, "listJobs" | "listJobRuns" | "runJob" | "pingJob"> {
  return {
    listJobs(request, { caller }) {
      const { items, nextPageToken } = pageOf(deps.applied.config.jobs, request);
      return { jobs: items.map((job) => jobOf(deps, job, caller.scope === "admin")), nextPageToken };
    },
    listJobRuns(request) {
      const { items, nextPageToken } = pageOf(runsOf(deps, jobNamed(deps, request.name).name), request);
      return { runs: items.map((run) => runOf(deps, run)), nextPageToken };
    },
    runJob: async (request, { caller, signal }) => ({
      run: runOf(deps, await runJob(deps, requireOpen, { ...request, token: termsOf(caller).name }, signal)),
    }),
    pingJob({ name, run, ping, exitStatus }) {
      if (ping === JobPing.LOG) {
        jobNamed(deps, name);
        return {};
      }
      const meaning = PINGS[ping];
      if (!meaning) throw invalid("BAD_PING", "ping must be START, SUCCESS, FAIL or LOG");
      pingJob(deps, name, run, meaning, exitStatus);
      return {};
    },
  };
}
