import { randomUUID } from "node:crypto";
import type { Command } from "commander";
import {
  type Job,
  JobKind,
  JobOutcome,
  type JobRun,
  ListJobRunsResponseSchema,
  ListJobsResponseSchema,
  type RunJobResponse,
  RunJobResponseSchema,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { allItems } from "../../lib/client/paging.ts";
import { formatDuration } from "../../lib/config/units.ts";
import { toMs } from "../../lib/rpc/time.ts";
import { withConnection } from "../connection.ts";
import { CommandError } from "../exit.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { type Cell, table } from "../output/table.ts";
import { inert, print, printJson, quoted } from "../output/terminal.ts";
import { toTheSecond } from "../output/time.ts";
import { follow, type Supervisor, UNTIL_DONE, withSupervisor } from "../supervisor.ts";

const BAD_OUTCOMES = [JobOutcome.FAILED, JobOutcome.TIMED_OUT, JobOutcome.OVERDUE];

function outcomeCell({ outcome, count }: JobRun): Cell {
  const name = (JobOutcome[outcome] ?? "unknown").toLowerCase().replaceAll("_", " ");
  return {
    text: count > 1 ? `${name} ${count} times` : name,
    style: BAD_OUTCOMES.includes(outcome) ? "red" : undefined,
  };
}

function took({ duration }: JobRun): string {
  return duration ? formatDuration(toMs(duration) ?? 0) : "";
}

function renderJobs(jobs: readonly Job[]): string {
  if (jobs.length === 0) return "The config has no jobs.";
  const rows = jobs.map(
    ({ name, kind, schedule, timezone, stopped, resting, running, nextDueTime, lastRun }) => [
      name,
      (JobKind[kind] ?? "").toLowerCase(),
      `${schedule} ${timezone}`.trim(),
      stopped ? (resting ? "resting" : "stopped") : toTheSecond(nextDueTime),
      running > 0 ? String(running) : "",
      lastRun ? outcomeCell(lastRun) : running > 0 ? "" : "never ran",
      toTheSecond(lastRun?.endTime),
    ],
  );
  const urls = jobs.filter(({ pingUrl }) => pingUrl).map(({ name, pingUrl }) => [name, pingUrl]);
  return [
    table(["JOB", "KIND", "SCHEDULE", "NEXT", "RUNNING", "LAST", "AT"], rows),
    // A URL that is wrapped could not be copied.
    ...(urls.length > 0 ? [table(["JOB", "PING URL"], urls, Number.POSITIVE_INFINITY)] : []),
  ].join("\n\n");
}

function renderRuns(runs: readonly JobRun[]): string {
  if (runs.length === 0) return "It has never run.";
  const rows = runs.map((run) => [
    run.run > 0 ? String(run.run) : "",
    toTheSecond(run.dueTime),
    toTheSecond(run.startTime),
    took(run),
    outcomeCell(run),
    run.detail,
  ]);
  const latest = runs.find(({ run }) => run > 0);
  const lines = latest?.lastLines.length
    ? ["", `Last lines of run ${latest.run}:`, ...quoted(latest.lastLines)]
    : [];
  return [table(["RUN", "DUE", "STARTED", "TOOK", "OUTCOME", "DETAIL"], rows), ...lines].join("\n");
}

async function listJobs(supervisor: Supervisor, { json }: ClientOptions): Promise<void> {
  const jobs = await allItems("jobs", (pageToken) => supervisor.listJobs({ pageToken }));
  if (json) printJson(ListJobsResponseSchema, { jobs });
  else print(renderJobs(jobs));
}

async function listRuns(supervisor: Supervisor, name: string, { json }: ClientOptions): Promise<void> {
  const runs = await allItems("runs", (pageToken) => supervisor.listJobRuns({ name, pageToken }));
  if (json) printJson(ListJobRunsResponseSchema, { runs });
  else print(renderRuns(runs));
}

async function runJob(name: string, options: ClientOptions & { wait?: boolean }): Promise<void> {
  // With one id, asking a new supervisor again starts no second run.
  const request = { name, wait: options.wait, requestId: randomUUID() };
  let response: RunJobResponse | undefined;
  await withConnection(options, (connection) =>
    follow(connection, async (supervisor) => {
      response = await supervisor.runJob(request, UNTIL_DONE);
    }),
  );
  const run = response?.run;
  if (!run) throw new CommandError(`Heartwood shut down before ${name} had ended`);
  const isRunning = run.outcome === JobOutcome.RUNNING;
  if (options.json) printJson(RunJobResponseSchema, { run });
  else if (isRunning) print(`${inert(name)} has started, as run ${run.run}.`);
  else for (const line of quoted(run.lastLines)) print(line);
  if (isRunning) return;
  if (run.outcome !== JobOutcome.SUCCEEDED) throw new CommandError(`${name} ${run.detail}`);
  if (!options.json) print(inert(`${name} ${run.taskId ? run.detail : `succeeded in ${took(run)}`}.`));
}

export function jobCommands(program: Command): void {
  const jobs = program
    .command("jobs")
    .description("show the jobs, or one job's runs")
    .argument("[name]", "the job whose runs to show");
  withClientOptions(jobs).action((name: string | undefined, options: ClientOptions) =>
    withSupervisor(options, (supervisor) =>
      name === undefined ? listJobs(supervisor, options) : listRuns(supervisor, name, options),
    ),
  );
  const run = program
    .command("job")
    .description("run a job")
    .command("run")
    .description("start a run now")
    .argument("<name>", "the job")
    .option("--wait", "wait for its end, and exit 1 unless it succeeded");
  withClientOptions(run).action(runJob);
}
