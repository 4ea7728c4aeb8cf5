// Runs each sample under the real tool, and then its import under Heartwood, from another folder.
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { addSample, collectReports } from "../import/samples.ts";
import { needProgram } from "../support/programs.ts";
import { CLI, Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

const SECRET = "sample$secret'1";

async function reportsOf(count, read) {
  await until(`${count} children have reported`, () => read().length >= count);
  return read();
}

/** The secret is another at the import, so that one that was written into the config would show. */
async function underHeartwood(project, count, ...args) {
  const env = { ...project.env, SAMPLE_KEY: "at-the-import" };
  const { code, stdout, stderr } = await project.spawnProgram(process.execPath, [CLI, "import", ...args], {
    env,
  }).done;
  expect(code, stderr).toBe(0);
  project.configure(stdout);
  const read = collectReports(project, "ours");
  await project.up();
  return reportsOf(count, read);
}

/** Keeps PM2 in the project, and from calling home. */
function pm2In(project, cwd) {
  Object.assign(project.env, {
    PM2_HOME: project.path("pm2-home"),
    PM2_DISABLE_VERSION_CHECK: "1",
    PM2_DISCRETE_MODE: "1",
  });
  return (...args) =>
    project.spawnProgram(process.execPath, [join(ROOT, "node_modules/pm2/bin/pm2"), ...args], { cwd }).done;
}

/** Each writes a line to NAME.runs at every start. */
const SCRIPTS = {
  "bin/broken.sh": "echo run >> $RUNS/broken.runs; exit 1",
  "bin/flaky.sh": "echo run >> $RUNS/flaky.runs; sleep 1.3; exit 1",
  "app/cacher.sh":
    "echo run >> $RUNS/cacher.runs; while :; do date +%N > .cache/a; date +%N > .stamp; sleep 0.2; done",
  "app/.cache/a": "",
};

/** Has the runs that start from now on counted in this folder, and returns their counter. */
function countRuns(project, folder) {
  project.write(`${folder}/.keep`, "");
  project.env.RUNS = project.path(folder);
  return (name) => project.lines(`${folder}/${name}.runs`).length;
}

/** By then Heartwood's own defaults would have parked it, and the broken one has been given up. */
function untilFlakyHasLasted(runs) {
  return until("the flaky one has run 8 times", () => runs("flaky") >= 8);
}

test("an import restarts and watches as PM2 does, and leaves its logs alone", async () => {
  const apps = [
    { name: "broken", script: "bin/broken.sh" },
    { name: "flaky", script: "bin/flaky.sh" },
    { name: "cacher", script: "cacher.sh", cwd: "app", watch: true, out_file: "../old.log" },
  ];
  const project = await Project.create(undefined, { ...SCRIPTS, "apps.json": JSON.stringify({ apps }) });
  const observe = async (folder, start) => {
    const runs = countRuns(project, folder);
    await start();
    await untilFlakyHasLasted(runs);
    const seen = { broken: runs("broken"), cacher: runs("cacher") };
    project.write("app/source.txt", folder);
    await until("a change restarts it", () => runs("cacher") > seen.cacher);
    return seen;
  };
  const pm2 = pm2In(project, project.folder);
  const theirs = await observe("theirs", () => pm2("start", "apps.json")).finally(() => pm2("kill"));
  expect(theirs).toEqual({ broken: 16, cacher: 1 });

  const old = "old\n".repeat(3_000_000);
  project.write("old.log", old);
  project.configure(await project.ok("import", "apps.json"));
  expect(await observe("ours", () => project.up())).toEqual(theirs);
  expect(project.read("old.log") === old).toBe(true);
});

test("an import restarts as supervisord does", async (context) => {
  const supervisord = needProgram(context, "supervisord");
  // supervisord may notice an exit only at its next tick, a second later, and with `startsecs=1` takes that for a start.
  const programs = [
    "[program:broken]\ncommand=sh bin/broken.sh\nstartsecs=5",
    "[program:flaky]\ncommand=sh bin/flaky.sh",
  ];
  const untilSettled = (runs) =>
    until("the broken one has had its tries", () => runs("broken") >= 4).then(() =>
      untilFlakyHasLasted(runs),
    );
  const conf = ["[supervisord]\nnodaemon=true\nchildlogdir=.", ...programs].join("\n");
  const project = await Project.create(undefined, { ...SCRIPTS, "supervisord.conf": conf });
  const theirs = countRuns(project, "theirs");
  const daemon = project.spawnProgram(supervisord, ["-c", "supervisord.conf"]);
  await untilSettled(theirs).finally(() => {
    daemon.child.kill("SIGTERM");
    return daemon.done;
  });

  const ours = countRuns(project, "ours");
  project.configure(await project.ok("import", "supervisord.conf"));
  await project.up();
  await untilSettled(ours);
  expect([theirs("broken"), ours("broken")]).toEqual([4, 4]);
});

test("a child of an imported ecosystem file gets what PM2 gives it", async () => {
  const project = await Project.create();
  const file = project.path(addSample(project, "pm2", "données")("ecosystem.config.cjs"));
  Object.assign(project.env, { SAMPLE_KEY: SECRET, SAMPLE_SIZE: "12" });
  const pm2 = pm2In(project, dirname(file));
  const read = collectReports(project, "theirs");
  const run = async () => {
    expect(await pm2("start", file, "--env", "production")).toMatchObject({ code: 0 });
    return reportsOf(5, read);
  };
  const theirs = await run().finally(() => pm2("kill"));

  expect(theirs.map(({ env }) => env.APP_KEY)).toContain(SECRET);
  expect(await underHeartwood(project, 5, file, "--env", "production")).toEqual(theirs);
  expect((await project.child("spare")).state).toBe("stopped");

  // The job that stands for cron_restart.
  const before = await project.child("worker.2");
  project.write("bin/heartwood", `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`);
  project.configure(project.read("heartwood.yaml").replace("[heartwood, ", "[bin/heartwood, "));
  await project.ok("reload");
  await project.ok("job", "run", "restart-worker", "--wait");
  await project.untilReplaced(before);
});

test("a child of an imported supervisord.conf gets what supervisord gives it", async (context) => {
  const supervisord = needProgram(context, "supervisord");
  const project = await Project.create();
  const file = project.path(addSample(project, "supervisord", "données")("supervisord.conf"));
  project.env.SAMPLE_KEY = "sample$secret";
  const read = collectReports(project, "theirs");
  const daemon = project.spawnProgram(supervisord, ["-c", file], { cwd: dirname(file) });
  const theirs = await reportsOf(5, read).finally(() => {
    daemon.child.kill("SIGTERM");
    return daemon.done;
  });

  expect(theirs.map(({ env }) => env.APP_KEY)).toContain("sample$secret");
  expect(await underHeartwood(project, 5, file)).toEqual(theirs);
  expect((await project.child("spare")).state).toBe("stopped");
});

test("an imported process-compose.yaml runs in the order of its conditions", async () => {
  const project = await Project.create();
  const path = addSample(project, "compose", "with space");
  project.env.SAMPLE_KEY = SECRET;
  const reports = await underHeartwood(project, 3, path("process-compose.yaml"));

  expect(reports).toMatchObject([
    { args: ["0"], cwd: project.path(path("inner")) },
    { args: ["1"], cwd: project.path(path("inner")) },
    { args: ["hello", SECRET, "a=b"], env: { APP_KEY: SECRET, APP_SHARED: "for all" } },
  ]);
  expect(project.read(path("migrated"))).toBe("migrated\n");
  expect(await project.children()).toMatchObject({
    proxy: { state: "running" },
    admin: { state: "stopped" },
  });
  await project.ok("stop", "proxy");
  expect(project.read(path("proxy.stopped"))).toBe("stopped\n");
});

test("an imported Procfile runs with its .env and its ports", async () => {
  const project = await Project.create();
  const path = addSample(project, "procfile", "with space");
  project.write(path(".env"), "export SAMPLE_KEY='from the file'\n");

  expect(await underHeartwood(project, 2, path("Procfile"))).toMatchObject([
    { args: ["--port", "5000"], cwd: project.path(path(".")) },
    { args: ["from the file"], env: { APP_QUEUE: "mail", PORT: "5100" } },
  ]);
  expect(project.read(path("released"))).toBe("released\n");
});

test("a child of an imported Procfile gets what foreman gives it", async (context) => {
  const foreman = needProgram(context, "foreman");
  const project = await Project.create();
  const path = addSample(project, "procfile", "with space");
  project.write(
    path("Procfile"),
    `release: true\nweb: node report.js $PORT $PS\nworker: exec node report.js "$APP_OWN"\n`,
  );
  project.write(path(".env"), `APP_OWN="from the file"\nAPP_KEY=pa$$word\n`);
  Object.assign(project.env, { PORT: "3000", APP_OWN: "from the shell" });
  const read = collectReports(project, "theirs");
  const daemon = project.spawnProgram(foreman, ["start", "-m", "all=1,release=0"], {
    cwd: project.path(path(".")),
  });
  const theirs = await reportsOf(2, read).finally(() => {
    daemon.child.kill("SIGTERM");
    return daemon.done;
  });

  expect(theirs.map(({ args }) => args)).toEqual([["3100", "web.1"], ["from the file"]]);
  expect(await underHeartwood(project, 2, path("Procfile"))).toEqual(theirs);
});
