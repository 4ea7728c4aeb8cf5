import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { HeartbeatService, Level } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { IncidentState } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { IDLE, sleeper } from "../support/children.ts";
import { kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { incidentsOf, openIncidents, sweep, untilIncidents, untilVerdicts } from "../support/verdicts.ts";

const HOST = `
import { existsSync } from "node:fs";
import { supervised } from "heartwood";
const part = (name) => ({ name, supervised: true, start() {}, stop() {}, health: () => !existsSync(name + ".broken") });
await supervised({ components: [part("poller"), part("cache")], checkInterval: "50ms" });
setInterval(() => {}, 1000);`;

const TELLS_URL = `echo $HEARTWOOD_PING_URL > url; ${IDLE}`;
const NEVER_DUE = "0 0 29 2 *";

test("each class is judged on its own signal, and what is at rest raises no alarm", async () => {
  const project = await Project.start(
    {
      children: {
        setup: { command: "true", ready: "exit" },
        quiet: sleeper({ owner: "team-a" }),
        off: sleeper({ enabled: false }),
        mcp: sleeper({ stdin: "attach" }),
        host: {
          command: [process.execPath, "host.mjs"],
          heartbeat: { interval: "200ms", timeout: "3s" },
          ready: "heartbeat",
          restart: { max_restarts: 0, recovery_timeout: "never" },
        },
        mute: sleeper({ heartbeat: { timeout: "150ms" }, restart: { delay: 0, recovery_timeout: "never" } }),
      },
      jobs: {
        later: { command: "true", schedule: NEVER_DUE },
        asked: { command: "test -e works" },
        elsewhere: { schedule: NEVER_DUE },
      },
      heartbeat: { check_interval: "100ms" },
    },
    { "host.mjs": HOST },
  );
  const collector = project.client("heartbeat-collector", HeartbeatService);
  await project.untilState("mute", "failed");
  await untilVerdicts(project, { host: "ongoing ok INFO" });
  const own = Object.entries(await sweep(project)).filter(([path]) => !path.startsWith("system/"));
  expect(Object.fromEntries(own)).toMatchObject({
    setup: "triggered ok",
    quiet: "ongoing ok",
    off: "ongoing idle",
    mcp: "triggered idle",
    "host > poller": "embedded ok",
    "host > cache": "embedded ok",
    mute: "ongoing failing FATAL",
    "jobs/later": "scheduled idle",
    "jobs/asked": "triggered idle",
    "jobs/elsewhere": "scheduled idle",
  });
  expect(own).toHaveLength(11);
  expect((await collector.listHeartbeats({})).senders).toContainEqual(
    expect.objectContaining({ path: "mute", level: Level.FATAL }),
  );
  expect(await project.metrics("heartbeat-collector")).toContain(
    'heartwood_heartbeat_senders{level="fatal"} 1',
  );
  expect(await project.ok("sweep")).toMatch(/mute +ongoing +failing +FATAL .*went silent 3 times/);
  expect(await project.json("sweep", "quiet")).toMatchObject({
    verdicts: [
      { path: "quiet", processClass: "PROCESS_CLASS_ONGOING", status: "VERDICT_STATUS_OK", owner: "team-a" },
    ],
  });
  await project.supervisor.stopChild({ path: "mute" });
  await untilVerdicts(project, { mute: "ongoing idle" });

  await project.supervisor.runJob({ name: "asked", wait: true });
  expect((await sweep(project))["jobs/asked"]).toBe("triggered failing");
  project.write("works", "");
  await project.supervisor.runJob({ name: "asked", wait: true });
  expect((await sweep(project))["jobs/asked"]).toBe("triggered ok");

  // The incident of a component outlasts the collector, and ends only when the component is well.
  project.write("poller.broken", "");
  await untilVerdicts(project, { "host > poller": "embedded failing", "host > cache": "embedded ok" });
  await untilIncidents(project, ["component_failed host"]);
  await project.untilReplaced(await project.kill("system/heartbeat-collector"));
  await untilVerdicts(project, { "host > poller": "embedded failing" });
  await project.spawnProgram("rm", ["poller.broken"]).done;
  await untilIncidents(project, []);
  expect(await incidentsOf(project, "host")).toMatchObject([
    {
      cause: "host has a component that stays unhealthy: poller",
      lastLines: ["poller: its health check failed"],
      resolution: "it is healthy again",
    },
  ]);

  await project.kill("host");
  await untilVerdicts(project, { host: "ongoing failing", "host > cache": "embedded failing" });
  await untilIncidents(project, ["parked host"]);
});

test("coverage gaps open and resolve, and deadman_url is pinged only while the watching works", async () => {
  const pings = [];
  let status = 200;
  const monitor = createServer((request, response) => {
    pings.push(request.url);
    response.writeHead(status).end();
  });
  await once(monitor.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => monitor.close());
  const config = {
    children: {
      app: { owner: "team-a", children: { pinger: { command: TELLS_URL } } },
      stray: sleeper({ replicas: 2 }),
      off: sleeper({ enabled: false }),
    },
    worker_pools: { outside: {} },
    jobs: { asked: { command: "true" } },
    heartbeat: { check_interval: "100ms" },
    require_owner: true,
    env: { KEY: "a-secret-key" },
    deadman_url: `http://127.0.0.1:${monitor.address().port}/\${KEY}`,
  };
  const project = await Project.start(config);
  const collector = project.client("heartbeat-collector", HeartbeatService);
  const untilWarning = (pattern) =>
    until(`the sweep warns of ${pattern}`, async () =>
      pattern.test((await collector.getSweep({})).sweep.warnings.join()),
    );

  await untilIncidents(project, ["no_owner jobs/asked", "no_owner pools/outside", "no_owner stray"]);
  expect(await project.ok("sweep")).toContain("coverage gap  stray has no `owner`");
  project.configure({ ...config, require_owner: false });
  await project.supervisor.reload({});
  await untilIncidents(project, []);

  const url = await until("the child tells its URL", () => project.lines("url")[0]);
  await until("the sender is found", async () => {
    await fetch(url);
    return (await openIncidents(project)).includes("undeclared_sender app/pinger");
  });
  await untilIncidents(project, []);
  // A run that has been replaced, and whose URL is still in use.
  await project.supervisor.restartChild({ path: "app/pinger" });
  await until("the ended run is found", async () => {
    await fetch(url);
    return (await incidentsOf(project, "app/pinger", IncidentState.OPEN))[0]?.cause.includes(
      "which has ended",
    );
  });
  await untilIncidents(project, []);
  expect((await incidentsOf(project, "app/pinger")).at(-1)).toMatchObject({
    owner: "team-a",
    resolution: "its heartbeats have stopped",
  });

  expect(new Set(pings)).toEqual(new Set(["/a-secret-key"]));
  const manager = await project.kill("system/restart-manager", "SIGSTOP");
  await untilWarning(/not pinged, because the restart-manager does not answer/);
  // A URL that is new is due for a ping at once.
  const moveTo = (KEY) => {
    project.configure({ ...config, require_owner: false, env: { KEY } });
    return project.supervisor.reload({});
  };
  await moveTo("a-secret-key-2");
  const before = pings.length;
  for (let sweeps = 0; sweeps < 3; sweeps++) await collector.sweep({});
  expect(pings).toHaveLength(before);
  status = 503;
  kill(manager.pid, "SIGCONT");
  await untilWarning(/failed: it answered with status 503/);
  const told = [await project.ok("sweep", "--json"), project.log("system/heartbeat-collector")];
  for (const text of told) expect(text).toContain("status 503");
  expect(told.join()).not.toContain("a-secret-key");
  status = 200;
  await moveTo("a-secret-key-3");
  await untilWarning(/^$/);

  // The count of sweeps is a record that outlasts the collector.
  const { number } = (await collector.sweep({})).sweep;
  await project.untilReplaced(await project.kill("system/heartbeat-collector"));
  const next = await until("the collector answers", () => collector.getSweep({}));
  expect(next.sweep.number).toBeGreaterThanOrEqual(number);
});
