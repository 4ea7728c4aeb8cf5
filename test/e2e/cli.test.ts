import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { allPorts } from "../../lib/instance/endpoints.ts";
import { sleeper } from "../support/children.ts";
import { editDatabase } from "../support/database.ts";
import { CLI, Project } from "../support/project.ts";

async function occupy(port) {
  const server = createServer();
  await once(server.listen(port, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
}

test("`up -d` names a config's mistake wherever the state folder is, and leaves every folder as it was", async () => {
  const project = await Project.start({ children: {} }, { "mine/file": "kept" });
  await project.spawnProgram("mkfifo", ["pipe"]).done;
  project.write("bad.yaml", "children: {web: {command: sleep 1, env_file: pipe}}");
  const refused = { code: 2, stderr: expect.stringContaining("pipe cannot be read: it is a named pipe") };
  const before = readdirSync(project.folder);
  for (const stateDir of [".heartwood", "new", "deep/new", "mine", "mine/file/new"])
    expect(await project.run("up", "-d", "-f", "bad.yaml", "--state-dir", stateDir)).toMatchObject(refused);
  await project.ok("down");
  expect(await project.run("up", "-d", "-f", "bad.yaml")).toMatchObject(refused);
  expect([readdirSync(project.folder), readdirSync(project.path("mine"))]).toEqual([before, ["file"]]);
  expect((await project.run("up", "-d", "-f", "pipe")).stderr).toContain("needs its config saved in a file");
});

test("a $NAME that is not filled in is pointed out by `validate`, and by the start that it fails", async () => {
  const project = await Project.start({
    children: {
      lost: { command: ["sleep", "1000"], env: { PATH: "bin:$PATH", HASH: "$2b$10$PATHS" } },
      word: { command: ["echo", "$PORT", "$NF"], port: 3000, restart: "temporary" },
    },
  });
  const { code, stderr } = await project.run("validate");
  expect([code, stderr.trimEnd().split("\n")]).toEqual([
    0,
    [
      "warning: children.lost.env.PATH has $PATH, which stays as it is; ${PATH} is filled in",
      "warning: children.word.command has $PORT, which stays as it is; ${PORT} is filled in",
    ],
  ]);
  expect(await project.ok("why", "lost")).toContain("not found on the PATH (env.PATH has $PATH, which");
});

test("a mistake in the config gives its file, line and key, exits with 2, and starts nothing", async () => {
  const project = await Project.create(
    "children:\n  ok: {command: touch started}\n  web:\n    command: sleep 1\n    ready: {tcp: http}\n",
  );
  for (const args of [["validate"], ["up"], ["up", "-d"]]) {
    const stderr = `heartwood: ${project.path("heartwood.yaml")}:5:13: children.web.ready.tcp must be a port, or host:port\n`;
    expect(await project.run(...args)).toMatchObject({ code: 2, stdout: "", stderr });
  }
  expect([existsSync(project.stateDir), existsSync(project.path("started"))]).toEqual([false, false]);
  expect(await project.run("validate", "-f", "missing.yaml")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no such file"),
  });
  expect((await project.run("status", "--nonsense")).code).toBe(2);
  for (const args of [
    ["status"],
    ["down"],
    ["logs"],
    ["events"],
    ["token"],
    ["status", "--address", `127.0.0.1:${project.port}`],
  ]) {
    expect((await project.run(...args)).code).toBe(3);
  }
});

test("status --json is a flat list in tree order, and tokens have their scopes", async () => {
  const project = await Project.start({
    children: { store: sleeper(), app: { children: { loop: sleeper({ replicas: 2 }) } } },
  });
  const { children } = await project.json("status");
  const services = ["supervisor", "heartbeat-collector", "restart-manager", "pool-manager", "gateway"].map(
    (name) => `system/${name}`,
  );
  expect(children.map(({ path }) => path)).toEqual([
    "system",
    ...services,
    "store",
    "app",
    "app/loop.1",
    "app/loop.2",
  ]);
  expect(children.at(-1)).toMatchObject({
    state: "CHILD_STATE_RUNNING",
    pid: expect.any(Number),
    restarts: 0,
  });
  expect(Number(children.at(-1).memoryBytes)).toBeGreaterThan(0);
  expect((await project.json("status", "app/loop")).children).toHaveLength(2);
  expect(await project.ok("status", "app")).toMatch(
    /^PATH +STATE .*\napp +running .*one_for_one\n {2}app\/loop\.1 +running/,
  );

  const readOnly = (await project.ok("token", "--read-only")).trim();
  const elsewhere = (...args) => project.spawnProgram(process.execPath, [CLI, ...args], { cwd: "/" }).done;
  for (const port of [project.port, project.port + 1]) {
    expect((await elsewhere("status", "--address", `127.0.0.1:${port}`, "--token", readOnly)).code).toBe(0);
  }
  const remote = ["--address", `127.0.0.1:${project.port}`];
  expect(await elsewhere("stop", "store", ...remote, "--token", readOnly)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("a read token cannot call StopChild"),
  });
  expect(await elsewhere("token", ...remote, "--token", readOnly)).toMatchObject({ code: 1, stdout: "" });
  expect(await elsewhere("status", ...remote)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Bearer"),
  });

  for (const file of ["secret", "token", "supervisor.db"])
    expect(statSync(project.path(`.heartwood/${file}`)).mode & 0o777).toBe(0o600);
  const listening = ["tcp", "tcp6"].flatMap((table) => [
    ...readFileSync(`/proc/net/${table}`, "utf8").matchAll(/: (\w+):(\w+) \w+:0000 0A/g),
  ]);
  const hostsOf = (port) =>
    listening.filter(([, , hex]) => Number.parseInt(hex, 16) === port).map(([, host]) => host);
  expect(allPorts({ basePort: project.port }).map(hostsOf)).toEqual(Array(10).fill(["0100007F"]));

  expect((await elsewhere("down", ...remote, "--token", project.token)).code).toBe(0);
});

test("the state folder is the flag's, else the variable's, else the config's, and is found from a subfolder", async () => {
  const project = await Project.create(
    (self) => ({ state_dir: "from config", api: { port: self.port }, children: { child: sleeper() } }),
    { "sub/keep": "", "from config/.gitignore": "mine", "taken/token": "mine" },
  );
  project.stateDir = project.path("from config");
  await project.ok("up", "-d");
  expect((await project.supervisor.getInstance({})).stateDir).toBe(project.stateDir);
  const status = async (args, options) =>
    (await project.spawnProgram(process.execPath, [CLI, "status", ...args], options).done).code;
  const env = { ...project.env, HEARTWOOD_STATE_DIR: project.path("from variable") };
  expect(await status([], { cwd: project.path("sub") })).toBe(0);
  expect(await status(["-f", project.path("heartwood.yaml")], { cwd: "/" })).toBe(0);
  expect(await status([], { env })).toBe(3);
  expect(JSON.parse(await project.ok("-f", "heartwood.yaml", "--json", "logs", "child"))).toEqual({
    lines: [],
  });
  expect(await status(["--state-dir", project.stateDir], { env })).toBe(0);

  expect((await project.run("up", "--state-dir", "taken")).code).toBe(1);
  expect(["from config/.gitignore", "taken/token"].map((file) => project.read(file))).toEqual([
    "mine\n*\n",
    "mine",
  ]);
});

test("a base port that was set and is taken is an error, and otherwise a free one is chosen, printed and remembered", async () => {
  const project = await Project.start({});
  await project.ok("down");
  await occupy(project.port + 4);
  expect(await project.run("up", "-d", "--port", String(project.port))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`port ${project.port + 4} is in use`),
  });
  expect(project.processes()).toEqual([]);

  const chosen = /so the base port is (\d+)/.exec(await project.ok("up", "-d"))[1];
  await project.ok("down");
  expect(await project.ok("up", "-d")).toBe(`Heartwood is up at http://127.0.0.1:${chosen}\n`);
});

test("a state folder in a newer format is refused by name, and left as it is", async () => {
  const project = await Project.start({ children: { child: sleeper() } });
  await project.ok("down");
  for (const name of ["restart-manager", "supervisor"]) {
    editDatabase(project.path(`.heartwood/${name}.db`), "PRAGMA user_version = 99");
    const before = readFileSync(project.path(`.heartwood/${name}.db`));
    expect(await project.run("up", "-d")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`${name}.db cannot be opened: it was written by a newer Heartwood`),
    });
    expect(readFileSync(project.path(`.heartwood/${name}.db`)).equals(before)).toBe(true);
    expect(project.processes()).toEqual([]);
  }
});
