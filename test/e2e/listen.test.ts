import { once } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { Agent, get } from "node:http";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { ChildState } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { killHeartwood } from "../support/damage.ts";
import { needProgram } from "../support/programs.ts";
import { Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Its handler would drop every request in progress. A request for /slow lasts until the file "go" exists. */
const EXPRESS = `
import express from "express";
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
const app = express();
app.get("/", (_, reply) => reply.send(process.env.HEARTWOOD_RUN));
app.get("/slow", async (_, reply) => {
  writeFileSync("slow", "");
  while (!existsSync("go")) await setTimeout(10);
  reply.send("done");
});
const other = app.listen(0, "127.0.0.1", () => console.log("other", other.address().port));
app.listen(process.env.PORT, "localhost", () => console.log("listening"));
process.on("SIGTERM", () => { console.log("handled"); process.exit(0); });`;
const PLAIN = `require("http").createServer((_, reply) => reply.end(process.env.HEARTWOOD_RUN)).listen({ port: process.env.PORT });`;
const wsgi = (status, first = "") =>
  `${first}\ndef app(environ, start):\n    start('${status}', [])\n    return [b'ok']\n`;

async function ask(options) {
  const [response] = await once(get({ host: "127.0.0.1", agent: false, ...options }), "response");
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(`it answered ${response.statusCode}`);
  return body;
}

/** Asks without pause, with and without keep-alive. The result stops that, and gives the answers and errors seen. */
function load(port) {
  const agent = new Agent({ keepAlive: true });
  const [answers, errors] = [new Set(), []];
  let isOver = false;
  const clients = [agent, agent, false].map(async (agent) => {
    while (!isOver)
      await ask({ port, agent }).then(
        (body) => answers.add(body),
        (error) => errors.push(error.message),
      );
  });
  const stop = async () => {
    isOver = true;
    await Promise.all(clients);
    agent.destroy();
    return { answers: [...answers], errors };
  };
  onTestFinished(() => void stop());
  return stop;
}

const refuses = (options) => expect(ask(options)).rejects.toThrow(/ECONNREFUSED|ENOENT/);

test("a Node.js server loses no request to a restart or to the end of our processes, and its address follows the config", async () => {
  const configOf = (project, plain) => ({
    children: {
      web: {
        command: "npm start",
        stop: { timeout: "2m" },
        listen: project.port + 20,
        env: { npm_config_update_notifier: "false" },
      },
      plain: { command: "node plain.cjs", replicas: 2, listen: plain },
    },
  });
  const project = await Project.create((project) => configOf(project, project.port + 21), {
    "package.json": '{"type": "module", "scripts": {"start": "node server.js"}}',
    "server.js": EXPRESS,
    "plain.cjs": PLAIN,
  });
  symlinkSync(join(ROOT, "node_modules/express"), project.path("node_modules/express"));
  await project.up();
  const [port, shared] = [project.port + 20, project.port + 21];
  expect((await project.untilState("web", "running")).listen).toEqual([`127.0.0.1:${port}`]);
  const other = await until("it has logged", () => /other (\d+)/.exec(project.log("web"))?.[1]);
  expect(await ask({ port: other })).toBe(await ask({ port }));
  expect(await project.metrics("supervisor")).toContain(
    `socket_held{path="web",address="127.0.0.1:${port}"} 1`,
  );

  // A request in progress, and a connection that has yet to send one, are both served by the run that is stopping.
  const silent = connect(port, "127.0.0.1");
  await once(silent, "connect");
  const slow = ask({ port, path: "/slow" });
  await until("the slow request has begun", () => existsSync(project.path("slow")));
  const loads = [load(port), load(shared)];
  const restarted = project.ok("restart", "web", "plain");
  await project.untilState("web", "stopping");
  silent.write("GET /slow HTTP/1.0\r\n\r\n");
  expect(project.log("web")).not.toContain("handled");
  project.write("go", "");
  expect([await slow, await text(silent)]).toEqual(["done", expect.stringContaining("done")]);
  await restarted;
  expect(project.log("web")).toContain("handled");

  await project.untilReplaced(await project.kill("system/supervisor"));
  await project.ok("restart", "plain.1");
  await killHeartwood(project);
  await project.ok("up", "-d");
  // Yama may keep any user but root from copying a socket out of a child. That must then be a problem.
  const isLost = process.getuid() !== 0 && (await project.run("check")).stdout.includes("lost its hold");
  if (!isLost) {
    project.configure(configOf(project, [shared, `127.0.0.2:${shared}`]));
    await project.ok("reload");
    expect(await ask({ host: "127.0.0.2", port: shared })).toMatch(/^\d+$/);
  }
  for (const stop of loads) expect((await stop()).errors).toEqual([]);

  await project.ok("stop", "web", "plain");
  await refuses({ port });
  project.configure(configOf(project, "run/plain.sock"));
  await project.ok("reload");
  await project.ok("start", "plain");
  await refuses({ port: shared });
  expect(await ask({ socketPath: project.path("run/plain.sock") })).toMatch(/^\d+$/);
  await project.ok("down");
  expect(existsSync(project.path("run/plain.sock"))).toBe(false);
});

test("gunicorn takes its socket, a broken version is not ready because the old one answers, and misuse is named", async (context) => {
  needProgram(context, "gunicorn");
  const project = await Project.create(
    ({ port }) => ({
      restart: { max_restarts: 0 },
      children: {
        api: {
          command: "cd . && gunicorn app:app",
          env: { PYTHONDONTWRITEBYTECODE: "1" },
          listen: port + 20,
          replicas: 2,
          ready: { http: "http://127.0.0.1:${PORT}/" },
        },
        binds: { command: "python3 -m http.server --bind 127.0.0.1 $PORT", listen: port + 21 },
        taken: { command: "sleep 1000", listen: port + 22 },
        deaf: {
          command: 'echo "$LISTEN_FDS $LISTEN_FDNAMES $((LISTEN_PID - $$))"; sleep 1000',
          listen: [port + 23, "deaf.sock"],
          ready: { after: 0 },
          priority: "below_normal",
        },
      },
    }),
    { "app.py": wsgi("200 OK") },
  );
  const { port } = project;
  const stranger = createServer().listen(port + 22, "127.0.0.1");
  onTestFinished(() => stranger.close());
  await project.up();
  expect((await project.untilState("binds", "failed")).detail).toContain(
    `seems to bind 127.0.0.1:${port + 21} itself`,
  );
  await refuses({ port: port + 21 });
  expect((await project.untilState("taken", "failed")).detail).toContain("it is in use by another program");
  expect(await until("it has logged", () => project.log("deaf"))).toBe("2 deaf:deaf 0\n");
  const waiting = ask({ port: port + 23 }).catch((error) => error.code);

  const stop = load(port + 20);
  await project.ok("restart", "api");
  expect(await stop()).toEqual({ answers: ["ok"], errors: [] });

  const { pid } = await project.child("api.2");
  project.write("app.py", wsgi("500 Broken"));
  await project.ok("restart", "api", "--no-wait");
  await project.untilChild("api.1", "has answered its own probe", ({ detail }) =>
    detail.includes("answered 500"),
  );
  project.write(
    "app.py",
    wsgi("200 OK", "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)"),
  );
  await project.ok("restart", "api.1", "--no-wait");
  await project.untilChild("api.1", "is slow to accept", ({ detail }) => detail.includes("LISTEN_FDS"));
  expect(await project.child("api.2")).toMatchObject({ state: "running", pid });
  project.write("go", "");
  await project.untilState("api.1", "running");

  await until("the waiting connection is a problem", async () => {
    const { problems } = await project.supervisor.listProblems({ path: "deaf" });
    return problems[0]?.kind === ProblemKind.NOT_ACCEPTING;
  });
  await project.ok("stop", "deaf");
  expect(await waiting).toBe("ECONNRESET");
});

test("with no `ready`, a run that listens but fails its health probe does not replace one that works", async () => {
  const configOf = ({ port }, path) => ({
    children: {
      web: {
        command: "node server.cjs",
        listen: port + 20,
        replace: "start_first",
        health: { http: `http://127.0.0.1:\${PORT}${path}`, interval: "1h" },
      },
    },
  });
  const passing = (path) =>
    `require("http").createServer(({ url }, reply) => { if (url !== "${path}") console.log("failed", reply.statusCode = 500); reply.end(); }).listen(process.env.PORT);`;
  const project = await Project.start((project) => configOf(project, "/old"), {
    "server.cjs": passing("/old"),
  });
  const old = await project.untilState("web", "running");

  project.write("server.cjs", passing("/new"));
  await project.ok("restart", "web", "--no-wait");
  await until("the new run has failed two probes", () => project.log("web").split("failed 500").length > 2);
  const waiting = await project.child("web");
  expect(waiting).toMatchObject({ state: "running", pid: old.pid, otherRun: { state: ChildState.STARTING } });

  project.configure(configOf(project, "/new"));
  await project.ok("reload", "--no-wait");
  await project.untilChild("web", "has changed over", ({ pid }) => pid === waiting.otherRun.pid);
});
