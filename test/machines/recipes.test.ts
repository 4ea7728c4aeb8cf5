// Runs the recipes as they are printed, apart from ports and paths. They share one instance, so that their waits overlap.
import { chmodSync, existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { blocksOf } from "../support/manual.ts";
import { kill, statOf } from "../support/processes.ts";
import { cannotRun, needProgram, needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const PAGE = "docs/how-to/recipes.md";
const VERSIONS = "/usr/lib/postgresql";
const PORTS = ["3000", "3001", "8000", "5432", "6379"];
/** A child of each recipe. Postgres is last, since its set-up steps would hold back the others. */
const PROGRAMS = ["web", "api", "redis", "agent", "db"];
const SCHEMA = "create table if not exists notes (text text);";
const appOf = (text) => `def app(environ, start):\n    start('200 OK', [])\n    return [b'${text}']\n`;

const portOf = (project, printed) => String(project.port + 20 + PORTS.indexOf(printed));

function configOf(project, python) {
  const localise = (text) =>
    text
      .replace(new RegExp(`\\b(${PORTS.join("|")})\\b`, "g"), (printed) => portOf(project, printed))
      .replace(`${VERSIONS}/15`, `${VERSIONS}/${readdirSync(VERSIONS)[0]}`)
      .replaceAll("/srv/pg", project.path("pg"))
      .replace(".venv/bin/python", python);
  const printed = blocksOf(PAGE, "yaml").map((text) => parse(localise(text)));
  const recipes = PROGRAMS.map((name) => printed.find(({ children }) => name in children));
  const merged = (key) => Object.assign({}, ...recipes.map((recipe) => recipe[key]));
  return { env: merged("env"), children: merged("children") };
}

test("the recipes start, come back from a crash and a hang, and stop cleanly", {
  timeout: 400_000,
}, async (context) => {
  needRoot(context);
  for (const name of ["gunicorn", "redis-server"]) needProgram(context, name);
  if (!existsSync(VERSIONS)) cannotRun(context, "Debian's postgresql is not installed");
  const python = needProgram(context, "python3");
  const project = await Project.create((project) => configOf(project, python), {
    "server.mjs": blocksOf(PAGE, "js")[0],
    "agent.py": blocksOf(PAGE, "python")[0],
    "agent.env": "",
    "app.py": appOf("old"),
    "schema.sql": "select nonsense;",
  });
  const run = async (program, ...args) => {
    const { code, stdout, stderr } = await project.spawnProgram(program, args).done;
    expect(code, stderr).toBe(0);
    return stdout.trim();
  };
  const redis = (...words) => run("redis-cli", "-e", "-p", portOf(project, "6379"), ...words);
  const get = async (port) => (await fetch(`http://127.0.0.1:${portOf(project, port)}/`)).text();
  const untilRunning = () => Promise.all(PROGRAMS.map((path) => project.untilState(path, "running")));
  chmodSync(project.folder, 0o755);
  await run("install", "-d", "-o", "postgres", "pg");

  // The agent has no key, and the migration has a mistake.
  await project.up();
  expect((await project.untilState("agent", "failed")).detail).toContain("78");
  await project.untilChild("migrate", "has failed", ({ detail }) => detail.includes("exited with code 3"));
  expect((await project.child("app")).state).toBe("waiting");
  project.write("agent.env", "API_KEY=key\n");
  project.write("schema.sql", SCHEMA);
  await project.ok("start", "agent");
  await project.untilState("migrate", "exited");
  const app = await project.untilState("app", "running");
  await untilRunning();

  project.write("app.py", appOf("newer"));
  await project.ok("restart", "api");
  expect(await get("8000")).toBe("newer");
  await redis("set", "note", "kept");

  const first = await untilRunning();
  for (const { pid } of first) kill(pid);
  const second = await Promise.all(first.map((child) => project.untilReplaced(child)));
  expect([await get("3000"), await get("8000"), await redis("get", "note")]).toEqual([
    "Hello",
    "newer",
    "kept",
  ]);

  for (const { pid } of second) kill(pid, "SIGSTOP");
  // gunicorn's workers would go on answering without their master, which cannot replace them now.
  const master = second.find(({ path }) => path === "api").pid;
  for (const pid of project.processes()) if (Number(statOf(pid)?.[1]) === master) kill(pid);
  const allReplaced = async () => {
    const children = await project.children();
    return second.every(({ path, pid }) => children[path].state === "running" && children[path].pid !== pid);
  };
  await until("every frozen program is replaced", allReplaced, 180_000);
  for (const path of PROGRAMS)
    expect(await project.ok("why", path)).toMatch(path === "agent" ? /no heartbeat/ : /health check/);
  expect((await project.child("app")).pid).toBe(app.pid);

  const before = Object.fromEntries(PROGRAMS.map((path) => [path, project.log(path).length]));
  await project.ok("down");
  const lastWords = (path) => project.log(path).slice(before[path]);
  expect(lastWords("api")).toContain("Shutting down: Master");
  expect(lastWords("db")).toMatch(/fast shutdown.*database system is shut down/s);
  expect(lastWords("redis")).toContain("ready to exit");
  expect(lastWords("agent")).toContain("finished the last turn");
  await until("no process is left", () => project.processes().length === 0);
});
