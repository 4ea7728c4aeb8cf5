// What is wrong now, as the commands, the metric and the incidents tell it.
import { execFileSync } from "node:child_process";
import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { IncidentState, ResolvedBy } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { Health } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleeper } from "../support/children.ts";
import { problemsOf, untilProblems } from "../support/problems.ts";
import { kill } from "../support/processes.ts";
import { needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { incidentsOf, untilIncidents } from "../support/verdicts.ts";
import { receiver } from "../support/webhook.ts";

const KEY = "sk-0123456789";

async function withWebhook(config) {
  const project = await Project.create(({ port }) => ({
    incidents: { sinks: [{ webhook: `http://127.0.0.1:${port + 20}/` }] },
    ...config,
  }));
  const hook = await receiver(project.port + 20);
  const told = (event, kind) =>
    until(`the webhook hears that ${kind} has ${event}`, () =>
      hook.taken().find((each) => each.event === event && each.incident.kind === `INCIDENT_KIND_${kind}`),
    );
  return { project, hook, told };
}

test("check, status, sweep, why and the metric agree, and a group's incident lasts while all under it is parked", async () => {
  const failing = { command: "test -e mended && exec sleep 1000; echo key $API_KEY; exit 1" };
  const project = await Project.create({
    restart: { max_backoff: 0, max_restarts: 3, recovery_timeout: "never" },
    env: { API_KEY: KEY },
    children: {
      g: { restart: { recovery_timeout: "100ms" }, children: { a: failing, b: failing } },
      calm: sleeper(),
      off: sleeper({ enabled: false }),
    },
    jobs: { unused: { command: "true" } },
  });
  expect((await project.run("check")).code).toBe(3);
  await project.up();
  await untilProblems(project, ["parked g/a", "parked g/b", "escalated g"]);

  const check = await project.run("check", "--json");
  const { problems } = JSON.parse(check.stdout);
  expect([check.code, problems[0]]).toMatchObject([1, { path: "g/a", kind: "PROBLEM_KIND_PARKED" }]);
  const shown = await Promise.all(["check", "status", "sweep"].map((command) => project.run(command)));
  for (const { stdout } of shown) for (const { text } of problems) expect(stdout).toContain(text);
  expect(shown[1].stdout).toMatch(/^g +failed/m);
  expect(await project.ok("why", "g")).toContain(problems[0].text);
  expect(await project.metrics("supervisor")).toContain('heartwood_problems{kind="parked"} 2');
  expect(await project.ok("check", "calm")).toBe("Nothing is wrong.\n");
  await untilIncidents(project, ["escalated g", "parked g/a", "parked g/b"]);

  const reader = (await project.ok("token", "--read-only")).trim();
  const quoted = await Promise.all([
    project.ok("why", "g/a"),
    project.ok("incidents", "g/a"),
    project.ok("logs", "g/a", "--token", reader),
  ]);
  for (const text of quoted)
    expect([text.includes("key ${API_KEY}"), text.includes(KEY)]).toEqual([true, false]);

  project.write("mended", "");
  await project.ok("start", "g/a");
  await project.ok("stop", "g/b");
  await untilProblems(project, []);
  await untilIncidents(project, []);
  const resolvedBy = async (path) => (await incidentsOf(project, path, IncidentState.RESOLVED))[0].resolvedBy;
  expect([await resolvedBy("g/a"), await resolvedBy("g/b")]).toEqual([
    ResolvedBy.RECOVERY,
    ResolvedBy.PERSON,
  ]);
  expect((await project.run("check")).code).toBe(0);
});

test("a job that hangs, a sink that takes nothing and a frozen service are problems", async () => {
  const project = await Project.start(({ port }) => ({
    incidents: { sinks: [{ webhook: `http://127.0.0.1:${port + 20}/` }] },
    jobs: { tick: { command: "test -e mended || exec sleep 1000", schedule: "* * * * * *" } },
  }));
  await untilIncidents(project, ["job_hung jobs/tick"]);
  await untilProblems(project, ["sink_failing system/restart-manager", "job_hung jobs/tick"]);
  await receiver(project.port + 20);
  project.write("mended", "");
  await project.ok("signal", "jobs/tick", "TERM");
  await untilProblems(project, []);

  for (const path of ["system/pool-manager", "system/supervisor"]) {
    const { pid } = await project.kill(path, "SIGSTOP");
    expect(await project.run("check")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(`${path} does not answer`),
    });
    kill(pid, "SIGCONT");
  }
  await untilProblems(project, []);
});

test.each(["system/gateway", "system/heartbeat-collector"])(
  "while %s is frozen, a child that sends heartbeats is not called healthy",
  async (service) => {
    const project = await Project.start({
      children: {
        agent: {
          command: 'while :; do curl -fsS -m 2 "$HEARTWOOD_PING_URL"; sleep 0.2; done',
          heartbeat: { timeout: "1m" },
          health: { command: "true", interval: "200ms" },
        },
      },
      jobs: { elsewhere: { schedule: "0 7 1 1 *", grace: "1h" } },
    });
    const untilHealth = (wanted) =>
      project.untilChild("agent", `has the health ${Health[wanted]}`, ({ health }) => health === wanted);
    await untilHealth(Health.HEALTHY);
    const { pid } = await project.kill(service, "SIGSTOP");
    const [status, why, ...checks] = await Promise.all([
      project.run("status", "agent"),
      project.run("why", "agent"),
      project.run("check", "agent"),
      project.run("check", "jobs/elsewhere"),
    ]);
    // With no `with_problems`, only the collector can tell that nothing gets through.
    if (service === "system/gateway") await untilHealth(Health.UNSPECIFIED);
    kill(pid, "SIGCONT");
    for (const { stdout } of [status, why, ...checks]) expect(stdout).toContain(`${service} does not answer`);
    expect(checks.map(({ code }) => code)).toEqual([1, 1]);
    expect(status.stdout).toMatch(/^agent +running +\d.*Heartwood cannot tell whether it hangs$/m);
    await untilHealth(Health.HEALTHY);
    await untilProblems(project, []);
  },
);

test("a full disk reaches the webhooks, and so does its end", async (context) => {
  needRoot(context);
  const { project, told } = await withWebhook({ children: { quiet: sleeper() } });
  mkdirSync(project.stateDir);
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=8m", "tmpfs", project.stateDir]);
  project.beforeRemoval = () => execFileSync("umount", ["--lazy", project.stateDir]);
  await project.up();
  const filler = project.path(".heartwood/filler");
  expect(() => writeFileSync(filler, Buffer.alloc(9 * 1024 ** 2))).toThrow(/ENOSPC/);
  expect((await told("opened", "DISK_FULL")).text).toContain("is full");
  expect(await problemsOf(project)).toContain("disk_full system/supervisor");
  rmSync(filler);
  await told("resolved", "DISK_FULL");
  await untilProblems(project, []);
});

test("the webhooks are told of a supervisor that keeps being killed", async () => {
  const { project, told } = await withWebhook({ children: { quiet: sleeper() } });
  await project.up();
  for (let kills = 0; kills < 10; kills++)
    await project.untilReplaced(await project.kill("system/supervisor"));
  expect((await told("opened", "FLAPPING")).incident.path).toBe("system/supervisor");
  expect(await problemsOf(project)).toContain("flapping system/supervisor");
});

test("the webhooks are told of a supervisor that cannot start, also if the restart-manager is gone", async () => {
  const lose = async (paths) => {
    const { project, told } = await withWebhook({ children: { quiet: sleeper() } });
    await project.install("own")("up", "-d", "--port", String(project.port));
    const children = await project.children();
    const [program, aside] = ["own/dist/supervisor.js", "aside"].map((name) => project.path(name));
    renameSync(program, aside);
    for (const path of paths) kill(children[path].pid);
    expect((await told("opened", "SERVICE_DOWN")).incident.path).toBe("system/supervisor");
    expect((await project.run("check")).code).toBe(1);
    renameSync(aside, program);
    await told("resolved", "SERVICE_DOWN");
    await untilProblems(project, []);
    expect((await project.child("quiet")).pid).toBe(children.quiet.pid);
  };
  await Promise.all([lose(["system/supervisor"]), lose(["system/supervisor", "system/restart-manager"])]);
});
