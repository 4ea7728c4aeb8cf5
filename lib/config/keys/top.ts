// The keys of the file's top level.
import { isIP } from "node:net";
import { MAX_BASE_PORT, splitAddress } from "../../instance/endpoints.ts";
import { type Input, key, section } from "../key.ts";
import {
  duration,
  flag,
  integer,
  isHttpUrl,
  keyword,
  named,
  oneOf,
  path,
  refined,
  scalar,
  target,
} from "../values.ts";
import { budgetKeys, children, heartbeatKeys, STRATEGIES } from "./child.ts";
import { envFiles, restart, restartCount, rotation, variables } from "./common.ts";
import { incidentKeys } from "./incidents.ts";
import { jobKeys } from "./job.ts";
import { isolationKeys } from "./limits.ts";
import { poolKeys } from "./pool.ts";

export const strategyKeys = {
  type: key(oneOf(...STRATEGIES), "`one_for_one`, `rest_for_one` or `one_for_all`", {
    field: "strategy",
    default: "one_for_one",
  }),
  ...budgetKeys,
};

export const rootKeys = {
  ...strategyKeys,
  max_restarts: key(
    restartCount,
    "It gives up when its children need more restarts than this in `time_window`",
    {
      field: "maxRestarts",
      defaultText: "No limit",
    },
  ),
  on_exhausted: key(oneOf("restart", "exit"), "When it gives up: `restart` the tree, or `exit` with 1", {
    field: "onExhausted",
    default: "restart",
  }),
};

const supervisionKeys = {
  root_supervisor: key(section(rootKeys), "The supervisor of the top-level `children`"),
  strategies: key(named(section(strategyKeys)), "Named settings, for a supervisor's `strategy`"),
};

export const shutdownKeys = {
  timeout: key(duration(1), "The limit on a whole shutdown", {
    field: "timeoutMs",
    defaultText: "60 s, or what the stop timeouts add up to",
  }),
  task_drain_timeout: key(duration(), "How long running tasks get to finish", {
    field: "drainTimeoutMs",
    default: "30s",
  }),
  sigkill_timeout: key(duration(), "The default `stop.timeout`", { default: "10s" }),
};

const ipAddress = scalar("an IP address, such as 127.0.0.1", (value) => {
  if (keyword(value) === "localhost") return "127.0.0.1";
  return typeof value === "string" && isIP(value) !== 0 ? value : undefined;
});

const host = scalar("a host's name or IP address, with no port", (value) =>
  typeof value === "string" && (isIP(value) !== 0 || splitAddress(value)?.host === value) ? value : undefined,
);

const tlsKeys = {
  cert: key(path, "A PEM file of the certificate with its chain", { required: true }),
  key: key(path, "A PEM file of its key, with no passphrase", { required: true }),
  ca: key(
    path,
    "The CA of the certificates on both sides. Without it, Heartwood's own clients trust what is in `cert`",
  ),
  mutual: key(flag, "Whether a client needs a certificate from that CA", {
    defaultText: "`true` if there is a `ca`",
  }),
  client_cert: key(
    path,
    "The certificate that services, local commands and children present under mutual TLS",
    {
      defaultText: "`cert`",
    },
  ),
  client_key: key(path, "The key of `client_cert`", { defaultText: "`key`" }),
};

export const apiKeys = {
  port: key(integer(1, MAX_BASE_PORT), "The [base port](api.md#ports)", {
    field: "port",
    defaultText: "7700, or a free one",
  }),
  bind: key(ipAddress, "The address to listen on. Beyond loopback it needs `tls` or `insecure`", {
    field: "bind",
    default: "127.0.0.1",
  }),
  host: key(host, "The name in URLs and in children's addresses. It must lead to this machine", {
    defaultText: "From `bind`",
  }),
  insecure: key(flag, "With `true`, tokens may cross the network unencrypted"),
  tls: key(section(tlsKeys), "[Encrypts](../how-to/security.md#tls) every port"),
};

export const sweepInterval = key(
  duration(10, 86_400_000),
  "The time between [sweeps](problems.md#the-sweep)",
  { default: "5s" },
);

const stateDir = refined(
  path,
  (folder) => !folder.includes("${"),
  "cannot hold a ${VAR}; write the path, or set HEARTWOOD_STATE_DIR",
);

export const topKeys = {
  children: key(
    children(),
    "The root's children by name, in start order: [programs](#a-program) and [supervisors](#a-supervisor)",
  ),
  worker_pools: key(
    named(section(poolKeys, { id: "pool" })),
    "[Pools](#a-pool) of workers that run tasks, by name",
  ),
  jobs: key(
    named(
      section(jobKeys, {
        id: "job",
        hints: { hooks: "belongs to a program; for a job, put those steps in its command" },
      }),
    ),
    "[Jobs](#a-job), which run on a schedule or when asked, by name",
  ),
  env: key(variables, "Variables for every child's [environment](#environment)"),
  env_file: key(envFiles, "A file of variables for every child, or a list of such files"),
  login_env: key(
    oneOf("path", "all", "none"),
    "What children get from the login shell: `path`, `all` or `none`",
    { default: "path" },
  ),
  restart: key(
    restart,
    "The default for every child: `permanent`, `transient`, `temporary`, or a [map](#restart)",
  ),
  logs: key(rotation, "Defaults for every child, pool and job"),
  heartbeat: key(
    section({ ...heartbeatKeys, check_interval: sweepInterval }),
    "Defaults for the children that have `heartbeat`",
  ),
  incidents: key(section(incidentKeys), "Who is told of failures that restarting has not fixed"),
  require_owner: key(flag, "Opens an incident for each program, pool and job that has no `owner`", {
    default: false,
  }),
  deadman_url: key(
    target("a URL such as https://example.org/ping", isHttpUrl),
    "A URL that Heartwood requests up to five times a minute, so that [an outside monitor notices when it is down](../how-to/monitoring.md#notice-when-heartwood-itself-is-down)",
  ),
  supervision: key(
    section(supervisionKeys, { id: "supervision" }),
    "The [root's settings, and named strategies](#supervision)",
  ),
  shutdown: key(section(shutdownKeys), "How long a shutdown may take"),
  api: key(section(apiKeys, { id: "api" }), "[Where and how the services listen](#api)"),
  isolation: key(
    section(isolationKeys, { id: "isolation" }),
    "[Profiles of limits, and overall caps](#isolation)",
  ),
  state_dir: key(stateDir, "The state folder", { default: ".heartwood" }),
};

const ANOTHER_TOOLS =
  "is not a known key; did you mean children? If this is another tool's file, `heartwood import` translates it";

export const configSchema = section(topKeys, { hints: { apps: ANOTHER_TOOLS, processes: ANOTHER_TOOLS } });

export type ConfigInput = Input<typeof topKeys>;
