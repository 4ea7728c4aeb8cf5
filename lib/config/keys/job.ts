import { attempt } from "../../errors.ts";
import { MAX_NAME_CHARACTERS } from "../../tasks/limits.ts";
import { type Input, key, section } from "../key.ts";
import { zoneNamed } from "../time-zone.ts";
import { command, duration, integer, oneOf, refined, scalar, text, YEARS_MS } from "../values.ts";
import { enabled, executionKeys, logs, owner, stop } from "./common.ts";
import { resourceKeys } from "./limits.ts";
import { spend } from "./spend.ts";

const timezone = scalar("a time zone such as Europe/Paris or UTC", (value) =>
  typeof value === "string" && zoneNamed(value) ? value : undefined,
);

/** Undefined for what YAML can hold and JSON cannot: .inf, .nan, and an alias that contains itself. */
function jsonOf(value: unknown): string | undefined {
  const finite = (_: string, inner: unknown): unknown => {
    if (typeof inner === "number" && !Number.isFinite(inner)) throw new RangeError("it is not finite");
    return inner;
  };
  return attempt(() => JSON.stringify(value, finite));
}

const label = refined(
  text,
  (given) => given.length <= MAX_NAME_CHARACTERS,
  `must have at most ${MAX_NAME_CHARACTERS} characters`,
);

const jobTaskKeys = {
  pool: key(text, "A pool in `worker_pools`", { required: true }),
  name: key(label, "The task's name", { required: true }),
  data: key(
    scalar("a value that JSON can hold", jsonOf, {}),
    "Its payload, in which no `${VAR}` is filled in",
    {
      defaultText: "`null`",
    },
  ),
  group: key(label, "Its [group](../how-to/model-work.md#share-a-pool-between-tenants)"),
  priority: key(integer(-(2 ** 31), 2 ** 31 - 1), "Higher goes first", { defaultText: "0" }),
};

export const jobKeys = {
  command: key(
    command,
    "What to run. Without it or `task`, the job [runs elsewhere and is watched](../how-to/jobs.md#jobs-that-run-elsewhere)",
    { field: "command" },
  ),
  task: key(
    section(jobTaskKeys),
    "A [task to submit](../how-to/jobs.md#jobs-that-submit-a-task), in place of a command",
  ),
  schedule: key(
    text,
    "A [cron line](schedules.md), or a name such as `@daily`. Without it, the job runs when asked",
    { field: "schedule" },
  ),
  timezone: key(timezone, "The schedule's [zone](schedules.md#time-zones), such as `Europe/Paris`", {
    field: "timezone",
    defaultText: "The machine's",
  }),
  catch_up: key(
    duration(0, YEARS_MS),
    "How long after a due time its run may still start. At least a second is always allowed",
    {
      field: "catchUpMs",
      default: "1m",
    },
  ),
  overlap: key(
    oneOf("skip", "allow"),
    "`skip` a due time while a run lasts, or `allow` up to 16 runs at once",
    { field: "overlap", default: "skip" },
  ),
  timeout: key(duration(1, YEARS_MS), "A run that lasts longer is stopped, and has failed", {
    field: "timeoutMs",
    defaultText: "None; 1 min for a `task` to be accepted",
  }),
  grace: key(duration(1, YEARS_MS), "The job is overdue if no run ends this soon after a due time", {
    default: "5m",
    defaultText: "5 min if watched, else none",
  }),
  logs,
  ...executionKeys,
  stop,
  enabled,
  ...resourceKeys,
  spend,
  owner,
};

export type JobInput = Input<typeof jobKeys>;
