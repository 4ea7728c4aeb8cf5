// Builds the released commit, runs a system on it, and upgrades that to this checkout's build.
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { IncidentState, RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { JobOutcome } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { COUNTER, pidsOf, sleeper, tracked, untilFile } from "../support/children.ts";
import { createPools, poolOf, sized } from "../support/pools.ts";
import { commandOf } from "../support/processes.ts";
import { cannotRun, needProgram } from "../support/programs.ts";
import { ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

const RELEASE = "14b1ee6";
/** Large, and not needed for a build. */
const TEST_TOOLS = /^(@biomejs\/|@bufbuild\/buf$|@modelcontextprotocol\/|playwright-core$|pm2$|vitest$)/;

const run = (cwd, program, ...args) => promisify(execFile)(program, args, { cwd });

/** With the packages of its own lock file, since today's may differ. Returns the path of its command. */
async function buildRelease(context) {
  await run(ROOT, "git", "cat-file", "-e", `${RELEASE}^{commit}`).catch(() =>
    cannotRun(context, `this checkout does not have the commit ${RELEASE}`),
  );
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "heartwood-release-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  await run(ROOT, "git", "archive", "--output", join(folder, "source.tar"), RELEASE);
  await run(folder, "tar", "-xf", "source.tar");
  const manifest = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  for (const name in manifest.devDependencies)
    if (TEST_TOOLS.test(name)) delete manifest.devDependencies[name];
  writeFileSync(join(folder, "package.json"), JSON.stringify(manifest));
  await run(
    folder,
    "npm",
    ..."install --include=dev --prefer-offline --ignore-scripts --no-audit --no-fund".split(" "),
  );
  await run(folder, process.execPath, "scripts/build.js");
  return join(folder, "dist", "cli.js");
}

const BEAT = 'while :; do curl -s "$HEARTWOOD_PING_URL"; sleep 1; done';
const RESTING = ["setup", "off", "broken", "stopped"];

const CONFIG = {
  env: { TOP: "1" },
  env_file: "top.env",
  children: {
    setup: { command: "echo ran >> setups", ready: "exit" },
    counter: { command: COUNTER, depends_on: "setup", logs: { max_size: "5MB" }, owner: "ops" },
    app: {
      strategy: "rest_for_one",
      children: {
        first: tracked({ cwd: "sub", env: { OWN: "${TOP}" }, env_file: "own.env", stop: { signal: "INT" } }),
        copies: tracked({ replicas: 2, port: 1, restart: { policy: "transient", delay: 1 } }),
      },
    },
    probed: sleeper({ ready: { command: "true", interval: 0.1 }, health: { command: "true", timeout: 60 } }),
    beating: { command: BEAT, ready: "heartbeat", heartbeat: { interval: 1, timeout: 300 } },
    daemon: { command: "sleep 1000 & echo $! > daemon.pid", pid_file: "daemon.pid" },
    limited: sleeper({
      limits: { max_handles: 200, max_memory_mb: 500 },
      priority: "idle",
      affinity: "workers",
    }),
    reader: { command: ["cat"], stdin: "open", watch: "sub", ready: { after: 0.1 } },
    off: sleeper({ enabled: false }),
    stopped: sleeper(),
    broken: { command: "exit 3", restart: { max_restarts: 0, recovery_timeout: "never" } },
  },
  jobs: {
    report: { command: `echo ran >> reports; ${untilFile("go")}`, schedule: "0 0 29 2 *", timezone: "UTC" },
  },
};

test("an upgrade from the release restarts no child and loses nothing", {
  timeout: 300_000,
}, async (context) => {
  needProgram(context, "curl");
  const releasedCli = await buildRelease(context);
  const project = await createPools(
    // The release gave a pool the built-in profile of its name.
    { work: { ...sized(1), env: { SETTING: "on" } }, io_workers: { pool_type: "async" } },
    CONFIG,
    { "top.env": "A=1", "own.env": "B=2", "sub/file": "", go: "" },
  );
  const released = async (...args) => {
    const { code, stdout, stderr } = await project.spawnProgram(process.execPath, [releasedCli, ...args])
      .done;
    expect(code, stdout + stderr).toBe(0);
  };
  const jobOutcomes = async () =>
    (await project.supervisor.listJobRuns({ name: "report" })).runs.map(({ outcome }) => JobOutcome[outcome]);
  const openIncident = () =>
    until("the broken child has its incident", async () => {
      const filter = { path: "broken", state: IncidentState.OPEN };
      return (await project.client("restart-manager", RestartService).listIncidents(filter)).incidents[0];
    });

  await released("up", "-d", "--port", String(project.port));
  await until("Heartwood has started", async () => (await project.supervisor.getInstance({})).started);
  await released("add", "added", "--", "sleep", "1000");
  await released("scale", "app/copies", "3");
  await released("stop", "stopped");
  const pool = poolOf(project, "work");
  await until("the pool-manager answers", () => pool.client.listPools({}));
  const done = await pool.run("echo", "kept");
  const held = await pool.begin("hold", "gate");
  const queued = await pool.submitAll("square", [1, 2, 3]);
  expect(await poolOf(project, "io_workers").run("echo", 1)).toMatchObject({ result: 1 });
  await released("job", "run", "report");
  await until("the job has succeeded", async () => (await jobOutcomes())[0] === "SUCCEEDED");
  rmSync(project.path("go"));
  await released("job", "run", "report");
  await until("the job runs again", () => project.lines("reports").length === 2);
  const incident = await openIncident();
  const before = await until("every child has settled", async () => {
    const children = await project.children();
    const paths = [...Object.keys(CONFIG.children), "added"].filter((path) => !RESTING.includes(path));
    return [...paths, "app/copies.3"].every((path) => children[path].state === "running") && children;
  });
  const paths = Object.keys(before).filter((path) => !/^(system|\/$)/.test(path));
  const running = paths.filter((path) => before[path].pid > 0);
  expect(running.length).toBeGreaterThanOrEqual(13);
  const events = await project.events();
  expect(commandOf(before["system/pool-manager"].pid)).toContain("heartwood-release-");

  // A copy of the release's state, in which nothing runs, answers as it is.
  await project.ok("backup", "copy");
  cpSync(join(project.stateDir, "logs"), project.path("copy/logs"), { recursive: true });
  const stored = (...args) => project.ok(...args, "--state-dir", "copy");
  expect(await stored("why", "broken")).toMatch(/is parked.*Open incidents.*exited with code 3/s);
  expect(await stored("logs", "counter", "--raw", "--grep", "^1$")).toBe("1\n");

  expect(await project.ok("upgrade")).toContain("has taken over");

  expect(commandOf((await project.child("system/pool-manager")).pid)).toContain(join(ROOT, "dist"));
  // A digest that differed would show here, or in the pids below.
  await project.ok("reload");
  await until("the new pool-manager answers", () => pool.client.listPools({}));
  held.open();
  expect(await pool.wait(held.id)).toMatchObject({ state: "succeeded", result: held.pid });
  expect((await pool.waitAll(queued)).map(({ result }) => result).sort()).toEqual([1, 4, 9]);
  expect(await pool.get(done.id)).toMatchObject({ state: "succeeded", result: "kept" });
  expect(await poolOf(project, "io_workers").run("echo", 2)).toMatchObject({ result: 2 });
  const after = await project.children();
  expect(pidsOf(after, paths)).toEqual(pidsOf(before, paths));
  for (const path of RESTING) expect(after[path].state, path).toBe(before[path].state);
  expect([project.lines("gate"), project.lines("setups")].map(({ length }) => length)).toEqual([1, 1]);
  expect((await openIncident()).id).toBe(incident.id);
  const revisions = (all) => all.map(({ revision, path }) => [revision, path]);
  expect(revisions((await project.events()).slice(0, events.length))).toEqual(revisions(events));

  // The job's second run was adopted. An older kernel does not give its exit code, so either outcome will do.
  expect(await jobOutcomes()).toEqual(["RUNNING", "SUCCEEDED"]);
  project.write("go", "");
  await until("the adopted run has ended", async () => (await jobOutcomes())[0] !== "RUNNING");
  expect(project.lines("reports")).toHaveLength(2);
  const counted = project.log("counter").split("\n").slice(0, -1);
  expect(counted.length).toBeGreaterThan(0);
  expect(counted).toEqual(counted.map((_, index) => String(index + 1)));
});
