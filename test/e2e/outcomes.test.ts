// The commands that start something wait for it, and say how it went.
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { CauseKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { IDLE, sleeper, untilFile } from "../support/children.ts";
import { problemsOf, untilProblems } from "../support/problems.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const NO_RETRY = { max_restarts: 0, recovery_timeout: "never" };

function failure(pattern) {
  return { code: 1, stderr: expect.stringMatching(pattern) };
}

test("up, start, add, scale and reload exit 1 with the cause and last lines, and the rest runs", async () => {
  const children = {
    missing: { command: ["nosuchprog"] },
    brief: { command: "echo cannot bind; test -e mended && exec sleep 1000; exit 3" },
    sound: sleeper(),
    many: { command: "test $HEARTWOOD_REPLICA = 1 && exec sleep 1000; echo no room; exit 4", replicas: 1 },
  };
  const project = await Project.create({ restart: NO_RETRY, children });
  expect(await project.run("up", "-d", "--port", String(project.port))).toMatchObject(
    failure(/missing could not start: .*nosuchprog.*\nbrief exited with code 3\n {2}\| cannot bind\n/),
  );
  const { pid, state } = await project.child("sound");
  expect(state).toBe("running");

  expect(await project.run("start", "brief", "sound")).toMatchObject({
    ...failure(/brief exited with code 3/),
    stdout: expect.stringContaining("brief: failed"),
  });
  const { outcome } = await project.supervisor.startChild({ path: "brief" });
  expect(outcome.failures).toMatchObject([
    { path: "brief", cause: CauseKind.EXIT, exit: { how: { case: "code", value: 3 } } },
  ]);
  await project.ok("start", "brief", "--no-wait");
  await project.untilState("brief", "failed");
  project.write("mended", "");
  await project.ok("start", "brief");

  expect(await project.run("add", "extra", "--", "sh", "-c", "echo oops; exit 5")).toMatchObject(
    failure(/extra exited with code 5\n {2}\| oops/),
  );
  expect(await project.run("scale", "many", "2")).toMatchObject(
    failure(/many\.2 exited with code 4\n {2}\| no room/),
  );
  project.configure({ restart: NO_RETRY, children: { ...children, late: { command: "echo typo; exit 6" } } });
  expect(await project.run("reload")).toMatchObject(
    failure(/^heartwood: late exited with code 6\n {2}\| typo/),
  );

  expect(await project.run("stop", "sound", "nobody")).toMatchObject(failure(/nobody/));
  expect(await project.child("sound")).toMatchObject({ pid, state: "running" });
});

test("a restart leaves a sound child running if it would have to wait, and a forced kill is told", async () => {
  const project = await Project.start({
    restart: NO_RETRY,
    children: {
      deaf: {
        command: `trap '' TERM; echo up; ${IDLE}`,
        ready: { log: "up" },
        stop: { timeout: "100ms" },
      },
      migrate: { command: "test ! -e broken || { echo bad column; exit 1; }", ready: "exit" },
      server: sleeper({ depends_on: ["migrate"] }),
    },
  });
  const killed = /deaf .*killed.* 100ms/;
  expect(await project.run("restart", "deaf")).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(killed),
  });
  expect(await project.ok("events")).toMatch(killed);
  expect(await project.ok("why", "deaf")).toMatch(/killed.* 100ms/);

  const server = await project.child("server");
  project.write("broken", "");
  expect(await project.run("restart", "migrate")).toMatchObject(
    failure(/migrate exited with code 1\n {2}\| bad column/),
  );
  expect(await project.run("restart", "server")).toMatchObject(failure(/server .*left running.* migrate/));
  expect(await project.child("server")).toMatchObject({ pid: server.pid, state: "running" });

  rmSync(project.path("broken"));
  await project.ok("restart", "migrate", "server");
  expect((await project.child("server")).pid).not.toBe(server.pid);
});

test("a halted roll is a problem until it is undone, and the sound replica keeps its definition", async () => {
  const config = (command) => ({ children: { w: { command, replicas: 2 } } });
  const project = await Project.start(config("sleep 1000"));
  project.configure(config("echo broken; exit 1"));
  expect(await project.run("reload")).toMatchObject(failure(/w\.1 exited with code 1/));
  expect(await project.run("reload")).toMatchObject(failure(/w does not run its new definition/));
  expect(await problemsOf(project)).toContain("roll_halted w");

  await project.untilReplaced(await project.kill("system/supervisor"));
  const { pid } = await project.untilReplaced(await project.kill("w.2"));
  expect(project.log("w.2")).not.toContain("broken");

  project.configure(config("sleep 1000"));
  await project.ok("reload");
  await untilProblems(project, []);
  expect(await project.children()).toMatchObject({ "w.1": { state: "running" }, "w.2": { pid } });
});

test("up says what it is waiting for, and why shows the run that is starting", async () => {
  const project = await Project.create({
    children: { step: { command: `echo migrating; ${untilFile("go")}`, ready: "exit" }, web: sleeper() },
    worker_pools: { p: { exec: ["cat"], min_workers: 1 } },
  });
  const up = project.spawn("up", "-d", "--port", String(project.port));
  await until("it names the step", () => up.stderr.includes("Waiting for step, which is starting"));
  expect(await project.ok("why", "step")).toMatch(/has yet to exit.*\| migrating/s);
  expect(await project.run("start", "pools/p")).toMatchObject(failure(/pools\/p is waiting for /));
  project.write("go", "");
  expect((await up.done).code).toBe(0);
  expect((await project.child("web")).state).toBe("running");
});
