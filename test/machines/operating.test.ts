import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { IDLE, sleeper, takeOrder, tracked, untilFile, userPids } from "../support/children.ts";
import { commandOf, isAlive, kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const states = async (project) =>
  Object.fromEntries(
    Object.values(await project.children())
      .filter(({ path }) => !path.startsWith("system"))
      .map(({ path, state }) => [path, state]),
  );

test("a hand stop lasts through group restarts, reloads and reboots, and ends with `start` or `down`", async () => {
  const config = {
    children: {
      app: {
        strategy: "one_for_all",
        max_restarts: 1,
        children: { a: tracked(), b: tracked(), c: tracked() },
      },
    },
  };
  const project = await Project.start(config);
  takeOrder(project);
  expect(await project.ok("stop", "app/b")).toBe("app/b: stopped (stopped by hand)\n");
  for (let round = 0; round < 3; round++) await project.ok("restart", "app/a");
  expect(takeOrder(project)).toEqual(["stop app/b", ...Array(3).fill(["stop app/a", "start app/a"]).flat()]);

  const c = await project.child("app/c");
  await project.kill("app/a");
  await project.untilReplaced(c);
  await project.ok("restart", "app");
  config.children.app.children.b.env = { CHANGED: "yes" };
  project.configure(config);
  await project.ok("reload");
  expect(takeOrder(project)).toEqual([
    "stop app/c",
    "start app/a",
    "start app/c",
    "stop app/c",
    "stop app/a",
    "start app/a",
    "start app/c",
  ]);

  kill((await project.supervisor.getInstance({})).launcherPid, "SIGTERM");
  await until("it has shut down", () => project.processes().length === 0);
  await project.up();
  expect(await states(project)).toEqual({
    app: "running",
    "app/a": "running",
    "app/b": "stopped",
    "app/c": "running",
  });

  await project.ok("stop", "app");
  await project.ok("start", "app/b");
  expect(await states(project)).toMatchObject({ "app/a": "stopped", "app/b": "running", "app/c": "stopped" });
  await project.ok("down");
  await project.up();
  expect(Object.values(await states(project))).toEqual(Array(4).fill("running"));
});

test("a rolling restart goes one replica at a time, and halts at one that does not become ready", async () => {
  const web = tracked({ replicas: 3, restart: { max_restarts: 0 } });
  web.command = `[ -e broken-$HEARTWOOD_REPLICA ] && exit 1; ${web.command}`;
  const project = await Project.start({ children: { web } });
  takeOrder(project);
  await project.ok("restart", "--rolling", "web");
  expect(takeOrder(project)).toEqual(
    [1, 2, 3].flatMap((replica) => [`stop web.${replica}`, `start web.${replica}`]),
  );

  project.write("broken-2", "");
  const third = await project.child("web.3");
  expect(await project.run("restart", "--rolling", "web")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/roll halted .* web\.2 exited with code 1/),
  });
  await project.untilState("web.2", "failed");
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(takeOrder(project)).toEqual(["stop web.1", "start web.1", "stop web.2"]);
  expect((await project.child("web.3")).pid).toBe(third.pid);
});

test("add, remove, scale and signal change the running tree, and added children persist unless temporary", async () => {
  const project = await Project.start({ children: { app: { children: { web: sleeper({ replicas: 2 }) } } } });
  const before = userPids(await project.children());
  await project.ok(
    "add",
    "app/extra",
    "-e",
    "WORD=${literal}",
    "--set",
    "ready={log: up}",
    "--",
    "sh",
    "-c",
    `trap 'echo "hup $WORD"' HUP; echo up; ${IDLE}`,
  );
  await project.ok("add", "once", "--restart", "temporary", "--", "sleep", "1000");
  await project.ok("signal", "app/extra", "hup");
  await until("it has had the signal", () => project.log("app/extra").includes("hup ${literal}\n"));

  const request = { path: "twice", definition: { command: "sleep 1000" }, requestId: "one" };
  const [first, second] = [
    await project.supervisor.addChild(request),
    await project.supervisor.addChild(request),
  ];
  expect(second.children[0].pid).toBe(first.children[0].pid);
  await project.ok("remove", "twice");
  expect(readdirSync(project.path(".heartwood/pipes")).sort()).toEqual(["app", "once.out", "system"]);

  await project.ok("scale", "app/web", "4");
  await project.ok("reload");
  expect(Object.keys(userPids(await project.children()))).toEqual([
    "app/web.1",
    "app/web.2",
    "app/web.3",
    "app/web.4",
    "app/extra",
    "once",
  ]);
  const scaled = userPids(await project.children());
  await project.ok("scale", "app/web", "1");
  expect(Object.keys(scaled).filter((path) => isAlive(scaled[path]))).toEqual([
    "app/web.1",
    "app/extra",
    "once",
  ]);
  expect((await project.child("app/web.1")).pid).toBe(before["app/web.1"]);

  const refusals = [
    [["add", "app/extra", "--", "true"], 1, "already a child at app/extra"],
    [["add", "nowhere/x", "--", "true"], 2, "children.nowhere is not a supervisor"],
    [["add", "9lives", "--", "true"], 2, "is not a valid name"],
    [["add", "x", "--set", "redy=exit", "--", "true"], 2, "did you mean ready?"],
    [["remove", "app/web"], 1, "was not added"],
    [["signal", "app/extra", "BOGUS"], 2, "is not a signal"],
    [["stop", "extra"], 1, "did you mean app/extra?"],
    [["stop", "system/gateway"], 1, "only with `heartwood down`"],
    [["scale", "app", "2"], 1, "is not a program"],
  ];
  for (const [args, code, text] of refusals)
    expect(await project.run(...args)).toMatchObject({ code, stderr: expect.stringContaining(text) });

  await project.ok("down");
  await project.up();
  expect(Object.keys(userPids(await project.children()))).toEqual(["app/web.1", "app/web.2", "app/extra"]);

  // An added child whose supervisor leaves the file is kept, and says why it does not run.
  project.configure({});
  await project.ok("reload");
  expect(await project.ok("status")).toContain("the added child app/extra is not run");
  await project.ok("remove", "app/extra");
  expect((await project.json("status")).warnings).toEqual([]);
});

test("reload applies the file's difference and only that, and a mistake changes nothing", async () => {
  const children = {
    same: tracked(),
    tuned: tracked(),
    changed: tracked(),
    gone: tracked(),
    web: tracked({ replicas: 2 }),
  };
  const project = await Project.start({ children });
  const before = userPids(await project.children());
  takeOrder(project);

  project.configure("children:\n  same:\n    command: sleep 1\n    restrat: transient\n");
  expect(await project.run("reload")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(
      /heartwood\.yaml:4:5: children\.same\.restrat is not a known key; did you mean restart\?/,
    ),
  });

  const env = { VERSION: "2" };
  const tuned = tracked({
    owner: "ops",
    restart: "transient",
    health: { command: "touch probed", interval: "10ms" },
  });
  project.configure({
    children: {
      same: children.same,
      tuned,
      changed: tracked({ env }),
      fresh: tracked(),
      web: tracked({ replicas: 2, env }),
    },
  });
  const changes = [
    "gone: removed",
    "tuned: updated (restart, owner, health)",
    "changed: restarted (env)",
    "fresh: added",
    "web: restarted (env)",
  ];
  expect(await project.ok("reload", "--dry-run")).toBe(
    `${changes.map((line) => line.replace(": ", ": would be ")).join("\n")}\n`,
  );
  expect(userPids(await project.children())).toEqual(before);
  expect(takeOrder(project)).toEqual([]);

  expect(await project.ok("reload")).toBe(`${changes.join("\n")}\n`);
  const order = takeOrder(project);
  expect(order.filter((line) => line.includes("web"))).toEqual([
    "stop web.1",
    "start web.1",
    "stop web.2",
    "start web.2",
  ]);
  expect(order.filter((line) => !line.includes("web")).sort()).toEqual([
    "start changed",
    "start fresh",
    "stop changed",
    "stop gone",
  ]);
  expect(order.indexOf("stop gone")).toBeLessThan(order.indexOf("start fresh"));
  expect(await project.children()).toMatchObject({
    same: { pid: before.same },
    tuned: { pid: before.tuned, owner: "ops" },
  });
  await until(
    "the new health check has run",
    async () => (await project.spawnProgram("test", ["-e", "probed"]).done).code === 0,
  );
  expect(await project.ok("reload")).toBe("Nothing has changed.\n");
});

test("a command is carried through though its caller goes away and the supervisor is killed", async () => {
  const project = await Project.start({
    children: {
      slow: {
        command: `trap 'echo told' TERM; echo up; ${untilFile("go")}; rm go`,
        ready: { log: "up" },
        stop: { timeout: "1h" },
      },
    },
  });
  const before = await project.child("slow");
  const caller = project.spawn("restart", "slow");
  await until("it has been told to stop", () => project.log("slow").includes("told"));
  caller.child.kill("SIGKILL");
  await project.untilReplaced(await project.kill("system/supervisor"));
  project.write("go", "");
  await project.untilReplaced(before);
  // Many servers take a second signal as an order to abort.
  expect(project.log("slow").match(/told/g)).toHaveLength(1);
});

test("commands that race each other, crashes and reloads end in a right state", async () => {
  // Each run looks for the one before it, so a second live copy would be seen.
  const exclusive =
    'd=lock-$HEARTWOOD_PATH; p=$(cat "$d" 2>/dev/null); [ -n "$p" ] && grep -qs "^State:.[RSD]" /proc/$p/status && echo $HEARTWOOD_PATH >> doubles; echo $$ > "$d"; echo up; exec sleep 1000';
  const configure = (version) => ({
    restart: { max_backoff: 0, max_restarts: 100_000 },
    supervision: { root_supervisor: { type: "rest_for_one" } },
    children: {
      a: { command: exclusive, ready: { log: "up" } },
      b: { command: exclusive, ready: { log: "up" }, replicas: 2, env: { version } },
      c: { command: exclusive, ready: { log: "up" }, env: { version } },
    },
  });
  const project = await Project.start(configure(0));
  const { supervisor } = project;
  const long = { deadlineMs: 60_000 };
  let seed = 7;
  const pick = (items) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return items[seed % items.length];
  };
  const acts = [
    (path) => supervisor.stopChild({ path }, long),
    (path) => supervisor.startChild({ path }, long),
    (path) => supervisor.restartChild({ path }, long),
    (path) => supervisor.restartChild({ path, rolling: true }, long),
    (path) => supervisor.signalChild({ path, signal: "KILL" }),
    () => supervisor.scaleChild({ path: "b", replicas: pick([1, 2, 3]) }, long),
    () => {
      project.configure(configure(seed));
      return supervisor.reload({}, long);
    },
  ];
  for (let round = 0; round < 25; round++) {
    const results = await Promise.allSettled(
      [1, 2, 3, 4, 5].map(() => pick(acts)(pick(["a", "b", "b.1", "c", "/"]))),
    );
    for (const { reason } of results)
      expect([undefined, "NOT_RUNNING", "ROLL_HALTED"]).toContain(reason?.reason);
  }
  await supervisor.scaleChild({ path: "b", replicas: 2 }, long);
  await supervisor.startChild({ path: "/" }, long);
  await until("everything runs, once", async () => {
    expect(await states(project)).toEqual({ a: "running", "b.1": "running", "b.2": "running", c: "running" });
    const running = project.processes().filter((pid) => commandOf(pid) === "sleep 1000");
    expect(running.sort()).toEqual(Object.values(userPids(await project.children())).sort());
    return true;
  });
  expect(project.lines("doubles")).toEqual([]);
});
