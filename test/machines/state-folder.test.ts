// The promises hold while the state folder is removed, damaged or lost from view.

import { cpSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { isOwnFile } from "../../lib/instance/state-folder.ts";
import { tracked } from "../support/children.ts";
import { CONFIG, countersOf, DAMAGES, expectLogToGrow, killHeartwood } from "../support/damage.ts";
import { untilProblems } from "../support/problems.ts";
import { isAlive, kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { untilIncidents } from "../support/verdicts.ts";

const LOSS = ["state_lost system/supervisor"];

async function submit(project) {
  return (await project.ok("task", "submit", "slow", "echo", "--data", "7")).trim();
}

async function expectToSucceed(project, id) {
  project.write("go", "");
  expect(await project.ok("task", "wait", id)).toBe("7\n");
}

test("git clean stops no child and loses no task, and git never sees the secret", async (context) => {
  const program = needProgram(context, "git");
  const project = await Project.create(CONFIG);
  const git = async (...args) => (await project.spawnProgram(program, args).done).stdout;
  await git("init");
  await git("add", "heartwood.yaml");
  await project.up();
  const { token } = project;
  const { pid } = await project.child("counter");
  const id = await submit(project);

  await git("clean", "-fdx", "--exclude=.local");
  expect(await project.run("up", "-d")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("already running"),
  });
  expect([project.token, statSync(project.stateDir).mode & 0o777]).toEqual([token, 0o700]);
  expect(await git("status", "--short", "--untracked-files=all")).not.toContain(".heartwood/");
  await project.untilChild("system/pool-manager", "has started afresh", ({ restarts }) => restarts > 0);
  await project.untilReplaced(await project.kill("system/supervisor"));
  await expectLogToGrow(project);
  expect((await project.child("counter")).pid).toBe(pid);
  await expectToSucceed(project, id);
  await untilProblems(project, []);
});

test("the folder is removed while the pool-manager is down, and the loss of its tasks is a problem", async () => {
  const project = await Project.start(CONFIG);
  await submit(project);
  DAMAGES.removed(project.path(".heartwood/.gitignore"));
  await until("the supervisor has looked at the folder", () => project.read(".heartwood/.gitignore") !== "");
  const { pid } = await project.kill("system/pool-manager", "SIGSTOP");
  DAMAGES.removed(project.stateDir);
  kill(pid);
  await untilProblems(project, LOSS);
  expect((await project.run("check")).stdout).toContain("pool-manager.db was missing. Its tasks are lost");
});

test("a database that is overwritten is set aside, an incident names it, and the children run", async () => {
  const project = await Project.start(CONFIG);
  await project.ok("add", "extra", "--", "sleep", "1000");
  const before = await project.children();
  for (const name of ["heartbeat-collector.db", "supervisor.db", "supervisor.db-wal"])
    DAMAGES.overwritten(project.path(`.heartwood/${name}`));
  await untilProblems(project, [...LOSS, ...LOSS]);
  await untilIncidents(project, LOSS);
  expect((await project.run("check")).stdout).toMatch(
    /heartbeat-collector\.db was damaged.*Delete \S+damaged/,
  );
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(await project.children()).toMatchObject({
    counter: { pid: before.counter.pid },
    extra: { pid: before.extra.pid },
  });

  rmSync(project.path(".heartwood/damaged"), { recursive: true });
  await untilProblems(project, []);
  await untilIncidents(project, []);

  // This time the supervisor has no chance to write it anew.
  const supervisor = await project.kill("system/supervisor", "SIGSTOP");
  for (const name of ["supervisor.db", "supervisor.db-wal", "secret", "instance.json", "lock"])
    DAMAGES[name === "lock" ? "removed" : "overwritten"](project.path(`.heartwood/${name}`));
  kill(supervisor.pid);
  await project.untilReplaced(before.counter);
  await expectLogToGrow(project);
  await untilProblems(project, LOSS);
  expect((await project.child("counter")).run).toBeGreaterThan(before.extra.run);
});

test("with Heartwood killed and its folder gone, up starts no second copy, and down --kill ends the first", async () => {
  const project = await Project.start(CONFIG);
  const lose = async () => {
    await killHeartwood(project);
    for (const name of [".heartwood", ".local"]) DAMAGES.removed(project.path(name));
  };
  await lose();
  await project.ok("up", "-d", "--port", String(project.port));
  await expectLogToGrow(project);
  await lose();
  await project.ok("down", "--kill");
  expect(project.processes()).toEqual([]);
});

test("an empty secret is never used, and the children that had its tokens get new ones", async () => {
  const project = await Project.start(CONFIG);
  const { token } = project;
  const [counter] = countersOf(project);
  await killHeartwood(project);
  DAMAGES.emptied(project.path(".heartwood/secret"));
  await project.ok("up", "-d");
  expect(project.read(".heartwood/secret")).toMatch(/^[\w-]{43}\n$/);
  expect(project.token).not.toBe(token);
  expect([isAlive(counter), countersOf(project).length]).toEqual([false, 1]);
  expect((await project.run("check")).stdout).toMatch(/secret was empty or damaged/);
});

test.for([[[]], [["--kill"]]])("after down %j the *.db files alone are a backup", async ([flags]) => {
  const project = await Project.start(CONFIG);
  await project.ok("stop", "pools/slow");
  const id = await submit(project);
  await project.ok("down", ...flags);
  mkdirSync(project.path("backup"));
  for (const name of readdirSync(project.stateDir).filter((each) => each.endsWith(".db")))
    cpSync(project.path(`.heartwood/${name}`), project.path(`backup/${name}`));
  rmSync(project.stateDir, { recursive: true });
  renameSync(project.path("backup"), project.stateDir);
  await project.ok("up", "-d", "--port", String(project.port));
  await expectToSucceed(project, id);
  await project.ok("check");
});

test("backup copies a running instance, and up runs from the copy", async () => {
  const project = await Project.start(CONFIG);
  await project.ok("add", "extra", "--", "sleep", "1000");
  await project.ok("stop", "pools/slow");
  const id = await submit(project);
  await project.ok("backup", "monday");
  expect(readdirSync(project.stateDir).filter((name) => !isOwnFile(name))).toEqual([".gitignore"]);
  expect(await project.run("backup", "monday")).toMatchObject({ code: 2 });
  await project.ok("down");
  rmSync(project.stateDir, { recursive: true });
  renameSync(project.path("monday"), project.stateDir);
  await project.ok("up", "-d");
  await project.ok("start", "pools/slow");
  await expectToSucceed(project, id);
  expect((await project.child("extra")).state).toBe("running");
  await project.ok("check");
});

test("an instance is found after state_dir was edited, whether or not Heartwood was killed", async () => {
  const project = await Project.start(CONFIG);
  const [counter] = countersOf(project);
  project.configure({ ...CONFIG, state_dir: "elsewhere" });
  await project.ok("status");
  expect((await project.run("up", "-d")).stderr).toContain(`already running in ${project.stateDir}`);
  await killHeartwood(project);
  expect(await project.ok("up", "-d")).toContain(`carries on in ${project.stateDir}`);
  expect(countersOf(project)).toEqual([counter]);
  await project.ok("down");
  expect(await project.ok("up", "-d", "--port", String(project.port))).toContain(
    `last run are in ${project.stateDir}`,
  );
  await project.ok("down");
});

test("an instance whose whole project is deleted shuts down, rather than run on out of reach", async () => {
  const project = await Project.start({ children: { child: tracked() } });
  for (const name of ["heartwood.yaml", ".heartwood"]) DAMAGES.removed(project.path(name));
  await until("everything has stopped", () => project.processes().length === 0);
  expect(project.lines("order")).toEqual(["start child", "stop child"]);
});
