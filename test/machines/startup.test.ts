import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { expect, test } from "vitest";
import { launchdJob } from "../../cli/commands/startup/launchd.ts";
import { systemdUnit } from "../../cli/commands/startup/systemd.ts";
import { scheduledTask } from "../../cli/commands/startup/task-scheduler.ts";
import { variablesFromShell } from "../../lib/config/shell-variables.ts";
import { openNotifier } from "../../lib/os/systemd.ts";
import { sleeper } from "../support/children.ts";
import { isAlive, kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Prints each datagram with its sender's pid, since systemd heeds only the unit's main process. */
const LISTENER = `
import socket, struct, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
listener.bind(sys.argv[1].replace("@", "\\0"))
print("listening", flush=True)
while True:
    data, extras, _, _ = listener.recvmsg(4096, 1024)
    print(struct.unpack("3i", extras[0][2])[0], data.decode(), flush=True)`;

test("systemd accepts both kinds of unit, and reads awkward paths as they are", async (context) => {
  const analyze = needProgram(context, "systemd-analyze");
  const folder = `my 100%h "app" $HOME it's`;
  const config = {
    shutdown: { timeout: "5m" },
    children: { agent: { command: ["agent", "${API_KEY}", "${HOME}"] } },
  };
  const project = await Project.create(undefined, { [`${folder}/heartwood.yaml`]: JSON.stringify(config) });
  project.env.API_KEY = "hunter2";
  const file = project.path(`${folder}/heartwood.yaml`);
  project.write("runtime/.keep", "");
  const env = { ...project.env, XDG_RUNTIME_DIR: project.path("runtime") };

  for (const scope of ["--system", "--user"]) {
    const flags = scope === "--system" ? ["--run-as", "nobody2"] : [];
    const { code, stdout, stderr } = await project.run(
      "startup",
      scope,
      ...flags,
      "-f",
      file,
      "--port",
      "7900",
    );
    expect(code).toBe(0);
    expect(stderr).toMatch(/would lack them at boot: API_KEY\n/);
    expect(stderr).toContain("enable --now heartwood-my-100-h-app-HOME-it-s\n");
    expect(stdout + stderr).not.toContain("hunter2");
    project.write("app.service", stdout);
    chmodSync(project.path("app.service"), 0o644);
    const verify = (more) =>
      project.spawnProgram(analyze, ["verify", scope, "--man=no", project.path("app.service")], {
        env: { ...env, ...more },
      }).done;
    // It warns of a mistake without failing.
    expect(await verify()).toMatchObject({
      code: 0,
      stdout: "",
      stderr: expect.not.stringContaining("app.service"),
    });

    // At this level it prints the unit as it understood it, with the command quoted for a shell.
    const dump = (await verify({ SYSTEMD_LOG_LEVEL: "debug" })).stdout;
    const line = /-> ExecStart:\s+Command Line: (.*)/.exec(dump)[1];
    const words = (await project.spawnProgram("sh", ["-c", `printf '%s\\n' ${line}`]).done).stdout;
    const stateDir = project.path(`${folder}/.heartwood`);
    expect(words.trimEnd().split("\n")).toEqual([
      process.execPath,
      CLI,
      "up",
      "--file",
      file,
      "--state-dir",
      stateDir,
      "--port",
      "7900",
      "--detach",
      "--no-wait",
    ]);
    for (const setting of [
      "Type: forking",
      "GuessMainPID: no",
      "TimeoutStartSec: 2min",
      "WatchdogSec: 1min",
      "Delegate: yes",
      "KillMode: mixed",
      "TimeoutStopSec: 5min 15s",
    ])
      expect(dump).toContain(setting);
    expect(dump.includes("User: nobody2")).toBe(scope === "--system");
  }
});

test("root's unit names its user too, since only then does systemd set HOME", () => {
  const paths = { node: "/node", cli: "/cli.js", configFile: "/a/heartwood.yaml", stateDir: "/a/state" };
  const { text } = systemdUnit({ ...paths, name: "a", scope: "system", user: "root", shutdownTimeoutMs: 0 });
  expect(text.split("\n")).toContain("User=root");
});

test.for([
  ["5s", "kills your units after 5 s, and this one may need 75 s"],
  ["1min 10s", "after 70 s"],
  ["", "may kill your units"],
  ["1min 30s", false],
  ["infinity", false],
])("a user unit whose manager has '%s' to stop is told what to change: %s", async ([allowed, advice]) => {
  const project = await Project.create(
    { shutdown: { timeout: "1m" }, children: { a: sleeper() } },
    { "bin/systemctl": `#!/bin/sh\necho ${allowed}\n` },
  );
  project.env.PATH = `${project.path("bin")}:${project.env.PATH}`;
  const { stderr } = await project.run("startup", "--user");
  expect(stderr).toContain(advice || "enable-linger");
  expect(stderr.includes("TimeoutStopSec=75")).toBe(advice !== false);
});

test("a detached launcher and its supervisor each feed the watchdog, and a failure is given a main process", async (context) => {
  const python = needProgram(context, "python3");
  const project = await Project.create({
    supervision: { root_supervisor: { max_restarts: 0, on_exhausted: "exit" } },
    children: { a: sleeper(), held: sleeper() },
  });
  const socket = project.path("notify");
  const systemd = project.spawnProgram(python, ["-c", LISTENER, socket]);
  await until("it listens", () => systemd.stdout);
  const env = { ...project.env, NOTIFY_SOCKET: socket, WATCHDOG_USEC: "150000" };
  const command = ["-c", 'export WATCHDOG_PID=$$; exec "$@"', "sh", process.execPath, CLI, "up", "-d"];
  const start = () => project.spawnProgram("sh", [...command, "--port", String(project.port)], { env }).done;
  await start();
  await project.ok("stop", "held");
  await project.ok("down", "--keep-stopped");
  expect((await project.run("down", "--keep-stopped")).code).toBe(3);
  await start();
  expect((await project.child("held")).state).toBe("stopped");

  const first = await project.supervisor.getInstance({});
  kill(first.launcherPid);
  const { pid, launcherPid } = await until("there is another launcher", async () => {
    const instance = await project.supervisor.getInstance({});
    return instance.launcherPid !== first.launcherPid && instance;
  });
  await until("both feed it", () =>
    [pid, launcherPid].every((each) => systemd.stdout.includes(`\n${each} WATCHDOG=1`)),
  );
  expect(systemd.stdout).not.toContain("MAINPID");
  await project.kill("a");
  await until("the launcher has spoken", () =>
    systemd.stdout.includes(`${launcherPid} MAINPID=${launcherPid}`),
  );
  systemd.child.kill();
  await systemd.done;
});

test("launchd's job is a property list whose command, killed and run again, touches no child", async (context) => {
  const python = needProgram(context, "python3");
  const project = await Project.create(undefined, {
    "R&D é/heartwood.yaml": JSON.stringify({ children: { a: sleeper() } }),
  });
  const paths = {
    node: process.execPath,
    cli: CLI,
    configFile: project.path("R&D é/heartwood.yaml"),
    stateDir: project.stateDir,
  };
  const plan = {
    ...paths,
    name: "agents",
    scope: "user",
    user: "zoe",
    port: project.port,
    shutdownTimeoutMs: 60_000,
  };
  const read = "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.argv[1].encode('ascii'))))";
  const parsed = (given) =>
    JSON.parse(execFileSync(python, ["-c", read, launchdJob(given, "/Users/zoe").text]));
  const job = parsed(plan);
  expect(job).toMatchObject({
    Label: "agents",
    KeepAlive: { SuccessfulExit: false },
    ExitTimeOut: 75,
    StandardErrorPath: "/Users/zoe/Library/Logs/agents.log",
  });
  expect([job.UserName, parsed({ ...plan, scope: "system" }).UserName]).toEqual([undefined, "zoe"]);

  const [program, ...args] = job.ProgramArguments;
  const launch = async () => {
    const up = project.spawnProgram(program, args, { env: { ...project.env, ...job.EnvironmentVariables } });
    await until("it is up", () => up.stdout.includes("Heartwood is up"));
    return up;
  };
  const first = await launch();
  const [{ pid }, supervisor] = [await project.child("a"), await project.child("system/supervisor")];
  first.child.kill("SIGKILL");
  await until("its supervisor has left", () => !isAlive(supervisor.pid));
  const second = await launch();
  expect(await project.child("a")).toMatchObject({ state: "running", pid, restarts: 0 });
  second.child.kill("SIGTERM");
  expect([(await second.done).code, isAlive(pid)]).toEqual([0, false]);
});

test("a foreground launcher tells systemd how it stands", async (context) => {
  const python = needProgram(context, "python3");
  const project = await Project.create({
    children: {
      slow: {
        command:
          "env > env; until [ -e go ]; do sleep 0.05; done; trap 'until [ -e end ]; do sleep 0.05; done; exit' TERM; echo ready; while :; do sleep 0.05; done",
        ready: { log: "ready" },
      },
    },
  });
  const socket = project.path("notify");
  const systemd = project.spawnProgram(python, ["-c", LISTENER, socket]);
  await until("it listens", () => systemd.stdout);
  const env = { ...project.env, NOTIFY_SOCKET: socket, WATCHDOG_USEC: "150000" };
  // As systemd does, the shell names its own pid and then becomes the command.
  const command = [
    "-c",
    'export WATCHDOG_PID=$$; exec "$@"',
    "sh",
    process.execPath,
    CLI,
    "up",
    "--port",
    String(project.port),
  ];
  const up = project.spawnProgram("sh", command, { env });
  const count = (message) =>
    systemd.stdout.split("\n").filter((line) => line === `${up.child.pid} ${message}`).length;
  const untilFed = (before = count("WATCHDOG=1")) =>
    until("the watchdog is fed", () => count("WATCHDOG=1") > before + 1);

  await until("the child has started", () => project.read("env").includes("HEARTWOOD_PATH"));
  await untilFed();
  expect(project.read("env")).not.toMatch(/NOTIFY_SOCKET|WATCHDOG_/);
  expect(count("READY=1")).toBe(0);
  project.write("go", "");
  await until("it is ready", () => count("READY=1"));

  up.child.kill("SIGTERM");
  await until("it is stopping", () => count("STOPPING=1"));
  await untilFed();
  project.write("end", "");
  expect((await up.done).code).toBe(0);
  expect([count("READY=1"), count("STOPPING=1")]).toEqual([1, 1]);
  systemd.child.kill();
  await systemd.done;
});

test("the notify socket may have an abstract name", async (context) => {
  const python = needProgram(context, "python3");
  const project = await Project.create();
  const systemd = project.spawnProgram(python, ["-c", LISTENER, `@${project.folder}`]);
  await until("it listens", () => systemd.stdout);
  openNotifier(`@${project.folder}`)("READY=1");
  await until("it has heard", () => systemd.stdout.includes(`${process.pid} READY=1`));
  expect(() => openNotifier(project.path("nobody"))("READY=1")).toThrow("ENOENT");
  systemd.child.kill();
  await systemd.done;
});

test("a variable is taken from the shell unless the config sets it first", async () => {
  const project = await Project.create(undefined, { "app.env": "IN_FILE=1" });
  const names = "PASSED IN_FILE SET BARE DEFAULTED ESCAPED SIBLINGS HOOK PORT LITERAL UNUSED IN_PROBE".split(
    " ",
  );
  const written = {
    env_file: "app.env",
    env: { PASSED: "${PASSED}", SET: "1" },
    children: {
      env: { command: "run $BARE $SET \\$ESCAPED ${IN_FILE} $NOT_IN_SHELL", env: { SIBLINGS: "1" } },
      other: {
        command: ["run", "${DEFAULTED:-x}", "$${ESCAPED}", "$LITERAL", "${SIBLINGS}", "${PORT}"],
        port: 8080,
        health: { command: "check $IN_PROBE" },
      },
    },
    incidents: { sinks: [{ webhook: "${HOOK}" }] },
  };
  const shell = Object.fromEntries(names.map((name) => [name, "x"]));
  expect(variablesFromShell(written, project.folder, shell).join(" ")).toBe(
    "BARE DEFAULTED HOOK IN_PROBE PASSED SIBLINGS",
  );
});

test("a Task Scheduler definition is XML that keeps each path whole", (context) => {
  const python = needProgram(context, "python3");
  const plan = {
    name: "agents",
    scope: "system",
    user: "OFFICE\\zoë",
    node: "C:\\Program Files\\nodejs\\node.exe",
    cli: "C:\\heartwood\\cli.js",
    configFile: "D:\\R&D 100%\\heartwood.yaml",
    stateDir: "D:\\my state\\",
  };
  const read = `
import json, sys, xml.etree.ElementTree as tree
print(json.dumps({each.tag.split("}")[1]: each.text for each in tree.fromstring(sys.argv[1].encode("ascii")).iter()}))`;
  const parsed = (given) => JSON.parse(execFileSync(python, ["-c", read, scheduledTask(given).text]));
  expect(parsed(plan)).toMatchObject({
    BootTrigger: null,
    UserId: plan.user,
    LogonType: "S4U",
    ExecutionTimeLimit: "PT0S",
    Command: `"${plan.node}"`,
    Arguments: `${plan.cli} up --file "${plan.configFile}" --state-dir "D:\\my state\\\\"`,
    WorkingDirectory: "D:\\R&D 100%",
  });
  expect(parsed({ ...plan, scope: "user" })).toMatchObject({
    LogonTrigger: null,
    LogonType: "InteractiveToken",
  });
  expect(() => scheduledTask({ ...plan, stateDir: "D:\\%TEMP%" })).toThrow("%VARIABLE%");
});
