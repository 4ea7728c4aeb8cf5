import { existsSync, rmSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { signToken } from "../../lib/access/tokens.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { Peer } from "../../lib/rpc/client.ts";
import { problemsOf } from "../support/problems.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { openIncidents } from "../support/verdicts.ts";

test("a supervisor that runs alone shows who answers, and a service with another secret as away", async () => {
  const project = await Project.create({ children: { app: { command: "env > env; exec sleep 1000" } } });
  const secret = "what the five services share";
  Object.assign(project.env, { HEARTWOOD_PORT: String(project.port) });
  expect(await project.run("service", "gateway")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("need the same secret"),
  });
  project.env.HEARTWOOD_SECRET = secret;
  project.write("other", "what some other instance uses");

  // As a child of another Heartwood, whose socket it must leave alone.
  Object.assign(project.env, { HEARTWOOD_PATH: "inner", HEARTWOOD_SOCKET: project.path("parent.sock") });
  const gateway = project.spawn("service", "gateway");
  for (const name of ["HEARTWOOD_PATH", "HEARTWOOD_SOCKET"]) delete project.env[name];
  const stranger = project.spawn("service", "restart-manager", "--secret-file", "other");
  const supervisor = project.spawn("service", "supervisor");
  await project.untilState("system/gateway", "running");
  await until("the gateway serves", () => gateway.stdout.includes("serving"));
  expect(existsSync(project.path("parent.sock"))).toBe(false);
  await project.untilChild("system/restart-manager", "is a stranger", ({ detail }) =>
    detail.endsWith("has another secret"),
  );
  const app = await project.untilState("app", "running");
  const { children } = await project.supervisor.listChildren({ path: "system" });
  expect(children.filter(({ pid }) => pid > 0).map(({ path }) => path)).toEqual(["system/supervisor"]);
  expect(children).toHaveLength(6);
  await until("the child has told its environment", () => project.read("env").includes("HEARTWOOD_TOKEN"));
  expect(project.read("env")).not.toContain(secret);

  expect(await project.ok("why", "system/pool-manager")).toMatch(/does not answer .*ECONNREFUSED/);
  await expect(project.supervisor.restartChild({ path: "system/gateway" })).rejects.toMatchObject({
    reason: "RUNS_APART",
  });
  expect((await project.run("service", "gateway")).stderr).toContain("a gateway is already running");
  expect((await project.run("service", "pool-manager", "--check")).code).toBe(1);

  // Its launcher replaces it, and the next one is apart too.
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(await project.untilState("system/gateway", "running")).toMatchObject({ pid: 0 });
  expect((await project.child("app")).pid).toBe(app.pid);

  await project.ok("down");
  expect((await supervisor.done).code).toBe(0);
  for (const service of [gateway, stranger]) {
    service.child.kill("SIGTERM");
    expect((await service.done).code).toBe(0);
  }
});

test("a supervisor's new stream to the collector ends the old one, which after a partition can still look open", async () => {
  const project = await Project.create();
  const secret = "what the five services share";
  project.env.HEARTWOOD_SECRET = secret;
  const collector = project.spawn("service", "heartbeat-collector", "--port", String(project.port));
  await until("it serves", () => collector.stdout.includes("serving"));
  const address = project.address("heartbeat-collector");
  const peer = new Peer({ name: "collector", address, token: signToken(secret, { scope: "admin" }) });
  const over = new AbortController();
  onTestFinished(() => peer.close());
  const open = async () => {
    const requests = new Notifier().stream(() => undefined, over.signal);
    const stream = peer.client(HeartbeatService).judge(requests)[Symbol.asyncIterator]();
    expect((await stream.next()).value.probe).toBe(1);
    return stream;
  };
  const old = await open();
  await open();
  expect((await old.next()).done).toBe(true);
  over.abort();
  collector.child.kill();
  await collector.done;
});

test("what a service that runs apart has lost is a problem and an incident, until its note is deleted", async () => {
  const project = await Project.create({}, { "apart/restart-manager.db": "this is not a database" });
  Object.assign(project.env, {
    HEARTWOOD_PORT: String(project.port),
    HEARTWOOD_SECRET: "what the five services share",
  });
  const apart = project.spawn("service", "restart-manager", "--state-dir", "apart");
  const supervisor = project.spawn("service", "supervisor");
  const untilLosses = (wanted) =>
    until(`the losses are [${wanted}]`, async () => {
      const found = [...(await problemsOf(project)), ...(await openIncidents(project))];
      return found.filter((each) => each.startsWith("state_lost")).join() === [...wanted, ...wanted].join();
    });
  await untilLosses(["state_lost system/restart-manager"]);
  const { problems } = await project.supervisor.listProblems({ path: "system/restart-manager" });
  expect(problems[0].text).toContain(`Delete ${project.path("apart/damaged")} once`);
  rmSync(project.path("apart/damaged"), { recursive: true });
  await untilLosses([]);

  await project.supervisor.shutdown({});
  await supervisor.done;
  apart.child.kill();
  await apart.done;
});
