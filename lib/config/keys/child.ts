// The keys of a program and of a supervisor.

import * as z from "zod/mini";
import { LARGEST, SMALLEST, type TerminalSize } from "../../terminal/size.ts";
import { fieldsOf, type Input, key, section } from "../key.ts";
import { listenAddresses } from "../listen.ts";
import { meantBy } from "../suggestions.ts";
import {
  command,
  converted,
  duration,
  either,
  flag,
  integer,
  isHttpUrl,
  isMap,
  keyword,
  listOf,
  named,
  oneOf,
  parseAddress,
  path,
  pathTemplate,
  pattern,
  refined,
  scalar,
  type Type,
  target,
  text,
  YEARS_MS,
} from "../values.ts";
import { enabled, executionKeys, owner, restart, restartCount, rotationKeys, stop } from "./common.ts";
import { progress, rest } from "./guardrails.ts";
import { hooks } from "./hooks.ts";
import { resourceKeys } from "./limits.ts";
import { spend } from "./spend.ts";

export const MAX_REPLICAS = 10_000;
const MAX_CLIENTS = 1000;
export const STRATEGIES = ["one_for_one", "rest_for_one", "one_for_all"] as const;

export const probeKeys = {
  tcp: key(target("a port, or host:port", parseAddress), "`6400` or `host:6400`. It passes if it connects"),
  http: key(
    target("a URL such as http://127.0.0.1:8080/health", isHttpUrl),
    "A URL. It passes if a GET answers with a status below 400",
  ),
  grpc: key(
    target("a port or host:port, with /SERVICE after it if one is meant", (value) =>
      parseAddress(value.split("/")[0] ?? ""),
    ),
    "`6400` or `host:6400/SERVICE`. It passes if `grpc.health.v1` answers SERVING",
  ),
  command: key(command, "It passes if it exits with 0, in the child's folder and environment"),
};

export const readyKeys = {
  ...probeKeys,
  log: key(pattern, "A regular expression. It passes when a line of the log matches"),
  after: key(duration(), "It passes when this long has gone by"),
  heartbeat: key(flag, "With `true`, it passes at the first heartbeat"),
  notify: key(
    flag,
    "With `true`, it passes when the program sends `READY=1` by [systemd's notify protocol](../how-to/notify.md)",
  ),
  exit: key(
    flag,
    "With `true`, it passes when the program exits with 0. This makes it a set-up step, which is then done",
  ),
  timeout: key(duration(1), "Past this, the start has failed", {
    default: "60s",
    defaultText: "60 s; none for `exit` and `after`",
  }),
  interval: key(duration(10), "The time between probes", { defaultText: "From 20 ms, growing to 500 ms" }),
  delay: key(duration(), "The wait before the first probe. It counts toward a `timeout` that you set", {
    defaultText: "None",
  }),
};

const readyWord = scalar(
  "exit, heartbeat, notify, or a map such as {tcp: 8080}",
  (value): Input<typeof readyKeys> | undefined => {
    const name = keyword(value);
    return name === "exit" || name === "heartbeat" || name === "notify" ? { [name]: true } : undefined;
  },
  { enum: ["exit", "heartbeat", "notify"] },
);

export const healthKeys = {
  ...probeKeys,
  interval: key(duration(10), "The time between probes", { field: "intervalMs", default: "10s" }),
  timeout: key(duration(1), "Past this, a probe has failed", { field: "timeoutMs", default: "5s" }),
  failures: key(integer(1, 1000), "After this many in a row, the child has failed", {
    field: "failures",
    default: 3,
  }),
  delay: key(duration(), "The wait before the first probe", { field: "delayMs", defaultText: "`interval`" }),
};

export const heartbeatKeys = {
  interval: key(duration(10), "The time between heartbeats", { default: "10s" }),
  timeout: key(
    duration(10),
    "Heartwood restarts it after this long without a heartbeat. If you set only one of the two keys, the other is adjusted to fit",
    { default: "30s" },
  ),
};

const ttyKeys = {
  columns: key(integer(SMALLEST.columns, LARGEST.columns), "Its width while nobody is attached", {
    field: "columns",
    default: 120,
  }),
  rows: key(integer(SMALLEST.rows, LARGEST.rows), "Its height while nobody is attached", {
    field: "rows",
    default: 40,
  }),
};
const tty = converted(either(isMap, section(ttyKeys), flag), (given): TerminalSize | null =>
  given === false ? null : fieldsOf(ttyKeys, given === true ? {} : given),
);

const watchedPath = refined(path, (given) => !given.includes("*"), "takes files and folders, not patterns");
const glob = refined(
  path,
  (given) => !given.startsWith("!") && given.length <= 4096,
  "must not begin with !, or have more than 4,096 characters",
);
const logFile = key(path, "Puts the log elsewhere", { defaultText: "In the state folder" });
const dependsOn = key(
  listOf(text),
  "The children that must be ready before it starts: earlier siblings, or paths of children that start earlier. It keeps running if they fail later",
);

export const programKeys = {
  command: key(
    command,
    "What to run. A list runs directly. A string runs through `/bin/sh`, which a simple command then replaces. [Windows](platforms.md#windows) differs",
    { required: true, restarts: true },
  ),
  ...executionKeys,
  replicas: key(integer(0, MAX_REPLICAS), "That many copies, named `PATH.1`, `PATH.2`, … At most 10,000", {
    field: "replicas",
  }),
  port: key(integer(1, 65535), "Sets `PORT`, one higher for each replica", { field: "port", restarts: true }),
  listen: key(
    listenAddresses,
    "[Sockets that Heartwood holds](../how-to/deploy.md) and hands to every run: a port on loopback, `host:port`, a socket's path, or a list of up to 6. It sets `PORT`",
    { field: "listen", default: [], restarts: true },
  ),
  restart: key(restart, "`permanent`, `transient`, `temporary`, or a [map](#restart)", {
    default: "permanent",
  }),
  replace: key(
    oneOf("stop_first", "start_first"),
    "How a restart or a reload replaces a run that works. With `stop_first`, the old run ends first. With `start_first`, the [new run starts beside it](../how-to/supervision.md#start-the-new-run-first), and the old one stays unless the new one gets ready",
    { field: "replace", default: "stop_first" },
  ),
  ready: key(
    either(isMap, section(readyKeys, { id: "ready" }), readyWord),
    "When it counts as started: `exit`, `heartbeat`, `notify`, or a [map](#ready-and-health)",
    {
      defaultText: "At once; with `listen`, when it takes connections and passes any `health.http`",
      restarts: true,
    },
  ),
  health: key(
    section(healthKeys, { id: "health" }),
    "A [probe](#ready-and-health) that is repeated while it runs",
  ),
  heartbeat: key(
    either(isMap, section(heartbeatKeys), flag),
    "Whether it must send heartbeats. A map of the keys below also means `true`",
    { default: false, restarts: true },
  ),
  progress,
  rest,
  depends_on: dependsOn,
  stop,
  hooks,
  pid_file: key(pathTemplate, "Where a program that daemonises writes its main process's pid", {
    field: "pidFile",
    restarts: true,
  }),
  watch: key(
    listOf(watchedPath),
    "Files and folders whose change restarts it. `.git`, `node_modules`, `__pycache__`, its `pid_file` and Heartwood's own files are skipped. Restarts in quick succession are slowed",
    { field: "watch", default: [] },
  ),
  watch_ignore: key(
    listOf(glob),
    "Glob patterns for what `watch` skips. One with no `/`, such as `.*` or `*.tmp`, matches a name at any depth. Any other matches a path, as in `./data` or `src/**/*.test.js`",
    { field: "watchIgnore", default: [] },
  ),
  stdin: key(
    oneOf("closed", "open", "attach"),
    "`open` keeps a stdin for [`attach`](commands.md#attach). With `attach`, the child starts afresh for each client and runs only while that client is attached",
    { field: "stdin", default: "closed", restarts: true },
  ),
  max_clients: key(
    integer(1, MAX_CLIENTS),
    "With `stdin: attach`, how many clients can be attached at once. Each has a run of its own, and with more than 1 these are named `PATH.1`, `PATH.2`, … At most 1,000",
    { field: "maxClients", default: 1 },
  ),
  tty: key(
    tty,
    "Whether it runs on a [terminal](../how-to/terminals.md) of its own. A map of the keys below also means `true`",
    {
      field: "tty",
      default: false,
      restarts: true,
    },
  ),
  logs: key(section({ ...rotationKeys, file: logFile }), "Where its output is kept"),
  enabled,
  ...resourceKeys,
  spend,
  owner,
};

const program = section(programKeys, {
  id: "program",
  hints: {
    strategy: "belongs to a supervisor, which has `children`",
    max_restarts: "belongs under `restart` for a program, as in restart: {max_restarts: 3}",
    time_window: "belongs to a supervisor; a program has restart: {max_restart_window: 60s}",
  },
});

export const budgetKeys = {
  max_restarts: key(
    restartCount,
    "It gives up when its children need more restarts than this in `time_window`",
    {
      field: "maxRestarts",
      default: 5,
    },
  ),
  time_window: key(duration(1, YEARS_MS), "The time over which `max_restarts` counts", {
    field: "windowMs",
    default: "60s",
  }),
};

/** All but `children`, whose type holds this one. */
export const supervisorKeys = {
  strategy: key(
    text,
    "Who restarts when a child fails: that child (`one_for_one`), also those after it (`rest_for_one`), or all (`one_for_all`). Or a name in `supervision.strategies`",
    { default: "one_for_one", examples: STRATEGIES },
  ),
  ...budgetKeys,
  restart: key(
    restart,
    "How this supervisor itself restarts after it gives up. Its children do not inherit this. It is `permanent`, `transient`, `temporary`, or a [map](#restart)",
    { default: "permanent" },
  ),
  owner: key(text, "Who is responsible for it, and for its children that have no `owner`"),
  depends_on: dependsOn,
  enabled,
  spend,
};

export type ProgramInput = Input<typeof programKeys>;
export type SupervisorInput = Input<typeof supervisorKeys> & {
  readonly children?: Record<string, ChildInput>;
};
export type ChildInput = ProgramInput | SupervisorInput;

/** Also with `children` misspelt, so that this is the one error reported. */
function isSupervisor(value: unknown): boolean {
  if (!isMap(value)) return false;
  if ("children" in value) return true;
  return !("command" in value) && Object.keys(value).some((name) => meantBy(name, ["children"]));
}

export function children(): Type<Record<string, ChildInput>> {
  return named(
    either(
      isSupervisor,
      z.lazy(() => supervisor),
      program,
    ),
  );
}

const NOT_A_PROGRAM = "belongs to a program, and this has `children`, so it is a supervisor";

const supervisor: Type<SupervisorInput> = section(
  {
    children: key(children(), "Its children by name, in start order. This key makes it a supervisor", {
      required: true,
    }),
    ...supervisorKeys,
  },
  {
    id: "supervisor",
    hints: Object.fromEntries(Object.keys(programKeys).map((name) => [name, NOT_A_PROGRAM])),
  },
);
