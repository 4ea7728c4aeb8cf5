import { chmodSync, closeSync, openSync, readFileSync } from "node:fs";
import { release } from "node:os";
import { expect, test } from "vitest";
import { IDLE, sleeper } from "../support/children.ts";
import { problemsOf, untilProblems } from "../support/problems.ts";
import { isAlive, kill } from "../support/processes.ts";
import { needProgram, needRoot } from "../support/programs.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/**
 * Leaves an orphan through `su -`, which gives it a new session and environment, as it starts and at each SIGUSR1.
 * prlimit resets the limit as Debian's PAM does, for the systems whose PAM does not.
 * Under `chrt --batch` its time slice tells nothing.
 */
function leaver(redirection = "", wrapper = "") {
  const inner = `cd $PWD; prlimit --locks=unlimited ${wrapper} sleep 1000 ${redirection} & echo \\$! >> $HEARTWOOD_PATH.pids`;
  const leave = `leave() { su -s /bin/sh - nobody -c "${inner}"; }`;
  return { command: `${leave}; trap leave USR1; leave; echo up; ${IDLE}`, ready: { log: "^up$" } };
}

async function createProject(context, children) {
  needRoot(context);
  for (const name of ["su", "prlimit", "setpriv", "chrt"]) needProgram(context, name);
  const project = await Project.create({ restart: { max_backoff: 0 }, children });
  chmodSync(project.folder, 0o777);
  return project;
}

async function upWithout(project, capabilities) {
  const up = [process.execPath, CLI, "up", "-d", "--port", String(project.port)];
  const { code, stderr } = await project.spawnProgram("setpriv", ["--bounding-set", capabilities, ...up])
    .done;
  return { code, stderr };
}

function orphansOf(project, path) {
  return project.lines(`${path}.pids`).map(Number).filter(isAlive);
}

/** Has the child leave one more orphan, and returns all of its orphans. */
async function leaveAnother(project, path, pid) {
  const before = orphansOf(project, path).length;
  kill(pid, "SIGUSR1");
  await until("there is another orphan", () => orphansOf(project, path).length > before);
  return orphansOf(project, path);
}

async function killHeartwood(project) {
  const { pid, launcherPid } = await project.supervisor.getInstance({});
  for (const signal of ["SIGSTOP", "SIGKILL"]) for (const each of [launcherPid, pid]) kill(each, signal);
  await until("both are gone", () => !isAlive(pid) && !isAlive(launcherPid));
}

/** Ends each child's run in each way, and sees that its orphans end with it and the other's do not. */
async function expectFamiliesToHold(project, paths) {
  const endings = [
    (path) => project.ok("restart", path),
    async (path) => project.untilReplaced(await project.kill(path)),
  ];
  for (const adopted of [false, true]) {
    if (adopted) await project.untilReplaced(await project.kill("system/supervisor"));
    const children = await project.children();
    for (const [index, path] of paths.entries()) {
      const orphans = await leaveAnother(project, path, children[path].pid);
      const others = paths.filter((other) => other !== path).flatMap((other) => orphansOf(project, other));
      await endings[(index + Number(adopted)) % 2](path);
      expect(orphans.filter(isAlive)).toEqual([]);
      expect(orphansOf(project, path)).toHaveLength(1);
      expect(others.filter(isAlive)).toEqual(others);
    }
  }
}

test("a family holds through su, also across an adoption, and takes no stranger who has its pipe open", async (context) => {
  const paths = ["plain", "quiet"];
  const project = await createProject(context, { plain: leaver(), quiet: leaver(">/dev/null 2>&1") });
  await project.up();
  const slack = readFileSync(`/proc/${(await project.child("quiet")).pid}/timerslack_ns`, "utf8");
  expect(Number(slack)).toBeLessThan(100_000);
  await expectFamiliesToHold(project, paths);

  const children = await project.children();
  const pipe = project.path(".heartwood/pipes/plain.out");
  const [writer, reader] = [openSync(pipe, "a"), openSync(pipe, "r+")];
  const strangers = [
    ["ignore", writer, writer],
    [reader, "ignore", "ignore", reader],
  ].map((stdio) => project.spawnProgram("sleep", ["1000"], { cwd: "/", env: {}, stdio }).child.pid);
  for (const fd of [writer, reader]) closeSync(fd);
  await killHeartwood(project);
  for (const path of paths) await leaveAnother(project, path, children[path].pid);
  kill(children.quiet.pid);
  await project.ok("down");
  expect(project.processes()).toEqual([]);
  expect(strangers.map(isAlive)).toEqual([true, true]);
});

test("a family holds through su with a container's few capabilities", async (context) => {
  // An orphan that has closed its output is told by its time slice, where the kernel has one for each process.
  const [major, minor] = release().split(".").map(Number);
  const two = leaver(major * 100 + minor >= 612 ? ">/dev/null 2>&1" : "");
  const project = await createProject(context, { one: leaver("", "chrt --batch 0"), two });
  expect((await upWithout(project, "-sys_resource,-sys_ptrace,-sys_nice")).code).toBe(0);
  await expectFamiliesToHold(project, ["one", "two"]);

  // An orphan with no sign at all can only be the only child's. It is found again by the mark that it is given.
  project.configure({ children: { alone: leaver(">/dev/null 2>&1", "chrt --batch 0") } });
  await project.ok("reload");
  const [orphan] = orphansOf(project, "alone");
  await until("it is marked", () =>
    /^Max file locks +\d/m.test(readFileSync(`/proc/${orphan}/limits`, "utf8")),
  );
  await project.untilReplaced(await project.kill("system/supervisor"));
  await project.ok("stop", "alone");
  expect(isAlive(orphan)).toBe(false);
});

test("a process that may not be signalled is named, hangs no command, and holds back only its own child", async (context) => {
  // Root without CAP_KILL is to nobody's processes what any other user is to root's.
  const asNobody = "setpriv --reuid 65534 sleep 1000";
  const stop = { timeout: "1h" };
  const children = {
    helper: { command: `${asNobody} & echo $! >> helper.pids; ${IDLE}`, stop },
    main: { command: `echo $$ >> main.pids; exec ${asNobody}`, stop },
    last: sleeper(),
  };
  const project = await createProject(context, children);
  expect((await upWithout(project, "-kill")).code).toBe(0);
  await project.ok("add", "added", "--", "sh", "-c", `echo $$ > added.pids; exec ${asNobody}`);
  const [helper, main, added] = ["helper", "main", "added"].map((path) => orphansOf(project, path)[0]);
  const expectNamed = ({ code, stdout, stderr }, ...pids) => {
    expect(code).toBe(1);
    for (const pid of pids) expect(stdout + stderr).toMatch(new RegExp(`\\b${pid}\\b`));
  };

  await project.kill("helper");
  await untilProblems(project, ["unkillable helper"]);
  expect((await project.run("check")).stdout).toContain(
    `helper has left pid ${helper}, which Heartwood may not signal`,
  );
  expectNamed(await project.run("restart", "helper"), helper);
  expectNamed(await project.run("signal", "main", "HUP"), main);
  project.configure({ children: { ...children, main: { ...children.main, env: { NEW: "1" } } } });
  expectNamed(await project.run("reload"), main);
  expectNamed(await project.run("stop", "main"), main);
  expectNamed(await project.run("remove", "added"), added);
  await project.ok("restart", "last");

  await project.untilReplaced(await project.kill("system/supervisor"));
  expect((await problemsOf(project)).sort()).toEqual([
    "unkillable added",
    "unkillable helper",
    "unkillable main",
  ]);
  expectNamed(await project.run("down"), helper, main, added);
  expectNamed(await upWithout(project, "-kill"), helper, main, added);
  expect((await project.child("last")).state).toBe("running");
  expect([project.lines("helper.pids"), project.lines("main.pids")]).toEqual([[`${helper}`], [`${main}`]]);

  for (const pid of [helper, main, added]) kill(pid);
  await project.untilState("helper", "running");
  await project.untilState("main", "running");
  await untilProblems(project, []);
  expect((await project.run("down")).code).toBe(1);
  await project.ok("down");
});
