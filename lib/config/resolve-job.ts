import { MAX_DATA_BYTES, tooLarge } from "../tasks/limits.ts";
import { AT_START, cronProblem, isAtStart } from "./cron.ts";
import { fieldsOf } from "./key.ts";
import { type JobInput, jobKeys } from "./keys/job.ts";
import { resolveResourceControls } from "./limits.ts";
import {
  refuserOf,
  resolveEnvironment,
  resolveLogs,
  resolveStop,
  type Scope,
  within,
} from "./resolve-common.ts";
import { resolveSpend } from "./resolve-spend.ts";
import { isWatched, type JobConfig, type JobTask } from "./types.ts";

const MAX_JOBS = 1000;

const PROCESS_KEYS = [
  "cwd",
  "env",
  "env_file",
  "user",
  "logs",
  "stop",
  "limits",
  "priority",
  "affinity",
  "spend",
] as const;

function resolveTask(scope: Scope, input: NonNullable<JobInput["task"]>): JobTask {
  const { pool = "", name = "", data: json = "null", group = "", priority = 0 } = input;
  const pools = Object.keys(scope.top.worker_pools ?? {});
  if (!pool || !name)
    scope.report([], "needs both pool and name, as in {pool: reports, name: digest}", "pool", "name");
  else if (!pools.includes(pool) && !scope.invalid.covers(["worker_pools", pool]))
    scope.report("pool", `"${pool}" is not in worker_pools${scope.suggest(pool, () => pools)}`);
  const bytes = Buffer.byteLength(json);
  if (bytes > MAX_DATA_BYTES) scope.report("data", `is too large: ${tooLarge("it", bytes)}`);
  return { pool, name, json, group, priority };
}

function resolveJob(scope: Scope, name: string, input: JobInput): JobConfig {
  const refuse = refuserOf(scope, input);
  const { command = null, schedule = null } = input;
  const problem = schedule !== null && cronProblem(schedule);
  if (problem) scope.report("schedule", problem);
  if (schedule === null)
    refuse(["timezone", "catch_up", "grace"], "has no effect without `schedule`", "schedule");
  if (isAtStart(schedule)) refuse(["timezone", "catch_up"], `has no effect with ${AT_START}`, "schedule");
  const task = input.task ? resolveTask(within(scope, "task"), input.task) : null;
  const watched = isWatched({ command, task });
  if (watched) {
    if (isAtStart(schedule) || schedule?.includes("~"))
      refuse(
        ["schedule"],
        "does not say when it is due, which a job that runs elsewhere must",
        "command",
        "task",
      );
    const why = "has no effect: with no command, the job runs elsewhere";
    refuse([...PROCESS_KEYS, "overlap", "catch_up"], why, "command", "task");
  } else if (task && command !== null) refuse(["task"], "cannot go with command; choose one");
  else if (task) {
    refuse(PROCESS_KEYS, "has no effect on a job that submits a task, since the pool's workers run it");
    refuse(
      ["overlap"],
      "has no effect on a job that submits a task; give the task a `group`, and its pool `max_per_group: 1`",
    );
  }
  return {
    name,
    ...fieldsOf(jobKeys, input),
    task,
    // A submit that waits for the pool-manager must not cost the next due time its own.
    ...(task && { overlap: "allow" }),
    // A job that Heartwood runs needs no grace, since its run can be seen however long it takes.
    graceMs: input.grace ?? (watched ? jobKeys.grace.defaultValue : null),
    owner: input.owner ?? "",
    ...resolveEnvironment(scope.top, input),
    ...resolveResourceControls(scope, input),
    ...resolveSpend(scope, input),
    stop: resolveStop(scope.top, input.stop),
    logs: resolveLogs(scope.top, input.logs),
  };
}

export function resolveJobs(scope: Scope): JobConfig[] {
  const inputs = Object.entries(scope.top.jobs ?? {});
  if (inputs.length > MAX_JOBS) scope.report("jobs", `holds more than ${MAX_JOBS} jobs`);
  return inputs.map(([name, input]) => resolveJob(within(scope, "jobs", name), name, input));
}
