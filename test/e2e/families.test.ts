import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { IDLE, sleeper, untilFile } from "../support/children.ts";
import { allPids, commandOf, isAlive, kill, statOf } from "../support/processes.ts";
import { needProgram, needRoot } from "../support/programs.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Leaves a plain fork and a daemon with no environment, and notes any of the last run's that is still alive. */
const PARENT = `#!/bin/sh
for pid in $(cat helpers 2>/dev/null); do
  grep -qs '^State:.[RSDT]' /proc/$pid/status && echo $pid >> overlaps
done
: > helpers
sh -c 'trap "" TERM; echo $$ >> helpers; exec sleep 1000' &
(setsid env -i /bin/sh -c 'trap "" TERM; echo $$ >> helpers; exec /bin/sleep 1000' </dev/null >/dev/null 2>&1 &)
until [ $(wc -l < helpers) = 2 ]; do sleep 0.01; done
echo up
${IDLE}
`;
const parent = {
  command: "./parent.sh",
  ready: { log: "up" },
  stop: { timeout: "200ms" },
  restart: { max_backoff: 0 },
};

test("no descendant outlives its child: after a crash, a restart or a stop, and after adoption too", async () => {
  const project = await Project.start({ children: { parent } }, { "parent.sh": PARENT });
  const endings = [
    async () => project.untilReplaced(await project.kill("parent")),
    () => project.ok("restart", "parent"),
    async () => {
      await project.untilReplaced(await project.kill("system/supervisor"));
      await project.untilReplaced(await project.kill("parent"));
    },
    async () => {
      await project.untilReplaced(await project.kill("system/supervisor"));
      await project.ok("stop", "parent");
    },
  ];
  for (const end of endings) {
    const helpers = project.lines("helpers").map(Number);
    expect(helpers.map(isAlive)).toEqual([true, true]);
    await end();
    expect(helpers.map(isAlive)).toEqual([false, false]);
    expect(project.lines("overlaps")).toEqual([]);
  }
});

test("the port of a parent's forked child is free before the new run starts", async () => {
  const files = {
    "server.mjs":
      'import { createServer } from "node:net"; createServer().listen(process.env.PORT, "127.0.0.1", () => console.log("bound"));',
  };
  const project = await Project.start(
    (self) => ({
      children: { web: { command: "node server.mjs & wait", port: self.port + 20, ready: { log: "bound" } } },
    }),
    files,
  );
  for (let round = 0; round < 3; round++) await project.ok("restart", "web");
  await project.untilReplaced(await project.kill("web"));
  expect(project.log("web")).toBe("bound\n".repeat(5));
});

test("after ten restarts one stdio helper is alive, and it has the lock", async (context) => {
  needProgram(context, "flock");
  const helper =
    "exec 9> lock; flock -n 9 || { echo refused; exit 1; }; trap '' TERM HUP PIPE; echo $$ > holder; echo locked; exec sleep 2000";
  const project = await Project.start(
    {
      children: {
        agent: { command: "sleep 1000 | ./helper.sh", ready: { log: "locked" }, stop: { timeout: "50ms" } },
      },
    },
    { "helper.sh": helper },
  );
  for (let round = 0; round < 10; round++)
    await project.supervisor.restartChild({ path: "agent" }, { deadlineMs: 30_000 });
  expect(project.processes().filter((pid) => commandOf(pid) === "sleep 2000")).toEqual([
    Number(project.read("holder")),
  ]);
  expect(project.log("agent")).not.toContain("refused");
});

test("a stop signals the main process first and the rest after it, or all at once with target: family", async () => {
  const worker = `trap 'echo "worker got TERM" >> $1; exit' TERM; trap 'echo "worker finished" >> $1; exit' USR1; echo "up $1"; ${IDLE}`;
  const master = (name, onTerm, stop) => ({
    command: `trap '${onTerm}; echo "master done" >> ${name}; exit' TERM; ./worker.sh ${name} & w=$!; ${IDLE}`,
    ready: { log: "up" },
    stop,
  });
  const project = await Project.start(
    {
      children: {
        polite: master("polite", "kill -USR1 $w; wait $w"),
        careless: master("careless", ":"),
        family: master("family", "wait $w", { target: "family" }),
      },
    },
    { "worker.sh": worker },
  );
  await project.ok("stop", "/");
  expect(project.lines("polite")).toEqual(["worker finished", "master done"]);
  expect(project.lines("careless")).toEqual(["master done", "worker got TERM"]);
  expect(project.lines("family")).toEqual(["worker got TERM", "master done"]);
});

test("stop takes another signal or a command, and kills at its timeout", async () => {
  const deaf = `trap '' TERM; echo up; ${IDLE}`;
  const ready = { log: "up" };
  const project = await Project.start({
    shutdown: { sigkill_timeout: "100ms" },
    children: {
      hangup: { command: `trap 'exit 7' HUP; ${deaf}`, ready, stop: { signal: "hup", timeout: "1h" } },
      asked: {
        command: `trap '' TERM; echo up; ${untilFile("quit-$$")}; exit 8`,
        ready,
        stop: { command: "echo asking; touch quit-$HEARTWOOD_PID", timeout: "1h" },
      },
      fallback: sleeper({ stop: { command: "exit 1", timeout: "1h" } }),
      deaf: { command: deaf, ready },
    },
  });
  await project.ok("stop", "/");
  const exitOf = async (path) => (await project.json("why", path)).lastRun.exit;
  expect(await exitOf("hangup")).toEqual({ code: 7 });
  expect(await exitOf("asked")).toEqual({ code: 8 });
  expect(project.log("asked")).toBe("up\nasking\n");
  expect(await exitOf("fallback")).toEqual({ signal: "SIGTERM" });
  expect(await exitOf("deaf")).toEqual({ signal: "SIGKILL", killedAfter: "0.100s" });
});

test("pid_file follows a program that daemonises, and believes only a member of its family", async () => {
  const project = await Project.create({
    restart: { max_backoff: 0 },
    children: {
      daemon: {
        command: "(setsid sh -c 'echo $$ > daemon.pid; exec sleep 1000' &); exit 0",
        pid_file: "daemon.pid",
      },
      liar: { command: "true", pid_file: "stranger.pid", restart: { max_restarts: 0 } },
    },
  });
  const stranger = project.spawnProgram("sleep", ["1000"], {
    cwd: "/",
    env: { PATH: process.env.PATH },
  }).child;
  for (const file of ["daemon.pid", "stranger.pid"]) project.write(file, `${stranger.pid}\n`);
  await project.up();
  const first = await project.untilState("daemon", "running");
  expect(first.pid).toBe(Number(project.read("daemon.pid")));
  expect(first.pid).not.toBe(stranger.pid);
  expect((await project.untilState("liar", "failed")).detail).toContain(
    "names no process that it left running",
  );

  await project.untilReplaced(await project.kill("system/supervisor"));
  expect((await project.child("daemon")).pid).toBe(first.pid);
  const second = await project.untilReplaced(await project.kill("daemon"));
  await project.kill("daemon", "SIGUSR1");
  await project.untilReplaced(second);
  expect(await project.ok("why", "daemon")).toContain("was killed by SIGUSR1");
  await project.ok("down");
  expect(project.processes()).toEqual([]);
  expect(isAlive(stranger.pid)).toBe(true);
});

test("a child has its three descriptors and nothing else of ours, and default signal handling", async () => {
  const project = await Project.create({ children: { child: sleeper() } });
  // Node.js itself closes only the first few descriptors that it inherits.
  const stdio = ["pipe", "pipe", "pipe", ...Array(40).fill("ignore"), "pipe"];
  expect(
    (
      await project.spawnProgram(process.execPath, [CLI, "up", "-d", "--port", String(project.port)], {
        stdio,
      }).done
    ).code,
  ).toBe(0);
  const { pid } = await project.child("child");
  expect(commandOf(pid)).toBe("sleep 1000");
  expect(readdirSync(`/proc/${pid}/fd`)).toEqual(["0", "1", "2"]);
  expect(readFileSync(`/proc/${pid}/status`, "utf8")).toMatch(/SigBlk:\t0+\nSigIgn:\t[0-9a-f]{8}[08]0{7}\n/);
  expect(Number(statOf(pid)[3])).toBe(pid);
});

test("restarting a child 500 times leaves the supervisor's descriptors and memory flat", async () => {
  const project = await Project.start({
    children: { child: { command: "echo up; exec sleep 1000", ready: { log: "up" }, stdin: "open" } },
  });
  const { pid } = await project.child("system/supervisor");
  const measure = async (restarts) => {
    for (let round = 0; round < restarts; round++)
      await project.supervisor.restartChild({ path: "child" }, { deadlineMs: 30_000 });
    const megabytes = Number(/RssAnon:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
    return { descriptors: readdirSync(`/proc/${pid}/fd`).length, megabytes };
  };
  const before = await measure(100);
  const after = await measure(500);
  // Log files are open only while they are being written.
  expect(after.descriptors).toBeLessThanOrEqual(before.descriptors + 2);
  expect(after.megabytes - before.megabytes).toBeLessThan(15);
  expect((await project.child("child")).restarts).toBe(600);
});

test("as pid 1 it leaves no zombies, though a child keeps orphaning processes and the supervisor is killed", async (context) => {
  needRoot(context);
  const unshare = needProgram(context, "unshare");
  const project = await Project.create({
    children: { litter: { command: "while :; do (sleep 0.01 &); echo >> orphans; sleep 0.01; done" } },
  });
  const up = project.spawnProgram(unshare, [
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
    process.execPath,
    CLI,
    "up",
    "--port",
    String(project.port),
  ]);
  await until("it is up", () => up.stdout.includes("Heartwood is up"));
  const childrenOf = (parent) => allPids().filter((pid) => Number(statOf(pid)?.[1]) === parent);
  const [launcher] = childrenOf(up.child.pid);
  const supervisorPid = () => childrenOf(launcher).find((pid) => commandOf(pid).includes("supervisor.js"));
  const expectNoLastingZombies = async () => {
    const zombies = () =>
      [launcher, supervisorPid()].flatMap(childrenOf).filter((pid) => statOf(pid)?.[0] === "Z");
    const start = project.read("orphans").length;
    await until("50 more orphans were made", () => project.read("orphans").length > start + 50);
    const seen = zombies();
    await until("the zombies of that moment are reaped", () =>
      seen.every((pid) => statOf(pid) === undefined),
    );
    expect(seen.length).toBeLessThan(50);
  };
  await expectNoLastingZombies();
  kill(supervisorPid());
  await project.untilChild("system/supervisor", "has been replaced", ({ restarts }) => restarts === 1);
  await expectNoLastingZombies();
  kill(launcher, "SIGTERM");
  expect((await up.done).code).toBe(0);
});

test("with a container's few capabilities, another user's daemon is still found, and one that cannot be killed is reported", async (context) => {
  needRoot(context);
  const setpriv = needProgram(context, "setpriv");
  const project = await Project.create(
    { shutdown: { timeout: "200ms" }, children: { parent: { ...parent, user: "nobody" } } },
    { "parent.sh": PARENT },
  );
  chmodSync(project.folder, 0o777);
  const upWithout = async (capabilities) => {
    const args = [
      "--bounding-set",
      capabilities,
      process.execPath,
      CLI,
      "up",
      "-d",
      "--port",
      String(project.port),
    ];
    expect((await project.spawnProgram(setpriv, args).done).code).toBe(0);
  };
  await upWithout("-sys_resource,-sys_ptrace");
  for (const adopted of [false, true]) {
    if (adopted) await project.untilReplaced(await project.kill("system/supervisor"));
    const helpers = project.lines("helpers").map(Number);
    await project.ok("restart", "parent");
    expect(helpers.map(isAlive)).toEqual([false, false]);
  }
  expect(statSync(project.path(".heartwood/logs/parent.log")).mode & 0o077).toBe(0);
  await project.ok("down");

  await upWithout("-kill");
  const { pid } = await project.child("parent");
  expect(await project.run("down")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(new RegExp(`outlasted SIGKILL: .*${pid}`)),
  });
  await project.ok("down");
  expect(project.processes()).toEqual([]);
});
