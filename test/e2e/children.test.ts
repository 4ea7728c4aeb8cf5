import { chmodSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Health } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleeper, untilFile, userPids } from "../support/children.ts";
import { needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const envOf = (pid) =>
  Object.fromEntries(
    readFileSync(`/proc/${pid}/environ`, "utf8")
      .split("\0")
      .filter(Boolean)
      .map((entry) => entry.split(/=(.*)/s, 2)),
  );

/** Listens once the file "open" exists. Once "sick" does, it answers 500, or with "close" stops listening. */
const SERVER = `
import { existsSync } from "node:fs";
import { createServer } from "node:http";
while (!existsSync("open")) await new Promise((resolve) => setTimeout(resolve, 20));
const server = createServer(({ url }, response) => response.writeHead(existsSync("sick") ? 500 : 200)[url === "/stream" ? "write" : "end"]("."));
server.listen(process.env.PORT, "127.0.0.1");
setInterval(() => process.argv[2] === "close" && existsSync("sick") && server.close(), 20);
`;

const GRPC_SERVER = `
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
const require = createRequire(import.meta.resolve("heartwood"));
const { HealthDefinition, HealthServiceImpl, HealthState } = require("nice-grpc-server-health");
const state = HealthState();
setInterval(() => state.setStatus(existsSync("open") && !existsSync("sick") ? "healthy" : "unhealthy", "my.Service"), 20);
const server = require("nice-grpc").createServer();
server.add(HealthDefinition, HealthServiceImpl(state));
await server.listen("127.0.0.1:" + process.env.PORT);
`;

test("each kind of readiness holds a child in `starting` until it is met, and each kind of health check restarts it", async () => {
  const health = { interval: "50ms", failures: 2, timeout: "30s" };
  const project = await Project.create(
    { restart: { max_backoff: 0, max_restarts: 1000 } },
    { "server.mjs": SERVER, "grpc.mjs": GRPC_SERVER },
  );
  await project.up();
  const port = (offset) => project.port + 20 + offset;
  const grpc = "${PORT}/my.Service";
  const children = {
    tcp: {
      command: "node server.mjs close",
      port: port(0),
      ready: { tcp: "${PORT}" },
      health: { ...health, tcp: "${PORT}" },
    },
    http: {
      command: "node server.mjs",
      port: port(1),
      ready: { http: "http://127.0.0.1:${PORT}/" },
      health: { ...health, http: "http://127.0.0.1:${PORT}/stream" },
    },
    grpc: { command: "node grpc.mjs", port: port(2), ready: { grpc }, health: { ...health, grpc } },
    command: sleeper({
      ready: { command: "test -e open" },
      health: { ...health, command: ["test", "!", "-e", "sick"] },
    }),
    log: {
      command: `echo not yet; ${untilFile("open")}; printf 'prêt> '; exec sleep 1000`,
      ready: { log: "^prêt> $" },
    },
    after: sleeper({ ready: { after: "1h" }, health: { ...health, command: "echo probed > early" } }),
  };
  // Each is in its first attempt at once only if nothing waits for it, so they are added last to first.
  const starts = [];
  let all = {};
  for (const [path, child] of Object.entries(children).reverse()) {
    all = { [path]: child, ...all };
    project.configure({ restart: { max_backoff: 0, max_restarts: 1000 }, children: all });
    starts.push(project.supervisor.reload({}, { deadlineMs: 100_000 }).catch((error) => error));
    await project.untilState(path, "starting");
  }
  expect(
    (await project.untilChild("tcp", "says what it waits for", ({ detail }) => detail !== "")).detail,
  ).toBe("tcp ${PORT}: ECONNREFUSED");
  for (const path of Object.keys(children)) expect((await project.child(path)).state).toBe("starting");

  project.write("open", "");
  for (const path of ["tcp", "http", "grpc", "command"])
    await project.untilChild(path, "is healthy", (child) => child.health === Health.HEALTHY);
  await project.untilState("log", "running");
  expect((await project.child("after")).state).toBe("starting");

  project.write("sick", "");
  const problems = {
    http: "it answered 500",
    grpc: "it is not serving",
    command: "its command exited with code 1",
    tcp: "ECONN",
  };
  for (const [path, problem] of Object.entries(problems)) {
    await until(`${path} has failed its check`, async () =>
      (await project.events()).some(
        (event) =>
          event.path === path &&
          event.message.startsWith("failed its health check") &&
          event.message.includes(problem),
      ),
    );
  }
  expect(project.read("early")).toBe("");
  await project.ok("down", "--kill");
  await Promise.all(starts);
});

test("a set-up step holds back those after it until it succeeds, and `after` is a plain wait", async () => {
  const project = await Project.start({
    children: {
      early: sleeper({ ready: { after: "50ms" } }),
      migrate: {
        command: "echo tried >> tries; test -e schema && echo FROM_STEP=yes > made.env",
        ready: "exit",
        restart: { delay: "50ms", max_restarts: 1000 },
      },
      app: sleeper({ env_file: "made.env" }),
    },
  });
  await until("it has been tried again", () => project.lines("tries").length >= 2);
  expect(await project.children()).toMatchObject({
    early: { state: "running" },
    app: { state: "waiting", detail: "waiting for the set-up step migrate to succeed" },
  });
  project.write("schema", "");
  const app = await project.untilState("app", "running");
  expect(envOf(app.pid).FROM_STEP).toBe("yes");
  expect((await project.child("migrate")).state).toBe("exited");
});

test("the environment is layered, built afresh for each run, and in no reply", async () => {
  const project = await Project.create(
    (self) => `
env: {A: top, B: top, C: top, D: top}
env_file: top.env
children:
  app:
    command: [sh, -c, 'printf "%s|" "$@"; echo; exec sleep 1000', sh, "\${SECRET}", "\${UNSET:-a default}", "$\${KEPT}", 1.10, "a b;c"]
    cwd: ./sub dir
    env_file: own.env
    env: {D: "own+\${C}", ZIP: 007, FLAG: true, PORT: 1}
    replicas: 2
    port: ${self.port + 20}
    logs: {file: out/app.log}
  found: {command: only-on-login-path}
  broken: {command: ["\${SECRET}"], restart: {max_restarts: 0}}
  off: {command: sleep 1000, enabled: false}
`,
    {
      "top.env": "A=file\nE=file\nSECRET=hunter2-planted\n",
      "own.env": "export C='own file'\n",
      "sub dir/keep": "",
      "bin/only-on-login-path": "#!/bin/sh\nexec sleep 1000\n",
      ".profile": 'echo chatter; PATH="$HOME/bin:$PATH"; export LOGIN_ONLY=yes',
    },
  );
  Object.assign(project.env, { OWN: "inherited", HEARTWOOD_TOKEN: "the caller's" });
  await project.up();
  const children = await project.children();
  const env = envOf(children["app.2"].pid);
  expect(env).toMatchObject({
    OWN: "inherited",
    A: "top",
    B: "top",
    C: "own file",
    D: "own+own file",
    E: "file",
    ZIP: "007",
    FLAG: "true",
  });
  expect(env).toMatchObject({
    PORT: String(project.port + 21),
    HEARTWOOD_PATH: "app.2",
    HEARTWOOD_REPLICA: "2",
    HEARTWOOD_RUN: String(children["app.2"].run),
    PWD: project.path("sub dir"),
  });
  expect(env.LOGIN_ONLY).toBeUndefined();
  expect(children).toMatchObject({ found: { state: "running" }, off: { state: "stopped", pid: 0 } });
  await until("its arguments are logged", () =>
    project.read("out/app.2.log").includes(" hunter2-planted|a default|${KEPT}|1.10|a b;c|\n"),
  );
  await expect(
    project.supervisor.stopChild({ path: "found" }, { token: env.HEARTWOOD_TOKEN }),
  ).rejects.toMatchObject({ reason: "WRONG_SCOPE" });

  expect((await project.untilState("broken", "failed")).detail).toContain(
    "the command ${SECRET} was not found",
  );
  const replies = [
    await project.ok("status", "--json"),
    await project.ok("events"),
    await project.ok("why", "broken"),
    await project.metrics("supervisor"),
  ];
  expect(replies.join("")).not.toContain("hunter2");

  project.write("own.env", "C=second\n");
  await project.ok("restart", "app.2");
  expect(envOf((await project.child("app.2")).pid).C).toBe("second");
  project.write("top.env", "");
  expect(await project.run("restart", "app.2")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("${SECRET} is not set"),
  });
  await project.ok("start", "off");
  expect((await project.child("off")).state).toBe("running");
});

test("login_env takes all of the login shell's environment, or none, and a hung shell holds nobody for long", async () => {
  const files = { ".profile": 'PATH="$PATH:/from/login"; export LOGIN_ONLY=yes' };
  const project = await Project.start({ login_env: "all", children: { child: sleeper() } }, files);
  const env = async () => envOf((await project.child("child")).pid);
  expect(await env()).toMatchObject({ LOGIN_ONLY: "yes", PATH: expect.stringContaining("/from/login") });
  project.configure({ login_env: "none", children: { child: sleeper() } });
  await project.ok("reload");
  expect((await env()).PATH).toBe(project.env.PATH);
  await project.ok("down");

  project.write(
    ".profile",
    `trap 'echo yes >"$HOME/released"; exit' TERM; while :; do sleep 1000 & wait; done`,
  );
  // The wait for the shell is no part of a child's time to become ready.
  project.configure({ children: { child: sleeper({ ready: { after: "10ms", timeout: "4s" } }) } });
  await project.up();
  expect(await project.child("child")).toMatchObject({ state: "running", restarts: 0 });
  expect(await project.ok("events")).toContain("the login shell took more than 5s");
  expect(project.read("released")).toBe("yes\n");
});

test("no login shell runs under `login_env: none`, and a slow one is not taken for a leftover", async () => {
  const files = { ".profile": 'sleep 0.3; echo ran >>"$HOME/ran"' };
  const project = await Project.start({ login_env: "none", children: { child: sleeper() } }, files);
  await project.ok("down");
  project.configure({ children: { child: sleeper() } });
  await project.up();
  expect(project.read("ran")).toBe("ran\n");
  expect(await project.ok("events")).not.toMatch(/leftover|login shell/);
});

test("a shutdown lets a login shell that is still running give up its locks", async () => {
  const profile = `trap 'echo yes >"$HOME/released"; exit' TERM; echo >"$HOME/locked"; while :; do sleep 1000 & wait; done`;
  const project = await Project.create({ children: { child: sleeper() } }, { ".profile": profile });
  await project.ok("up", "-d", "--no-wait");
  await until("the shell holds its lock", () => project.read("locked") !== "");
  await project.ok("down");
  expect(project.read("released")).toBe("yes\n");
});

test("`user` runs a child as that user, with no way back to root", async (context) => {
  needRoot(context);
  const project = await Project.create({
    restart: { max_restarts: 0 },
    children: {
      child: {
        command: "echo reopened > /dev/stdout; cat .heartwood/secret; exec sleep 1000",
        user: "nobody",
      },
      ghost: sleeper({ user: "no-such-user" }),
      root: sleeper(),
    },
  });
  chmodSync(project.folder, 0o755);
  await project.up();
  const idsOf = async (path) =>
    readFileSync(`/proc/${(await project.child(path)).pid}/status`, "utf8").match(/^(Uid|Gid|CapPrm):.*/gm);
  expect(await idsOf("child")).toEqual([
    "Uid:\t65534\t65534\t65534\t65534",
    "Gid:\t65534\t65534\t65534\t65534",
    "CapPrm:\t0000000000000000",
  ]);
  for (const path of ["root", "system/supervisor"])
    expect((await idsOf(path)).slice(0, 2)).toEqual(["Uid:\t0\t0\t0\t0", "Gid:\t0\t0\t0\t0"]);
  await until("it has tried to read the secret", () =>
    /^reopened\n.*Permission denied\n/.test(project.log("child")),
  );
  expect((await project.untilState("ghost", "failed")).detail).toContain(
    "the user no-such-user does not exist",
  );
});

test("`watch` restarts a child when a file changes, but not for its own logs or what is ignored, nor one that was stopped", async () => {
  const watching = {
    command: "echo started; exec sleep 1000",
    watch: ".",
    watch_ignore: [".*", "./data/", "src/**/*.pyc"],
    logs: { file: "own.log" },
  };
  const project = await Project.start(
    { children: { child: watching, held: sleeper({ watch: ["src"] }), bystander: sleeper() } },
    { "src/deep/app.py": "1" },
  );
  await until(
    "both are watched",
    async () =>
      (await project.events()).filter(({ message }) => message.startsWith("is restarted when")).length === 2,
  );
  await project.ok("stop", "held");
  for (const round of [1, 2]) {
    const before = await project.children();
    project.write("src/deep/app.py", `round ${round}`);
    // The last change of a burst is the one that is named.
    for (const ignored of ["src/.cache/a", "data/deep/a", "src/deep/a.pyc"])
      project.write(ignored, `round ${round}`);
    expect(await project.untilReplaced(before.child)).toMatchObject({ restarts: round });
    expect(await project.ok("why", "child")).toContain(
      "restarted because the watched path src/deep/app.py changed",
    );
    expect(userPids(await project.children()).bystander).toBe(before.bystander.pid);
  }
  expect((await project.child("held")).state).toBe("stopped");

  await project.ok(
    "add",
    "restless",
    "--set",
    "watch=[cache]",
    "--",
    "while :; do date +%N > cache; sleep 0.3; done",
  );
  await until("a child that sets off its own restarts is slowed", async () =>
    (await project.events()).some(
      ({ path, message }) => path === "restless" && message.startsWith("seems to change cache itself"),
    ),
  );
});
