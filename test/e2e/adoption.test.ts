import { once } from "node:events";
import { cpSync, renameSync, symlinkSync, watch } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { COUNTER, pidsOf, sleeper, takeOrder, tracked, untilFile, userPids } from "../support/children.ts";
import { killHeartwood } from "../support/damage.ts";
import { editDatabase } from "../support/database.ts";
import { commandOf, isAlive, kill, statOf } from "../support/processes.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const SYSTEM = SERVICE_NAMES.map((name) => `system/${name}`);

async function ownPids(project) {
  const { launcherPid } = await project.supervisor.getInstance({});
  return [launcherPid, ...Object.values(pidsOf(await project.children(), SYSTEM))];
}

/** Freezes them first, so that none can restart another. */
/** Waits until the counter has gone on, and checks that its log has every number once. */
async function expectUnbrokenLog(project, mayLose) {
  const start = project.log("counter").split("\n").length;
  await until("the log has gone on", () => project.log("counter").split("\n").length > start + 5);
  const numbers = project.log("counter").split("\n").slice(0, -1).map(Number);
  expect(numbers).toEqual([...new Set(numbers)].sort((a, b) => a - b));
  expect(numbers.at(-1) - numbers.length).toBeLessThanOrEqual(mayLose);
}

test("children keep their pids and logs whichever of Heartwood's processes is killed, and their next crash is handled", async () => {
  const project = await Project.start({
    restart: { max_backoff: 0 },
    children: {
      setup: { command: "echo ran >> setups", ready: "exit" },
      counter: { command: COUNTER },
      victim: sleeper(),
      held: sleeper(),
    },
  });
  await project.ok("stop", "held");
  const blows = [
    async () => {
      project.write("heartwood.yaml", "children: [broken");
      await project.untilReplaced(await project.kill("system/supervisor"));
      project.configure(config);
    },
    async () => {
      const { launcherPid } = await project.supervisor.getInstance({});
      kill(launcherPid);
      await until("there is a new launcher", async () => {
        const now = await project.supervisor.getInstance({});
        return now.launcherPid !== launcherPid && isAlive(now.launcherPid);
      });
      await project.untilReplaced(await project.kill("system/supervisor"));
    },
    async () => {
      await killHeartwood(project);
      expect((await project.run("status")).code).toBe(3);
      await project.ok("up", "-d");
    },
  ];
  const config = project.read("heartwood.yaml");
  for (const [index, blow] of blows.entries()) {
    const before = userPids(await project.children());
    await blow();
    expect(userPids(await project.children())).toEqual(before);
    // Only the one read in a supervisor's hands as it dies may be lost.
    await expectUnbrokenLog(project, index + 1);
    await project.untilReplaced(await project.kill("victim", "SIGUSR2"));
    expect(await project.ok("why", "victim")).toMatch(
      /restarted because it (was killed by SIGUSR2|ended, and its exit status is unknown)/,
    );
    expect(project.processes().filter((pid) => commandOf(pid) === "sleep 1000")).toHaveLength(1);
  }
  expect(await project.children()).toMatchObject({
    setup: { state: "exited" },
    held: { state: "stopped" },
    victim: { restarts: 3 },
  });
  expect(project.lines("setups")).toEqual(["ran"]);
  await project.ok("down");
  expect(project.processes()).toEqual([]);
});

test("what a child prints while there is no supervisor is in the log", async () => {
  const project = await Project.start({
    children: {
      child: {
        command: `printf 'half a '; ${untilFile("go")}; echo line; seq 1000; touch printed; exec sleep 1000`,
      },
    },
  });
  await until("the half line is stored", () => project.log("child") === "half a ");
  await killHeartwood(project);
  project.write("go", "");
  await until("it has printed", () =>
    project.spawnProgram("test", ["-e", "printed"]).done.then(({ code }) => code === 0),
  );
  await project.ok("up", "-d");
  const expected = `half a line\n${Array.from({ length: 1000 }, (_, index) => `${index + 1}\n`).join("")}`;
  await until("the log is whole", () => project.log("child") === expected);
});

test("a child that ends while there is no supervisor keeps its last words and its exit status, even after an upgrade", async () => {
  const project = await Project.create({
    children: { child: { command: `${untilFile("go")}; rm go; echo last words; exit 5` } },
  });
  const own = project.install("own");
  await own("up", "-d", "--port", String(project.port));
  const child = await project.child("child");
  // The child passes to the launcher, which must stay its parent as it moves to the new version.
  await own("upgrade");
  await until("the launcher has been upgraded", () =>
    commandOf(statOf(child.pid)[1]).includes("supervisorPid"),
  );
  // No other supervisor can start until the test lets it.
  const [program, aside] = ["own/dist/supervisor.js", "aside"].map((name) => project.path(name));
  renameSync(program, aside);
  await project.kill("system/supervisor");
  await until("the launcher has tried another", () =>
    project.read(".heartwood/launcher.log").includes("exited with code"),
  );
  project.write("go", "");
  await until("the child has ended and been reaped", () => statOf(child.pid) === undefined);
  renameSync(aside, program);

  await project.untilReplaced(child);
  expect((await project.json("why", "child")).lastRun).toMatchObject({
    run: child.run,
    endReason: "exited with code 5",
    lastLines: ["last words"],
  });
});

test("after everything was killed, `up` adopts what is unchanged and sweeps the rest, and `down` sweeps it all", async () => {
  const leaver = { command: "(setsid env -i /bin/sleep 1001 &); exec sleep 1000" };
  const project = await Project.start({
    children: { kept: tracked(), changed: sleeper(), removed: sleeper(), leaver },
  });
  const before = await project.children();
  const daemon = await until("the daemon is there", () =>
    project.processes().find((pid) => commandOf(pid) === "/bin/sleep 1001"),
  );
  await killHeartwood(project);
  kill(before.leaver.pid);
  project.configure({ children: { kept: tracked(), changed: { command: "sleep 2000" }, leaver } });
  await project.ok("up", "-d");
  // The command has waited for the next run of what ended while nobody watched.
  expect((await project.child("leaver")).state).toBe("running");
  for (const path of ["changed", "leaver"]) await project.untilReplaced(before[path]);
  await until("the removed child is gone", async () => (await project.child("removed")) === undefined);
  expect((await project.child("kept")).pid).toBe(before.kept.pid);
  expect([before.changed.pid, before.removed.pid, daemon].filter(isAlive)).toEqual([]);
  // Its status can be known only for as long as the machine's init has not reaped it.
  expect(await project.ok("why", "leaver")).toMatch(
    /restarted because it (was killed by SIGKILL|ended, and its exit status is unknown)/,
  );

  await killHeartwood(project);
  takeOrder(project);
  await project.ok("down");
  expect(takeOrder(project)).toEqual(["stop kept"]);
  expect(project.processes()).toEqual([]);
  expect((await project.run("down")).code).toBe(3);
});

test("a registry that points at an unrelated process neither adopts nor signals it", async () => {
  const project = await Project.start({
    children: { reused: sleeper(), rebooted: sleeper(), held: sleeper() },
  });
  await project.ok("stop", "held");
  const before = userPids(await project.children());
  await killHeartwood(project);
  for (const pid of Object.values(before)) kill(pid);
  const stranger = project.spawnProgram("sleep", ["1000"], {
    cwd: "/",
    env: { PATH: process.env.PATH },
    detached: true,
  }).child;

  const point = (path, changes) =>
    `UPDATE entries SET value = json_set(value, '$.main.pid', ${stranger.pid}${changes}) WHERE kind = 'run' AND value ->> '$.recipe.path' = '${path}'`;
  const earlierBoot = `, '$.main.startTime', '${statOf(stranger.pid)[19]}', '$.bootId', 'an earlier boot'`;
  for (const sql of [point("reused", ""), point("rebooted", earlierBoot)]) {
    expect(editDatabase(join(project.stateDir, "supervisor.db"), sql)).toBe(1);
  }

  await project.ok("up", "-d");
  const after = await project.children();
  expect(after).toMatchObject({
    reused: { state: "running" },
    rebooted: { state: "running" },
    held: { state: "stopped" },
  });
  expect(Object.values(userPids(after))).not.toContain(stranger.pid);
  await project.ok("down");
  expect(statOf(stranger.pid)[0]).toBe("S");
});

test("a supervisor that is killed in the middle of many spawns costs no child its life", async () => {
  const replicas = 100;
  const project = await Project.start({
    children: {
      many: { command: "echo $HEARTWOOD_PATH >> starts; exec sleep 1000", replicas, enabled: false },
    },
  });
  const before = await project.child("system/supervisor");
  project.write("starts", "");
  const watcher = watch(project.path("starts"));
  project.spawn("start", "many");
  // By then it spends most of its time inside a spawn.
  while (project.lines("starts").length < 20) await once(watcher, "change");
  kill(before.pid);
  watcher.close();
  await project.untilReplaced(before);
  await until("all have started", () => new Set(project.lines("starts")).size === replicas);
  await project.untilState(`many.${replicas}`, "running");
  expect(project.lines("starts")).toHaveLength(replicas);
  expect((await project.events()).filter(({ message }) => message.includes("swept"))).toEqual([]);
});

test("a run whose pid was never stored is adopted by its mark, and if it is gone a job's run is not repeated", async () => {
  const noted = (rest) => ({ command: `echo $HEARTWOOD_PATH >> starts; ${rest}` });
  const project = await Project.start({
    children: {
      alive: noted("setsid sleep 1000 & exec sleep 1000"),
      crashed: noted("sleep 1000 & exec sleep 1000"),
      gone: noted("exec sleep 1000"),
    },
    jobs: { once: noted("exec sleep 1000") },
  });
  await project.ok("job", "run", "once");
  const sleepers = () => project.processes().filter((pid) => commandOf(pid) === "sleep 1000");
  await until("all are under way", () => sleepers().length === 6);
  const before = userPids(await project.children());
  await killHeartwood(project);
  const { alive, ...others } = before;
  for (const pid of Object.values(others)) kill(pid);
  await until("those have ended", () => sleepers().length === 3);
  const forget = `UPDATE entries SET value = json_set(value, '$.main', json('{"pid":0,"startTime":""}'))
    WHERE kind = 'run' AND value ->> '$.recipe.path' IN ('${Object.keys(before).join("', '")}')`;
  expect(editDatabase(join(project.stateDir, "supervisor.db"), forget)).toBe(4);

  await project.ok("up", "-d");
  for (const path of ["crashed", "gone"]) await project.untilReplaced({ path, pid: before[path] });
  expect(await project.child("alive")).toMatchObject({ pid: alive, restarts: 0 });
  expect(await project.ok("why", "crashed")).toContain("because it ended, and its exit status is unknown");
  expect(await project.ok("events")).toContain(
    "gone was starting, or about to, when the last supervisor ended",
  );
  expect(await project.ok("jobs")).toMatch(/once .*unknown/);
  await until("both have noted their start", () => project.lines("starts").length === 6);
  expect(project.lines("starts").filter((path) => path.startsWith("jobs/"))).toHaveLength(1);
  await project.untilReplaced(await project.kill("alive"));
});

test("a second `up` is refused, and the first is untouched", async () => {
  const project = await Project.create({ children: { child: sleeper() } });
  const racing = await Promise.all(
    [1, 2, 3].map(() => project.run("up", "-d", "--port", String(project.port))),
  );
  expect(racing.map(({ code }) => code).sort()).toEqual([0, 1, 1]);
  const before = pidsOf(await project.children());
  expect(await project.run("up")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("already running"),
  });
  expect(pidsOf(await project.children())).toEqual(before);

  // Nor does a copy of its folder, or another config beside its own, reach it.
  cpSync(project.stateDir, project.path("copy"), {
    recursive: true,
    filter: (file) => !/pipes$|\.sock$/.test(file),
  });
  expect((await project.run("down", "--state-dir", "copy")).code).toBe(3);
  project.write("staging.yaml", "children: {}");
  expect(await project.run("down", "-f", "staging.yaml")).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("belongs to"),
  });
  expect(pidsOf(await project.children())).toEqual(before);
});

test("upgrade replaces Heartwood's own processes and no child, and falls back from a broken installation", async () => {
  const project = await Project.start({ children: { counter: { command: COUNTER } } });
  const expectRunningFrom = (name) =>
    until(`all six processes run from ${name}`, async () =>
      (await ownPids(project)).every((pid) => commandOf(pid).includes(`/${name}/dist/`)),
    );
  const before = userPids(await project.children());
  const old = await ownPids(project);

  expect(await project.install("next")("upgrade")).toMatchObject({ code: 0 });
  await expectRunningFrom("next");
  // The launcher runs the new version in its old process.
  expect(old.filter(isAlive)).toEqual([old[0]]);

  const broken = project.install("broken");
  project.write("broken/dist/supervisor.js", "throw new Error('damaged');");
  expect(await broken("upgrade")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("the upgrade failed"),
  });
  await expectRunningFrom("next");

  const lame = project.install("lame");
  project.write("lame/dist/gateway.js", "console.error('no gateway today'); process.exit(1);");
  expect(await lame("upgrade")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/system\/gateway does not start.*no gateway today/s),
  });
  expect(userPids(await project.children())).toEqual(before);
  await expectUnbrokenLog(project, 0);
});

test("with few descriptors and a log that cannot be reached, what was started can still be adopted", async () => {
  const project = await Project.create({
    restart: { max_restarts: 0, recovery_timeout: "never" },
    children: {
      unlogged: { command: "echo hello; exec sleep 999", logs: { file: "loop/a.log" } },
      many: sleeper({ replicas: 60 }),
    },
  });
  symlinkSync("loop", project.path("loop"));
  const up = [
    "-c",
    'ulimit -n 160; exec "$@"',
    "sh",
    process.execPath,
    CLI,
    "up",
    "-d",
    "--port",
    String(project.port),
  ];
  expect(await project.spawnProgram("sh", up).done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("limit of 160 open files"),
  });
  expect((await project.untilState("many.60", "failed")).detail).toContain("limit of 160 open files");
  const before = userPids(await project.children());
  expect(Object.keys(before).length).toBeGreaterThan(10);

  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(userPids(await project.children())).toEqual(before);
  expect(project.processes().filter((pid) => commandOf(pid).startsWith("sleep"))).toHaveLength(
    Object.keys(before).length,
  );
  await project.ok("logs");
});
