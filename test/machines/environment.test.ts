import { expect, test } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const shows = (keys) => ({ command: 'echo "$KEY"; exec sleep 999', ready: { log: "." }, ...keys });

test("after an env file is edited, reload restarts just those whose environment has changed", async () => {
  const own = { KEY: "own" };
  const project = await Project.create(
    {
      env_file: "all.env",
      children: {
        setup: { command: "echo MADE=$$ > setup.env", env_file: "setup.env", env: own, ready: "exit" },
        plain: shows(),
        derived: shows({ env: { KEY: "${KEY}-${HEARTWOOD_RUN}" } }),
        overridden: shows({ env: own }),
        fresh: shows(),
        stopped: shows(),
        many: shows({ replicas: 2, env: own, env_file: "replica${HEARTWOOD_REPLICA}.env" }),
        parked: shows({
          command: '[ "$KEY" != first-value ] && echo up && exec sleep 999',
          restart: { max_restarts: 0 },
        }),
      },
      worker_pools: {
        shows: { exec: 'echo "$KEY"', min_workers: 1, max_workers: 1 },
        own: { exec: "cat", env: own, min_workers: 1, max_workers: 1 },
      },
    },
    { "all.env": "KEY=first-value\n", "setup.env": "", "replica1.env": "A=1\n", "replica2.env": "A=2\n" },
  );
  await project.up();
  await project.untilState("parked", "failed");
  for (const pool of ["shows", "own"]) await project.ok("task", "submit", pool, "any", "--wait");
  await project.ok("stop", "stopped");
  const changes = async (...flags) =>
    (await project.json("reload", ...flags)).changes?.map(({ path, keys }) => `${path} ${keys}`) ?? [];
  const restartedBy = async (change) => {
    const before = await project.children();
    await change();
    const after = Object.values(await project.children());
    return after
      .filter(({ path, run }) => !path.startsWith("system/") && run !== before[path]?.run)
      .map(({ path }) => path);
  };

  project.write("all.env", "# Only the spelling is new.\r\nexport KEY='first'\r\nKEY=$KEY-value\r\n");
  expect(await changes("--dry-run")).toEqual([]);
  project.write("all.env", "KEY=second-value\n");
  project.write("replica2.env", "A=3\n");
  await project.ok("restart", "fresh");
  const expected = ["plain", "derived", "many", "parked", "pools/shows"].map((path) => `${path} env_file`);
  const look = async () => {
    await project.ok("upgrade");
    expect(await changes("--dry-run")).toEqual(expected);
  };
  expect(await restartedBy(look)).toEqual([]);
  const reload = async () => {
    expect(await changes()).toEqual(expected);
    expect(await project.ok("task", "submit", "shows", "any", "--wait")).toContain("second-value");
  };
  expect(await restartedBy(reload)).toEqual(["plain", "derived", "many.2", "parked", "pools/shows/worker.1"]);
  expect(project.log("plain")).toBe("first-value\nsecond-value\n");
  const again = async () => {
    await project.ok("upgrade");
    expect(await changes()).toEqual([]);
  };
  expect(await restartedBy(again)).toEqual([]);
});

test("an added child runs as it would in the shell that added it, whose values are neither shown nor sent away", async () => {
  const tool = '#!/bin/sh\necho "$SHELL_ONLY/$DAEMON_ONLY" >> seen\necho "key $SHELL_ONLY"\nexec sleep 999\n';
  const project = await Project.create({ children: {} }, { "venv/bin/tool": tool });
  const shell = {
    ...project.env,
    PATH: `${project.path("venv/bin")}:${process.env.PATH}`,
    SHELL_ONLY: "planted-value",
  };
  project.env.DAEMON_ONLY = "daemon";
  await project.up();
  const add = (...args) => project.spawnProgram(process.execPath, [CLI, "add", ...args], { env: shell }).done;
  const seen = async (count) => {
    await until("it has run", () => project.lines("seen").length === count);
    return project.lines("seen").at(-1);
  };
  expect(await add("agent", "--set", 'env={COPY: "${SHELL_ONLY}"}', "--", "tool")).toMatchObject({ code: 0 });
  expect(await seen(1)).toBe("planted-value/");
  await project.ok("down");
  await project.up();
  expect(await seen(2)).toBe("planted-value/");
  const remote = ["--address", `127.0.0.1:${project.port}`, "--token", project.token];
  expect(await add("remote", ...remote, "--", project.path("venv/bin/tool"))).toMatchObject({ code: 0 });
  expect(await seen(3)).toBe("/daemon");

  await add("failing", "--set", "restart={max_restarts: 0}", "--", 'echo "key $SHELL_ONLY"; exit 1');
  await until("the incident quotes it", async () =>
    (await project.ok("incidents")).includes("key ${SHELL_ONLY}"),
  );
  for (const command of ["status", "events", "incidents"])
    expect(await project.ok(command, "--json")).not.toContain("planted-value");
  const bad = { path: "bad", definition: { command: "true" }, environment: { "A=B": "c" } };
  await expect(project.supervisor.addChild(bad)).rejects.toThrow("the environment has a name");
});

test("a bad edit halts the roll, and neither a second reload nor the undoing costs the sound replica", async () => {
  const command = '[ "$KEY" != bad ] && echo up && exec sleep 999';
  const web = shows({ command, replicas: 2, env_file: ".env", restart: { max_restarts: 0 } });
  const project = await Project.start({ children: { web } }, { ".env": "KEY=good" });
  const sound = await project.untilState("web.2", "running");
  const reloadWith = async (value) => {
    project.write(".env", `KEY=${value}`);
    return (await project.run("reload")).code;
  };
  expect([await reloadWith("bad"), await reloadWith("bad"), await reloadWith("good")]).toEqual([1, 1, 0]);
  expect(await project.children()).toMatchObject({
    "web.1": { state: "running" },
    "web.2": { pid: sound.pid },
  });
  expect([await reloadWith("bad"), await reloadWith("better")]).toEqual([1, 0]);
  await project.untilReplaced(sound);
  await project.ok("check");
});

test("whatever quotes a heartbeat hides the child's secrets, even one that is cut or has been edited away", async () => {
  const host = `import { supervised } from "heartwood";
const { KEY } = process.env;
const part = (name, error) => ({ name, supervised: true, start() {}, stop() {},
  description: "x".repeat(460) + KEY, health() { throw new Error(error); } });
const components = [part("db " + KEY, "refused " + KEY), part("long", "x".repeat(460) + KEY)];
const self = await supervised({ components, checkInterval: "50ms" });
self.report({ status: { url: KEY }, health: "degraded" });
setInterval(() => {}, 1000);`;
  const command = [process.execPath, "host.mjs"];
  const heartbeat = { interval: "200ms", timeout: "3s" };
  const child = { command, heartbeat, env_file: "${HEARTWOOD_REPLICA}.env", env: { LEVEL: "degraded" } };
  const files = { "host.mjs": host, "1.env": `KEY=${"planted-".repeat(10)}` };
  const project = await Project.start({ children: { host: child } }, files);
  project.write("1.env", "KEY=another");
  await project.untilReplaced(await project.kill("system/heartbeat-collector"));
  await until("an incident quotes it", async () => {
    await project.run("sweep");
    return (await project.ok("incidents", "--json")).includes("refused ${KEY}");
  });
  const collector = project.client("heartbeat-collector", HeartbeatService);
  const { senders } = await collector.listHeartbeats({});
  const { last } = senders.find(({ path }) => path === "host");
  expect(last).toMatchObject({ status: { url: "${KEY}" }, health: "degraded" });
  const { verdicts } = await collector.listVerdicts({ path: "host" });
  expect(verdicts.map(({ reason }) => reason)).toContainEqual(expect.stringMatching(/x\$\{KEY\}$/));
  const commands = [["sweep"], ["check"], ["why", "host"], ["incidents"], ["status"], ["events"]];
  const outputs = await Promise.all(commands.map((args) => project.run(...args, "--json")));
  for (const { stdout } of outputs.slice(0, 3)) expect(stdout).toContain("refused ${KEY}");
  expect(JSON.stringify([last.components, verdicts, outputs])).not.toContain("planted");
});
