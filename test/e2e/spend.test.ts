import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { SpendState } from "../../gen/heartwood/supervisor/v1/spend_pb.ts";
import { poolOf } from "../support/pools.ts";
import { problemsOf, untilProblems } from "../support/problems.ts";
import { needProgram } from "../support/programs.ts";
import { Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";
import { untilIncidents } from "../support/verdicts.ts";

/** It leaves its ping URL and token in a file, and says when it starts and how it stops. */
const AGENT = `name=$(basename "$HEARTWOOD_PATH")
trap 'echo stopped >> $name.log; exit 0' TERM
echo started >> $name.log
echo "$HEARTWOOD_PING_URL $HEARTWOOD_TOKEN" > $name.new; mv $name.new $name.keys
sleep 1000 & wait`;

const usd = (max, per = "1h", more = {}) => ({ usd: { max, per, ...more } });

async function keysOf(project, name) {
  const [url, token] = (await until(`${name} has started`, () => project.lines(`${name}.keys`)[0])).split(
    " ",
  );
  return { url, token };
}

async function sumsOf(project) {
  const { spend } = await until("the supervisor answers", () => project.supervisor.listSpend({}));
  return Object.fromEntries(spend.map(({ path, meter, spent }) => [`${path} ${meter}`, spent]));
}

test("a limit warns, stops what is under it, and outlasts a crash, a rename and `down`", async () => {
  const agent = { command: ["sh", "agent.sh"] };
  const configOf = (name) => ({
    children: {
      [name]: { owner: "night", spend: usd(1), children: { a: agent, b: agent } },
      brief: { ...agent, spend: usd(1, "2s") },
    },
  });
  const project = await Project.start(configOf("team"), { "agent.sh": AGENT });
  const [a, b, brief] = await Promise.all(["a", "b", "brief"].map((name) => keysOf(project, name)));
  const report = async ({ url }, rest) => (await fetch(`${url}/spend/${rest}`)).status;

  for (const bad of [
    "usd/-1",
    "usd/NaN",
    "usd/1e13",
    "usd/Infinity",
    "usd",
    "u%20d/1",
    "usd/1?ID=call-1",
    "usd/1?id=one&id=two",
    `usd/1?id=${"x".repeat(201)}`,
  ])
    expect(await report(a, bad), bad).toBe(400);
  const forOther = project.supervisor.reportSpend(
    { path: "team/b", meter: "usd", amount: 1 },
    { token: a.token },
  );
  await expect(forOther).rejects.toMatchObject({ reason: "NOT_ITS_OWN" });
  const negative = project.supervisor.reportSpend({ meter: "usd", amount: -1 }, { token: a.token });
  await expect(negative).rejects.toMatchObject({ reason: "BAD_REPORT" });

  expect(new Set(await Promise.all(Array.from({ length: 70 }, () => report(a, "usd/0.01"))))).toEqual(
    new Set([200]),
  );
  expect(await problemsOf(project)).toEqual([]);
  expect(await report(b, "usd/0.1?id=call-1")).toBe(200);
  await project.kill("system/supervisor");
  // The gateway holds this one until there is a supervisor again.
  expect(await report(b, "usd/0.1?id=call-1")).toBe(200);
  expect(await sumsOf(project)).toEqual({
    "brief usd": 0,
    "team usd": 0.8,
    "team/a usd": 0.7,
    "team/b usd": 0.1,
  });
  await untilIncidents(project, ["spend_warning team"]);

  expect(await report(b, "USD/0.2")).toBe(200);
  expect(["stopping", "resting"]).toContain((await project.child("team")).state);
  await project.untilState("team", "resting");
  expect([project.lines("a.log"), project.lines("b.log")]).toEqual(Array(2).fill(["started", "stopped"]));
  await untilIncidents(project, ["spend_limit team", "spend_warning team"]);
  expect(await problemsOf(project, "team/a")).toEqual(["spend_limit team"]);
  expect(await project.metrics("supervisor")).toContain(
    'heartwood_spend_limit_reached{path="team",meter="usd"} 1',
  );
  expect(await project.metrics("supervisor")).toContain('heartwood_spend{path="team",meter="usd"} 1\n');
  const open = await project.metrics("supervisor", {});
  expect(open).toContain('heartwood_spend_used_ratio{path="team",meter="usd"} 1\n');
  expect(open).not.toMatch(/heartwood_spend(_max)?\{/);
  const { children } = await project.supervisor.syncChildren({});
  expect(children.find(({ child }) => child.path === "team").child.spend).toMatchObject([
    { state: SpendState.REACHED },
  ]);
  const start = await project.run("start", "team/a");
  expect([start.code, start.stderr]).toEqual([
    1,
    expect.stringContaining("team reached its spending limit of 1 usd in 1h"),
  ]);
  expect(await project.ok("why", "team/a")).toMatch(
    /resting.*next attempt.*team +usd +1 +1 +1h +100% +limit reached/s,
  );

  expect(await report(brief, "usd/1")).toBe(200);
  await until(
    "it has rested and come back",
    () => project.lines("brief.log").join() === "started,stopped,started",
  );

  project.configure(configOf("crew"));
  await project.supervisor.reload({});
  await project.untilState("crew/a", "resting");
  await project.ok("down");
  project.configure(configOf("squad"));
  await project.up();
  await project.untilState("squad/a", "resting");
  expect(project.lines("a.log")).toEqual(["started", "stopped"]);

  expect(await project.ok("spend", "squad", "--reset")).toMatch(/squad +usd +0 +1 +1h +0% +within its limit/);
  await project.untilState("squad/b", "running");
  await untilIncidents(project, []);
  await untilProblems(project, []);
});

test("children, tasks and jobs report in each language, and a pool and a job stop at their limits", async (context) => {
  needProgram(context, "python3");
  needProgram(context, "curl");
  const curl = 'curl -fsS --noproxy "*" "$HEARTWOOD_PING_URL/spend/usd/0.5"';
  const pool = (source) => ({ ...source, min_workers: 0, max_workers: 1, spend: usd(1) });
  const project = await Project.start(
    {
      children: {
        js: { command: [process.execPath, "child.mjs"], ready: "exit" },
        py: { command: ["python3", "child.py"], ready: "exit" },
      },
      worker_pools: {
        js: pool({ module: "tasks.mjs", pool_type: "thread" }),
        py: pool({ module: "tasks.py" }),
        sh: pool({ exec: curl }),
      },
      jobs: { report: { command: `${curl}; ${curl}; sleep 0.2; echo delivered`, spend: usd(1) } },
    },
    {
      "child.mjs": `import { supervised } from "heartwood";
        const self = await supervised();
        for (const options of [{ id: "a&b" }, { id: "a&b" }, undefined]) await self.spend("usd", 1e-7, options);
        await self.spend("usd", -1).catch((error) => console.log(error.name));`,
      "child.py": `import heartwood\nself = heartwood.supervised()\nfor id in ("a", "a", None): self.spend("usd", 0.25, id=id)\n`,
      "tasks.mjs": `export function pay(_, context) { context.spend("usd", 0.5); }`,
      "tasks.py": `def pay(_, context): context.spend("usd", 0.5, id=context.id)\n`,
    },
  );
  expect(await project.ok("job", "run", "report", "--wait")).toContain("delivered");
  await expect(project.supervisor.runJob({ name: "report" })).rejects.toMatchObject({
    reason: "SPEND_LIMIT",
  });
  await project.untilState("jobs/report", "resting");
  expect((await project.supervisor.listJobs({})).jobs).toMatchObject([{ resting: true }]);

  const names = ["js", "py", "sh"];
  for (const name of names)
    for (let count = 0; count < 2; count++) await poolOf(project, name).submit("pay", count);
  for (const name of names) await project.untilState(`pools/${name}`, "resting");
  expect(await project.metrics("supervisor")).toContain('child_state{path="pools/js",state="resting"} 1');
  for (const name of names) await poolOf(project, name).submit("pay", 2);
  expect(await project.ok("pools")).toMatch(
    /^sh +prefork +resting +0 \(0-1\) +1 .*reached its spending limit/m,
  );
  const ofPools = (sum) => Object.fromEntries(names.map((name) => [`pools/${name} usd`, sum]));
  expect(await sumsOf(project)).toEqual({
    "js usd": 2e-7,
    "py usd": 0.5,
    "jobs/report usd": 1,
    ...ofPools(1),
  });
  expect(project.log("js")).toBe("TypeError\n");

  await project.supervisor.resetSpend({ path: "pools" });
  await until("the third tasks have run", async () => {
    expect(await sumsOf(project)).toMatchObject(ofPools(0.5));
    return true;
  });
});

/** Exports twice through each exporter and in each form, with nothing but its environment to say where. */
const EXPORTER = `import { MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { OTLPMetricExporter as Json } from "@opentelemetry/exporter-metrics-otlp-http";
import { OTLPMetricExporter as Protobuf } from "@opentelemetry/exporter-metrics-otlp-proto";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const all = [Json, Protobuf].flatMap((Exporter) => [[0, "none"], [1, "gzip"]].map(([temporalityPreference, compression]) => {
  const reader = new PeriodicExportingMetricReader({ exporter: new Exporter({ temporalityPreference, compression }) });
  const provider = new MeterProvider({ readers: [reader] });
  const meter = provider.getMeter(Exporter === Json ? "json" : "protobuf", compression);
  return { provider, meter, cost: meter.createCounter("agent.cost"), tokens: meter.createCounter("agent.tokens", { valueType: 0 }) };
}));
async function round() {
  for (const { provider, meter, cost, tokens } of all) {
    cost.add(0.1, { model: "small" });
    cost.add(0.2, { model: "large", tags: ["a", "b"] });
    tokens.add(1000);
    meter.createCounter("other").add(5);
    meter.createHistogram("latency").record(5);
    await provider.forceFlush();
    await provider.forceFlush();
  }
  console.log("exported");
}
await round();
while (!existsSync("again")) await sleep(20);
await round();
setInterval(() => {}, 1000);`;

test("the OpenTelemetry SDK feeds a limit, and nothing counts twice when services or the child restart", async () => {
  const spend = {
    ...usd(100, "1h", { otel: "agent.cost" }),
    tokens: { max: 16_000, per: "1h", otel: "agent.tokens" },
  };
  const children = {
    sdk: { command: [process.execPath, "export.mjs"] },
    raw: { command: ["sh", "agent.sh"] },
  };
  const project = await Project.create(
    { children: { team: { spend, children } } },
    { "export.mjs": EXPORTER, "agent.sh": AGENT },
  );
  for (const name of Object.keys(project.env)) if (name.startsWith("OTEL_")) delete project.env[name];
  symlinkSync(
    join(ROOT, "node_modules/@opentelemetry"),
    project.path("node_modules/@opentelemetry"),
    "junction",
  );
  await project.up();
  const untilRounds = (count) =>
    until(`it has exported ${count} times`, () => project.log("team/sdk") === "exported\n".repeat(count));
  await untilRounds(1);
  expect(await sumsOf(project)).toMatchObject({ "team usd": 1.2, "team tokens": 4000 });

  const { url } = await keysOf(project, "raw");
  const post = (body, headers) =>
    fetch(`${url}/v1/metrics`, {
      method: "POST",
      body,
      headers: { "content-type": "application/json", ...headers },
    });
  const delta = (...values) => {
    const dataPoints = values.map((asDouble) => ({ asDouble, startTimeUnixNano: "1", timeUnixNano: "2" }));
    const metrics = [
      { name: "agent.cost", sum: { dataPoints, aggregationTemporality: 1, isMonotonic: true } },
    ];
    return JSON.stringify({ resourceMetrics: [{ scopeMetrics: [{ metrics }] }] });
  };
  expect(await (await post(delta(10, -5, "NaN", 1e300))).json()).toMatchObject({
    partialSuccess: { rejectedDataPoints: "3" },
  });
  const refused = [
    await post("{"),
    await post("not protobuf", { "content-type": "application/x-protobuf" }),
    await post("not gzip", { "content-encoding": "gzip" }),
    await post(gzipSync(Buffer.alloc(5_000_000)), { "content-encoding": "gzip" }),
    await post(Buffer.alloc(5_000_000)),
    await post("{}", { "content-type": "text/plain" }),
  ];
  expect(refused.map(({ status }) => status)).toEqual([400, 400, 400, 413, 413, 415]);

  await project.untilReplaced(await project.kill("system/gateway"));
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect((await post(delta(10))).status).toBe(200);
  project.write("again", "");
  await untilRounds(2);
  expect(await sumsOf(project)).toMatchObject({ "team usd": 12.4, "team/sdk usd": 2.4, "team tokens": 8000 });

  await project.supervisor.restartChild({ path: "team/sdk" });
  await project.untilState("team", "resting");
  const { spend: limits } = await project.child("team");
  expect(limits).toMatchObject([
    { spent: 14.8, state: SpendState.WITHIN },
    { spent: 16_000, state: SpendState.REACHED },
  ]);
});
