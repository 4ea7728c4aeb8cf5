// The keys that programs, pools and jobs share.
import { type Input, key, section } from "../key.ts";
import {
  command,
  converted,
  decimal,
  duration,
  either,
  flag,
  integer,
  isMap,
  keyword,
  listOf,
  mapOf,
  oneOf,
  pathTemplate,
  signal,
  size,
  text,
  word,
  YEARS_MS,
} from "../values.ts";

export const restartCount = integer(0, 1_000_000);
export const variables = mapOf(/^[^=\0]+$/, "is not a valid variable name", word);
export const envFiles = listOf(pathTemplate);

export const executionKeys = {
  cwd: key(pathTemplate, "The folder that it runs in", {
    field: "cwd",
    default: ".",
    defaultText: "The file's folder",
    restarts: true,
  }),
  env: key(variables, "Variables for its [environment](#environment)", { restarts: true }),
  env_file: key(envFiles, "A file of variables, or a list of such files", { restarts: true }),
  user: key(text, "A name or uid to run as. Heartwood must run as root", { field: "user", restarts: true }),
};

export const owner = key(text, "Who is responsible for it. Its problems and incidents carry this name");
export const enabled = key(flag, "With `false`, only `heartwood start PATH` starts it", {
  field: "enabled",
  default: true,
});

export const rotationKeys = {
  max_size: key(size, "The size at which a log is rotated", { field: "maxSizeBytes", default: "10MB" }),
  max_files: key(integer(1, 1000), "How many files are kept, the current one included", {
    field: "maxFiles",
    default: 5,
  }),
};

export const rotation = section(rotationKeys);
export const logs = key(rotation, "How its logs are rotated");

export const stopKeys = {
  signal: key(signal, "The signal that asks it to stop", {
    field: "signal",
    default: "SIGTERM",
    examples: ["SIGTERM", "SIGINT", "SIGQUIT", "SIGKILL"],
  }),
  command: key(
    command,
    "Runs in place of the signal, and gets `HEARTWOOD_PID`. If it fails, the signal is sent. It also [runs after a crash](processes.md#stop-commands-after-a-crash), without that variable",
    { field: "command" },
  ),
  target: key(
    oneOf("main", "family"),
    "Who gets the signal: the `main` process, or the whole `family` at once",
    { field: "target", default: "main" },
  ),
  timeout: key(duration(), "Past this, the family is killed", { defaultText: "`shutdown.sigkill_timeout`" }),
};

export const stop = key(section(stopKeys, { id: "stop" }), "[How it is stopped](#stop)");

const policy = oneOf("permanent", "transient", "temporary");
export const never = converted(oneOf("never"), () => null);

export const restartKeys = {
  policy: key(
    policy,
    "`permanent` always restarts, `transient` only after a failure, and `temporary` never",
    { field: "policy", default: "permanent" },
  ),
  max_restarts: key(restartCount, "How many restarts it is allowed in `max_restart_window`", {
    field: "maxRestarts",
    default: 5,
  }),
  max_restart_window: key(duration(1, YEARS_MS), "The time over which `max_restarts` counts", {
    field: "windowMs",
    default: "5m",
  }),
  backoff_base: key(decimal(1, 100), "After n restarts in the window it waits base^n seconds", {
    field: "backoffBase",
    default: 2,
  }),
  max_backoff: key(duration(), "The longest wait. 0 means no backoff", {
    field: "maxBackoffMs",
    default: "5m",
  }),
  delay: key(duration(), "A fixed wait before every restart, in place of the backoff", { field: "delayMs" }),
  on_exhausted: key(
    converted(oneOf("park", "escalate"), (choice) => choice === "escalate"),
    "What happens when it has used up `max_restarts`. `park` leaves it down as `failed`, and `escalate` fails its supervisor",
    { field: "escalate", default: "park" },
  ),
  recovery_timeout: key(
    either((value) => keyword(value) === "never", never, duration(1)),
    "How long Heartwood waits before it tries a `failed` child again, and how long the child must then stay up. With `never`, it does not try again",
    { field: "recoveryTimeoutMs", default: "60s" },
  ),
  fatal_exit_codes: key(
    listOf(integer(0, 255)),
    "Exit codes that make it `failed` at once. Heartwood does not try it again",
    {
      field: "fatalExitCodes",
      default: [],
    },
  ),
};

export const restart = either(
  isMap,
  section(restartKeys, { id: "restart" }),
  converted(policy, (policy): Input<typeof restartKeys> => ({ policy })),
);
