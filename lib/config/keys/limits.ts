// The keys of `limits`, `priority`, `affinity` and `isolation`.
import { PRIORITIES } from "../../os/confinement.ts";
import { key, section } from "../key.ts";
import {
  decimal,
  duration,
  either,
  flag,
  integer,
  isMap,
  keyword,
  listOf,
  named,
  oneOf,
  scalar,
  type Type,
  text,
} from "../values.ts";

const MAX_CORES = 1024;
const GROUPS = ["critical", "agents", "workers"] as const;

/** "none" lifts a limit that a profile would set. */
function orNone(amount: Type<number>): Type<number | "none"> {
  return either((value) => keyword(value) === "none", oneOf("none"), amount);
}

export const limitKeys = {
  max_memory_mb: key(orNone(integer(1, 2 ** 30)), "Memory, in units of 1,048,576 bytes, or `none`"),
  max_cpu_percent: key(
    orNone(decimal(1, 100 * MAX_CORES)),
    "CPU use as a percentage of one core, so 200 is two cores. Or `none`",
  ),
  max_handles: key(orNone(integer(16, 2 ** 30)), "Open files, sockets and so on: at least 16, or `none`"),
  max_processes: key(
    orNone(integer(1, 1_000_000)),
    "The number of processes, or `none`. Threads do not count, and a shell that wraps the command does",
  ),
  on_limit: key(
    oneOf("warn", "restart", "enforce"),
    "[What a breach does](../how-to/limits.md#choose-what-happens-at-a-limit): `warn`, `restart` or `enforce`",
    { field: "onLimit", default: "enforce" },
  ),
  cpu_window: key(duration(1000, 3_600_000), "CPU use is judged by its mean over this time", {
    field: "cpuWindowMs",
    default: "10s",
  }),
};

const limits = section(
  {
    profile: key(
      text,
      "The [profile](../how-to/limits.md#profiles) to start from. The other keys override it",
    ),
    ...limitKeys,
  },
  { id: "limits", hints: { priority: "belongs beside `limits`, not in it" } },
);

const affinity = either(
  (value) => typeof value === "string" && !/^\d+$/.test(value),
  scalar(
    `one of ${GROUPS.join(", ")}, or a list of cores such as [0, 1]`,
    (value) => GROUPS.find((group) => group === keyword(value)),
    { enum: GROUPS },
  ),
  listOf(integer(0, MAX_CORES - 1)),
);

export const resourceKeys = {
  limits: key(
    either(isMap, limits, text),
    "A [profile's](../how-to/limits.md#profiles) name, or a [map](#limits)",
    {
      examples: ["agent_loops", "io_workers", "cpu_workers", "services", "system_supervisor", "none"],
    },
  ),
  priority: key(
    oneOf(...PRIORITIES),
    "Its [CPU priority](../how-to/limits.md#priority-and-affinity): `idle`, `below_normal`, `normal`, `above_normal` or `high`",
    { defaultText: "Heartwood's own", restarts: true },
  ),
  affinity: key(affinity, "A list of cores, or a group of them: `critical`, `agents` or `workers`", {
    defaultText: "Any core",
    restarts: true,
  }),
};

export const profileKeys = { ...limitKeys, priority: resourceKeys.priority };

export const overallCapKeys = {
  max_memory_gb: key(decimal(0.01, 2 ** 20), "Past this much memory, the largest family is killed", {
    field: "memoryGb",
  }),
  max_processes: key(integer(1, 1_000_000), "Past this many, the family that has grown most is killed", {
    field: "processes",
  }),
  enabled: key(flag, "With `false`, both caps are off", { field: "enabled", default: true }),
};

export const isolationKeys = {
  job_objects: key(
    section(overallCapKeys),
    "[Caps](../how-to/limits.md#overall-caps) on all children, workers and jobs together, on every system",
  ),
  resource_limits: key(
    named(section(profileKeys)),
    "[Profiles](../how-to/limits.md#profiles) by name. One with a built-in name changes only the keys that it gives",
  ),
};
