import { once } from "node:events";
import { readdirSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { inspect } from "node:util";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { expect, test } from "vitest";
import { signToken } from "../../lib/access/tokens.ts";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { PROXIED } from "../../services/gateway/http/proxied.ts";
import { ROUTES } from "../../services/gateway/http/routes.ts";
import { createPools, poolOf, sized, startPools } from "../support/pools.ts";
import { ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Who may call each RPC besides an admin. It is stated here a second time, so that no rule changes unseen. */
const RULES = {
  SupervisorService: {
    read: `GetInstance ListChildren SyncChildren ListProblems WaitStarted ExplainChild ReadLogs ListLogLines
      WatchEvents ListJobs ListJobRuns ListSpend
      Diagnose GetScreen WatchScreen`,
    "read pool": "RedeemToken",
    "pool child": "ReportSpend",
    child: "RestSelf RestartSelf",
    "": `ResetSpend RecordSums StartChild StopChild RestartChild AddChild RemoveChild ScaleChild SignalChild Reload Attach SendKeys RunJob
      PingJob RecordLostCommands CreateToken ListTokens RevokeToken RotateSecret Upgrade Shutdown ManageWorkers
      FollowTokens ExportConfig`,
  },
  HeartbeatService: {
    read: "ListHeartbeats ReadHistory Sweep GetSweep ListVerdicts",
    child: "Beat",
    "": "Census RecordUsage Relay Judge",
  },
  RestartService: {
    read: "ListHistories ListIncidents ListSinks ListMutes",
    "": "Decide ReportTroubles TestSinks AcknowledgeIncidents CreateMute DeleteMute",
  },
  PoolService: {
    "read pool child": "GetTask WaitTasks",
    "read pool": "ListTasks ListPools",
    "pool child": "SubmitTasks SubmitInTurn Work",
    "": "CancelTask RetryTask DiscardTask ChangeTasks DiscardLostTasks",
  },
  RouterService: { child: "SendCommand Publish Exchange", "read child": "Subscribe" },
};

const ALLOWED = new Map(
  Object.entries(RULES).flatMap(([service, rules]) =>
    Object.entries(rules).flatMap(([scopes, methods]) =>
      methods.split(/\s+/).map((method) => [`${service}.${method}`, ["admin", ...scopes.split(" ")]]),
    ),
  ),
);
const nameOf = (method) => `${method.parent.name}.${method.name}`;
const RPCS = PROXIED.flatMap(([peer, service]) => service.methods.map((method) => ({ peer, method })));
const NO_ANSWER = /UNREACHABLE|TIMED_OUT|BREAKER_OPEN/;
const REFUSALS = ["NO_TOKEN", "BAD_TOKEN", "WRONG_SCOPE", "WRONG_POOL"];

function tokensOf(project) {
  const secret = project.read(".heartwood/secret").trim();
  const own = { path: "steady", run: 1_000_000 };
  return {
    none: "",
    foreign: signToken("another instance's secret", { scope: "admin" }),
    ping: signToken(secret, { scope: "ping", ...own }),
    read: signToken(secret, { scope: "read" }),
    pool: signToken(secret, { scope: "pool", pool: "mine" }),
    child: signToken(secret, { scope: "child", ...own }),
    admin: project.token,
  };
}

function expected(method, holder) {
  if (ALLOWED.get(nameOf(method))?.includes(holder)) return "let in";
  return { none: "NO_TOKEN", foreign: "BAD_TOKEN" }[holder] ?? "WRONG_SCOPE";
}

/** It names the pool token's own pool, an installation that is not there and a secret that is too short, so that it changes nothing. */
const REQUEST = { pool: "mine", id: "mine.1.0", installDir: "/nowhere", dryRun: true, secret: "short" };

async function overGrpc(project, { peer, method }, token, request = REQUEST) {
  const call = project.client(peer, method.parent)[method.localName];
  const opened = new AbortController();
  const options = { token, deadlineMs: 60_000, signal: opened.signal, onOpen: () => opened.abort() };
  try {
    if (method.methodKind === "unary") await call(request, options);
    else
      for await (const _ of call(
        method.methodKind === "bidi_streaming" ? (async function* () {})() : request,
        options,
      ));
  } catch (error) {
    if (REFUSALS.includes(error.reason) && !opened.signal.aborted) return error.reason;
    if (NO_ANSWER.test(error.reason)) throw error;
  }
  return "let in";
}

async function overConnect(transport, { method }, token) {
  const call = createClient(method.parent, transport)[method.localName];
  const options = { headers: token ? { authorization: `Bearer ${token}` } : {}, timeoutMs: 60_000 };
  try {
    if (method.methodKind === "unary") await call(REQUEST, options);
    else for await (const _ of call(REQUEST, options)) break;
  } catch (error) {
    const reason = error.metadata.get("heartwood-reason");
    if (reason === null || REFUSALS.includes(reason) || NO_ANSWER.test(reason))
      return reason ?? error.message;
  }
  return "let in";
}

test("every RPC in the contracts has a rule here", async () => {
  const files = readdirSync(join(ROOT, "gen"), { recursive: true }).filter((name) => name.endsWith("_pb.ts"));
  const modules = await Promise.all(files.map((file) => import(join(ROOT, "gen", file))));
  const services = modules.flatMap(Object.values).filter((each) => each?.kind === "service");
  const all = services.flatMap((service) => service.methods.map(nameOf)).sort();
  expect([...ALLOWED.keys()].sort()).toEqual(all);
  expect(RPCS.map(({ method }) => nameOf(method)).sort()).toEqual(all);
});

test("every RPC and HTTP route lets in the scopes of its rule, and no other", async () => {
  const outside = { module: undefined };
  const project = await startPools(
    { mine: outside, theirs: outside },
    { children: { steady: { command: "sleep 1000" } }, jobs: { backup: { schedule: "0 3 1 1 *" } } },
  );
  const tokens = tokensOf(project);
  const origin = `http://${project.address("gateway", "http")}`;
  const transport = createConnectTransport({ baseUrl: origin, httpVersion: "1.1" });

  const [seen, wanted] = [{}, {}];
  // One RPC at a time: hundreds of calls at once could keep a busy machine past the gateway's deadlines.
  for (const rpc of RPCS) {
    const { method } = rpc;
    const calls = Object.entries(tokens).map(async ([holder, token]) => {
      // The test's own clean-up makes this call.
      if (method.name === "Shutdown" && holder === "admin") return;
      const key = `${nameOf(method)} as ${holder}`;
      wanted[key] = expected(method, holder);
      seen[key] = await overGrpc(project, rpc, token);
      // Connect has no two-way streams, and shows nothing of a one-way stream that is open and idle.
      if (
        method.methodKind === "bidi_streaming" ||
        (method.methodKind !== "unary" && wanted[key] === "let in")
      )
        return;
      wanted[`${key}, by Connect`] = wanted[key];
      seen[`${key}, by Connect`] = await overConnect(transport, rpc, token);
    });
    await Promise.all(calls);
  }
  expect(seen).toEqual(wanted);

  const id = await poolOf(project, "theirs").submit("echo", 1);
  const named = { pool: "theirs", id, tasks: [{ name: "echo" }] };
  for (const rpc of RPCS.filter(({ method }) =>
    ["SubmitTasks", "GetTask", "ListTasks"].includes(method.name),
  ))
    expect(await overGrpc(project, rpc, tokens.pool, named), `${rpc.method.name} of another pool`).toBe(
      "WRONG_POOL",
    );
  // A ping URL lets its holder speak for a job, so a reader is not shown it.
  expect((await project.supervisor.listJobs({}, { token: tokens.read })).jobs[0].pingUrl).toBe("");

  const everyone = Object.keys(tokens);
  const json = { method: "POST", body: "{}", headers: { "content-type": "application/json" } };
  const routes = {
    ping: [["ping"], (token) => [`/ping/${token || "none"}`]],
    otlp: [["child"], () => ["/v1/metrics", json]],
    metrics: [["none", "read", "admin"], () => ["/metrics"]],
    dashboard: [everyone, () => ["/dashboard/app.js"]],
    "front page": [everyone, () => ["/"]],
    call: [["read", "admin"], () => ["/heartwood.supervisor.v1.SupervisorService/GetInstance", json]],
  };
  expect(Object.keys(routes)).toEqual(ROUTES);
  for (const [route, [allowed, requestOf]] of Object.entries(routes)) {
    const letIn = [];
    for (const [holder, token] of Object.entries(tokens)) {
      const [path, init] = requestOf(token);
      const headers = { ...init?.headers, authorization: `Bearer ${token}` };
      const response = await fetch(origin + path, { ...init, headers });
      await response.arrayBuffer();
      expect([200, 401, 403], `${route} as ${holder}`).toContain(response.status);
      if (response.ok) letIn.push(holder);
    }
    expect(letIn, route).toEqual(allowed);
  }
  for (const name of SERVICE_NAMES.filter((each) => each !== "gateway")) {
    const url = `http://${project.address(name, "http")}`;
    expect([(await fetch(`${url}/metrics`)).status, (await fetch(`${url}/`)).status]).toEqual([200, 404]);
    const [rebound] = await once(get(`${url}/metrics`, { headers: { host: "rebound.example" } }), "response");
    expect(rebound.resume().statusCode, name).toBe(403);
  }
});

test("a secret in a child's environment is in no reply, event, metric or incident", async () => {
  const MARK = "hunter2";
  const env = { PLANTED: `${MARK}-env`, INHERITED_TOO: "${INHERITED}" };
  const once = { restart: { max_restarts: 0, recovery_timeout: "never" } };
  const sleeper = { command: "sleep 1000", ...once };
  const unready = (probe) => ({ ...sleeper, ready: { ...probe, timeout: "300ms" } });
  const children = {
    steady: {
      command: ["sh", "-c", 'echo "$0" > seen; exec sleep 1000', "${PLANTED} ${FROM_FILE} ${INHERITED_TOO}"],
    },
    crashes: { command: ["sh", "-c", "exit 3", "${PLANTED}"], ...once },
    "no-command": { command: ["/${PLANTED}"], ...once },
    "no-cwd": { ...sleeper, cwd: "${FROM_FILE}" },
    "no-env-file": { ...sleeper, env_file: "${INHERITED}" },
    "no-pid-file": { ...sleeper, pid_file: "${PLANTED}", ready: { after: "1ms", timeout: "300ms" } },
    "no-http": unready({ http: "http://127.0.0.1:${CLOSED}/${PLANTED}" }),
    "no-tcp": unready({ tcp: "${PLANTED}" }),
    "no-grpc": unready({ grpc: "127.0.0.1:${CLOSED}/${PLANTED}" }),
    "no-probe": unready({ command: ["/${PLANTED}"] }),
  };
  const failing = Object.keys(children).slice(1);
  const pools = {
    mine: sized(1),
    "no-exec": { module: undefined, exec: ["/${PLANTED}"], max_attempts: 1, ...sized(1) },
  };
  const project = await createPools(pools, undefined, { "secrets.env": `FROM_FILE=${MARK}-file` });
  const config = (planted) => ({
    ...JSON.parse(project.read("heartwood.yaml")),
    env: { ...env, PLANTED: planted, CLOSED: String(project.port + 20) },
    env_file: "secrets.env",
    children,
    jobs: { report: { command: ["/${PLANTED}"] } },
    incidents: {
      sinks: [
        { pool: "mine", task: "echo" },
        { webhook: "http://127.0.0.1:${CLOSED}/${PLANTED}", secret: "${FROM_FILE}" },
      ],
    },
  });
  project.configure(config(env.PLANTED));
  project.env.INHERITED = `${MARK}-shell`;
  const said = [await project.up()];
  const keep = (promise) =>
    promise
      .catch((error) => error)
      .then((reply) =>
        said.push(inspect(reply, { depth: null, maxArrayLength: null, maxStringLength: null })),
      );

  const { supervisor } = project;
  await keep(
    supervisor.addChild({
      path: "added",
      definition: { command: ["/${OWN}"], env: { OWN: `${MARK}-added` }, ...once },
    }),
  );
  await keep(supervisor.runJob({ name: "report" }));
  await keep(poolOf(project, "no-exec").run("any", 1));
  for (const path of [...failing, "added"]) await project.untilState(path, "failed");
  expect(project.read("seen")).toBe(`${MARK}-env ${MARK}-file ${MARK}-shell\n`);
  project.configure(config(`${MARK}-changed`));
  await keep(supervisor.reload({ dryRun: true }));
  await until("the incidents have been delivered to the pool", async () => {
    const { tasks } = await poolOf(project, "mine").client.listTasks({ pool: "mine" });
    return tasks.length >= failing.length + 3 && tasks;
  }).then((tasks) => Promise.all(tasks.map(({ id }) => keep(poolOf(project, "mine").get(id)))));

  const paths = Object.keys(await project.children());
  for (const { peer, method } of RPCS.filter(({ method }) => ALLOWED.get(nameOf(method)).includes("read"))) {
    if (method.name === "Subscribe") continue;
    const call = project.client(peer, method.parent)[method.localName];
    for (const path of method.input.field.path ? ["", ...paths] : Object.keys(pools)) {
      const reply = call({ path, pool: path, name: "report", noFollow: true }, { deadlineMs: 60_000 });
      const gather = async () => {
        const messages = [];
        for await (const message of reply)
          messages.push(
            message,
            message.lines?.map((line) =>
              Object.values(line).map((part) =>
                part instanceof Uint8Array ? Buffer.from(part).toString() : "",
              ),
            ),
          );
        return messages;
      };
      await keep(method.methodKind === "unary" ? reply : gather());
    }
  }
  for (const name of SERVICE_NAMES) said.push(await project.metrics(name));

  const lines = said.join("\n").split("\n");
  expect(lines.filter((line) => line.includes(MARK))).toEqual([]);
  // What was gathered does tell of these failures, in the config's own words.
  expect(lines.filter((line) => line.includes("${PLANTED}")).length).toBeGreaterThan(10);
});
