// Postgres, a set-up step, gunicorn, a pool and a job are each broken in turn, and every surface must say the same.
import { chmodSync, existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { expect, test } from "vitest";
import { card, openBrowser } from "../support/browser.ts";
import { untilProblems } from "../support/problems.ts";
import { cannotRun, needProgram, needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { untilIncidents } from "../support/verdicts.ts";

const VERSIONS = "/usr/lib/postgresql";
const SCHEMA = "create table if not exists notes (text text);";
const APP = "def app(environ, start):\n    start('200 OK', [])\n    return [b'hello']\n";

function configOf(bin, port) {
  const asOwner = { user: "nobody", cwd: "pg" };
  return {
    restart: { max_restarts: 1, recovery_timeout: "never" },
    env: { PGHOST: "127.0.0.1", PGPORT: String(port + 20), PGUSER: "app", PGDATABASE: "template1" },
    children: {
      init: { ...asOwner, command: `test -d data || ${bin}/initdb -A trust -U app -N data`, ready: "exit" },
      db: {
        ...asOwner,
        command: [`${bin}/postgres`, "-D", "data", "-k", ""],
        ready: { command: `${bin}/pg_isready -q` },
        stop: { signal: "SIGINT" },
      },
      migrate: { command: `${bin}/psql -v ON_ERROR_STOP=1 -f schema.sql`, ready: "exit", depends_on: ["db"] },
      web: {
        command: `exec gunicorn --bind 127.0.0.1:${port + 21} app:app`,
        env: { PYTHONDONTWRITEBYTECODE: "1" },
        ready: { http: `http://127.0.0.1:${port + 21}/` },
        depends_on: ["migrate"],
      },
    },
    worker_pools: {
      count: { exec: [`${bin}/psql`, "-Atc", "select count(*) from notes"], min_workers: 0, max_attempts: 1 },
    },
    jobs: { vacuum: { command: [`${bin}/psql`, "-c", "vacuum notes"] } },
  };
}

test("every command, the incidents and the Overview give the same true answer", {
  timeout: 400_000,
}, async (context) => {
  needRoot(context);
  needProgram(context, "gunicorn");
  if (!existsSync(VERSIONS)) cannotRun(context, "Debian's postgresql is not installed");
  const bin = `${VERSIONS}/${readdirSync(VERSIONS)[0]}/bin`;
  const project = await Project.create(({ port }) => configOf(bin, port), {
    "schema.sql": SCHEMA,
    "app.py": APP,
  });
  mkdirSync(project.path("pg"));
  chmodSync(project.folder, 0o755);
  chmodSync(project.path("pg"), 0o777);
  await project.ok("up", "-d", "--port", String(project.port));
  const page = await (await openBrowser(context, `http://127.0.0.1:${project.port}`)).newPage();
  await page.goto((await project.ok("dashboard", "--no-open")).trim());

  const sql = (text) =>
    project.spawnProgram(`${bin}/psql`, [
      "-h",
      "127.0.0.1",
      "-p",
      project.port + 20,
      "-U",
      "app",
      "-d",
      "template1",
      "-c",
      text,
    ]).done;
  const fails = async (pattern, ...command) => {
    const { code, stdout, stderr } = await project.run(...command);
    expect({ code, output: stdout + stderr }).toEqual({ code: 1, output: expect.stringMatching(pattern) });
  };
  const allSay = async (problems, incidents = problems) => {
    await untilProblems(project, problems);
    await untilIncidents(project, incidents);
    const check = await project.run("check", "--json");
    const texts = JSON.parse(check.stdout).problems.map(({ text }) => text);
    expect([check.code, texts.length]).toEqual([problems.length > 0 ? 1 : 0, problems.length]);
    for (const command of ["status", "sweep"]) {
      const shown = await project.ok(command);
      for (const text of texts) expect(shown).toContain(text);
      expect(/^\d+ problems?:$/m.test(shown)).toBe(problems.length > 0);
    }
    const counts = [...(await project.metrics("supervisor")).matchAll(/^heartwood_problems\S+ (\d+)$/gm)];
    expect(counts.reduce((sum, [, count]) => sum + Number(count), 0)).toBe(problems.length);
    await until("the Overview says the same", async () => {
      const list = card(page, "Needs attention");
      const shown = await list.textContent();
      expect(await list.getByRole("listitem").count()).toBe(problems.length);
      for (const text of problems.length > 0 ? texts : ["Nothing is wrong."])
        expect(shown).toContain(text.replaceAll("`", ""));
      return true;
    });
  };
  await allSay([]);

  const web = await project.child("web");
  project.write("schema.sql", "select nonsense;");
  await fails(/migrate exited with code 3\n.*"nonsense" does not exist/, "restart", "migrate");
  await fails(/web was left running/, "restart", "web");
  await allSay(["parked migrate"]);
  expect((await project.child("web")).pid).toBe(web.pid);
  project.write("schema.sql", SCHEMA);
  await project.ok("start", "migrate");
  await allSay([]);

  project.write("app.py", "import nosuchmodule\n");
  await fails(/web exited with code 3.*No module named 'nosuchmodule'/s, "restart", "web");
  await allSay(["parked web"]);
  project.write("app.py", APP);
  await project.ok("start", "web");
  await allSay([]);

  await sql("alter table notes rename to gone");
  await fails(/"notes" does not exist/, "job", "run", "vacuum", "--wait");
  await fails(/did not succeed/, "task", "submit", "count", "notes", "--wait");
  await allSay(
    ["dead_tasks pools/count", "job_failed jobs/vacuum"],
    ["dead_task pools/count", "job_failed jobs/vacuum"],
  );
  await sql("alter table gone rename to notes");
  await project.ok("job", "run", "vacuum", "--wait");
  await project.ok("task", "retry", "--pool", "count", "--all");
  await allSay([]);

  const [control, aside] = ["pg/data/global/pg_control", "pg/aside"].map((name) => project.path(name));
  renameSync(control, aside);
  await project.kill("db");
  await allSay(["parked db"]);
  await fails(/could not find the database system/, "start", "db");
  await project.untilState("db", "failed");
  renameSync(aside, control);
  await project.ok("start", "db");
  await allSay([]);
});
