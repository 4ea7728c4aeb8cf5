import { expect, test } from "vitest";
import { EventKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleeper, takeOrder, tracked, untilFile, userPids } from "../support/children.ts";
import { kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const trio = (strategy) => ({ strategy, children: { a: tracked(), b: tracked(), c: tracked() } });
const messagesOf = async (project, path, kind) =>
  (await project.events())
    .filter((event) => event.path === path && event.kind === kind)
    .map((event) => event.message);

test("children start in order, restart with exactly the right siblings, and stop in reverse", async () => {
  const project = await Project.start({
    children: { one: trio("one_for_one"), rest: trio("rest_for_one"), all: trio("one_for_all") },
  });
  const paths = ["one", "rest", "all"].flatMap((group) => ["a", "b", "c"].map((name) => `${group}/${name}`));
  expect(takeOrder(project)).toEqual(paths.map((path) => `start ${path}`));

  const expected = {
    one: ["start one/b"],
    rest: ["stop rest/c", "start rest/b", "start rest/c"],
    all: ["stop all/c", "stop all/a", "start all/a", "start all/b", "start all/c"],
  };
  for (const [group, order] of Object.entries(expected)) {
    const before = await project.children();
    await project.kill(`${group}/b`);
    await project.untilReplaced(before[order.at(-1).split(" ")[1]]);
    const after = await project.children();
    expect(takeOrder(project)).toEqual(order);
    expect(paths.filter((path) => after[path].pid !== before[path].pid)).toEqual(
      order.filter((line) => line.startsWith("start")).map((line) => line.slice(6)),
    );
  }
  expect(await project.ok("why", "rest/c")).toMatch(
    /restarted because its sibling rest\/b was killed by SIGKILL at \d{4}-/,
  );

  await project.ok("down");
  expect(takeOrder(project)).toEqual(paths.toReversed().map((path) => `stop ${path}`));
  expect(project.processes()).toEqual([]);
});

test("each restart type answers each kind of exit as OTP does", async () => {
  const once = (code) => `f=ran-$HEARTWOOD_PATH; [ -e $f ] && exec sleep 1000; touch $f; ${code}`;
  const endings = {
    ok: "exit 0",
    bad: "exit 3",
    abort: "ulimit -c 0; kill -ABRT $$",
    realtime: "kill -40 $$",
  };
  const children = {};
  for (const restart of ["permanent", "transient", "temporary"]) {
    for (const [name, ending] of Object.entries(endings))
      children[`${restart}-${name}`] = { command: once(ending), restart };
  }
  const project = await Project.start({ children });
  for (const path of Object.keys(children)) {
    const restarts =
      path.startsWith("permanent") || (path.startsWith("transient") && path !== "transient-ok");
    if (restarts)
      await project.untilChild(
        path,
        "has restarted",
        (child) => child.state === "running" && child.restarts === 1,
      );
    else expect(await project.untilState(path, "exited")).toMatchObject({ restarts: 0 });
  }
  expect(await project.ok("why", "transient-abort")).toContain("restarted because it was killed by SIGABRT");
  expect(await project.ok("why", "transient-realtime")).toContain("was killed by SIG40");
});

test("a crash loop backs off and parks while its siblings run on, and a trial brings it back", async () => {
  const project = await Project.start({
    children: {
      app: {
        children: {
          before: sleeper(),
          loop: {
            command: "[ -e cured ] && echo connected && exec sleep 1000; echo 'no database'; exit 1",
            // So that it passes no trial by being slow to fail.
            ready: { log: "connected" },
            restart: { max_restarts: 3, backoff_base: 1.2, recovery_timeout: "500ms" },
          },
          after: sleeper(),
        },
      },
    },
  });
  const before = await project.children();
  await until(
    "it has failed a trial",
    async () => (await messagesOf(project, "app/loop", EventKind.PARKED)).length >= 2,
  );
  const delays = (await messagesOf(project, "app/loop", EventKind.BACKOFF)).map(
    (message) => /^restarts (at once|in [\d.]+s)/.exec(message)[1],
  );
  expect(delays).toEqual([
    "at once",
    expect.stringMatching(/^in 1\.[1-3]s/),
    expect.stringMatching(/^in 1\.[3-6]s/),
  ]);
  expect((await messagesOf(project, "app/loop", EventKind.PARKED)).slice(0, 2)).toEqual([
    expect.stringContaining("it has used its max_restarts of 3 in 5m"),
    expect.stringContaining("it failed its trial"),
  ]);
  expect(await project.ok("why", "app/loop")).toContain("| no database");

  project.write("cured", "");
  await until(
    "it has recovered",
    async () => (await messagesOf(project, "app/loop", EventKind.RECOVERED)).length === 1,
  );
  expect(await project.children()).toMatchObject({
    "app/before": { pid: before["app/before"].pid },
    "app/loop": { state: "running" },
    "app/after": { pid: before["app/after"].pid },
  });
});

test("while a child that has crashed is starting again, why quotes what the crashed run printed", async () => {
  const project = await Project.start({
    children: {
      web: { command: "[ -e broken ] || echo listening; exec sleep 1000", ready: { log: "listening" } },
    },
  });
  project.write("broken", "");
  await project.kill("web");
  await project.untilChild("web", "starts again", (child) => child.state === "starting" && child.pid > 0);
  expect(await project.ok("why", "web")).toMatch(/has not ended.*was killed by SIGKILL\n +\| listening/s);
});

test("the restart keys take effect: delay, fatal_exit_codes, recovery_timeout never, escalate", async () => {
  const project = await Project.start({
    restart: { recovery_timeout: "never" },
    children: {
      delayed: { command: "exit 1", restart: { delay: "1h" } },
      fatal: { command: "exit 78", restart: { fatal_exit_codes: [78], recovery_timeout: "10ms" } },
      never: { command: "exit 1", restart: { max_restarts: 0 } },
      group: {
        children: {
          peer: sleeper(),
          edgy: sleeper({ restart: { max_restarts: 0, on_exhausted: "escalate" } }),
        },
      },
    },
  });
  await project.untilChild("delayed", "waits its delay", (child) =>
    /restarts in (1h|59m)/.test(child.detail),
  );
  expect(await project.untilState("fatal", "failed")).toMatchObject({
    restarts: 0,
    detail: expect.stringContaining("fatal_exit_codes"),
  });
  expect((await project.untilState("never", "failed")).nextAttemptTime).toBeUndefined();
  const peer = await project.child("group/peer");
  await project.kill("group/edgy");
  await project.untilReplaced(peer);
  expect(await project.ok("why", "group/peer")).toMatch(
    /its supervisor group gave up \(group\/edgy escalated/,
  );
  expect((await project.child("fatal")).restarts).toBe(0);
});

test("a supervisor past its budget fails to its parent, and `why` follows the chain", async () => {
  const project = await Project.start({
    restart: { max_backoff: 0 },
    supervision: { strategies: { tight: { type: "one_for_one", max_restarts: 1 } } },
    children: {
      outer: {
        strategy: "rest_for_one",
        children: {
          first: tracked(),
          inner: { strategy: "tight", children: { x: tracked(), y: tracked() } },
          last: tracked(),
        },
      },
    },
  });
  const before = await project.children();
  await project.untilReplaced(await project.kill("outer/inner/x"));
  takeOrder(project);
  await project.kill("outer/inner/x", "SIGSEGV");
  await project.untilReplaced(before["outer/last"]);
  expect(takeOrder(project)).toEqual([
    "stop outer/inner/y",
    "stop outer/last",
    "start outer/inner/x",
    "start outer/inner/y",
    "start outer/last",
  ]);
  expect((await project.child("outer/first")).pid).toBe(before["outer/first"].pid);
  const { causes } = await project.json("why", "outer/last");
  expect(causes).toMatchObject([
    { path: "outer/inner", text: expect.stringContaining("gave up") },
    { path: "outer/inner/x", text: "outer/inner/x was killed by SIGSEGV", lastLines: ["up"] },
  ]);
});

test("a root past a budget that was set restarts the tree, or exits with 1", async () => {
  const config = (on_exhausted) => ({
    supervision: { root_supervisor: { max_restarts: 0, on_exhausted } },
    children: { a: sleeper(), b: sleeper() },
  });
  const project = await Project.start(config("restart"));
  const b = await project.child("b");
  await project.kill("a");
  await project.untilReplaced(b);
  await project.ok("down");

  project.configure(config("exit"));
  const up = project.spawn("up");
  await until("it is up", () => up.stdout.includes("Heartwood is up"));
  await project.kill("a");
  expect(await up.done).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/root supervisor gave up .* after a was killed by SIGKILL/),
  });
  expect(project.processes()).toEqual([]);
});

test("fifteen replicas that crash at once each come back, and nothing else is touched", async () => {
  const project = await Project.start({
    children: {
      app: {
        strategy: "one_for_all",
        children: { store: sleeper(), loop: sleeper({ replicas: 15 }), api: sleeper() },
      },
    },
  });
  const before = await project.children();
  const replicas = Object.values(before).filter(({ path }) => path.startsWith("app/loop."));
  expect(replicas).toHaveLength(15);
  for (const { pid } of replicas) kill(pid);
  for (const replica of replicas) expect(await project.untilReplaced(replica)).toMatchObject({ restarts: 1 });
  expect(userPids(await project.children())).toMatchObject({
    "app/store": before["app/store"].pid,
    "app/api": before["app/api"].pid,
  });
});

test("a child that is stopped during its backoff stays stopped when the delay ends", async () => {
  const failing = (name) => ({ command: `${untilFile(name)}; exit 1`, restart: { delay: "3s" } });
  const project = await Project.start({
    children: { stopped: failing("first"), witness: failing("second") },
  });
  project.write("first", "");
  await project.untilChild("stopped", "backs off", (child) => child.detail.includes("restarts in"));
  await project.supervisor.stopChild({ path: "stopped" });
  const { restarts } = await project.child("stopped");
  project.write("second", "");
  await project.untilChild("witness", "has sat out a later delay", (child) => child.restarts > 0);
  expect(await project.child("stopped")).toMatchObject({ state: "stopped", restarts });
});

test("a child waits for what it needs, also through a restart, and a bad one holds up nobody else", async () => {
  const project = await Project.start(
    {
      restart: { max_restarts: 0, recovery_timeout: "never" },
      children: {
        missing: { command: "no-such-program --flag" },
        plain: { command: ["./plain.txt"] },
        lost: sleeper({ cwd: "./nowhere" }),
        crlf: { command: "./crlf.sh" },
        slow: sleeper({ ready: { log: "never printed", timeout: "100ms" } }),
        store: { command: "[ -e open ] && echo up && exec sleep 1000", ready: { log: "up" } },
        client: sleeper({ depends_on: ["store"] }),
        free: sleeper(),
      },
    },
    { "crlf.sh": "#!/bin/sh\r\nsleep 1000\r\n" },
  );
  const details = {
    missing: "the command no-such-program was not found on the PATH",
    plain: "the command ./plain.txt does not exist",
    lost: "cwd ./nowhere does not exist",
    crlf: "Windows line endings",
    slow: "was not ready within its readiness timeout of 100ms",
  };
  for (const [path, detail] of Object.entries(details))
    expect((await project.untilState(path, "failed")).detail).toContain(detail);
  expect((await project.child("free")).state).toBe("running");

  project.write("plain.txt", "");
  await project.spawnProgram("chmod", ["-x", "plain.txt"]).done;
  expect(await project.run("start", "plain")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("./plain.txt is not executable"),
  });

  expect(await project.run("restart", "client")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("client is waiting for store, which it depends on"),
  });
  project.write("open", "");
  await project.ok("start", "store");
  await project.untilState("client", "running");
});
