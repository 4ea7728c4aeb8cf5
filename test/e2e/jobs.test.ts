import { timestampMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { IncidentKind, IncidentState, RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { JobOutcome } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const EVERY_SECOND = "* * * * * *";
/** Runs until the file `go` exists. */
const HELD = "echo $$ >> $TEST_FOLDER/held; until [ -e go ]; do sleep 0.05; done";

async function runsOf(project, name) {
  const { runs } = await until("the runs are listed", () => project.supervisor.listJobRuns({ name }));
  return runs.map((run) => ({ ...run, outcome: JobOutcome[run.outcome].toLowerCase() }));
}

function untilRun(project, name, outcome) {
  return until(`${name} has a run that is ${outcome}`, async () =>
    (await runsOf(project, name)).find((run) => run.outcome === outcome),
  );
}

async function incidentsOf(project, filter = {}) {
  return (await project.client("restart-manager", RestartService).listIncidents(filter)).incidents;
}

function untilIncident(project, name, kind, state) {
  return until(`${name} has its incident`, async () =>
    (await incidentsOf(project, { path: `jobs/${name}`, state })).find((incident) => incident.kind === kind),
  );
}

test("triggered jobs: history, logs, why, timeouts, and incidents that end at the next success", async () => {
  const project = await Project.start(
    {
      jobs: {
        report: {
          command: 'echo "in $(basename $PWD) with $KEY"; [ -e ../mended ] || exit 3',
          cwd: "sub",
          env: { KEY: "a-secret-value" },
          owner: "team-data",
        },
        hangs: { command: "sleep 600 & echo $! > helper; wait", timeout: "300ms" },
        confesses: { command: ["node", "-e", "fetch(process.env.HEARTWOOD_PING_URL + '/fail')"] },
        never: { command: "true" },
        off: { command: "true", schedule: EVERY_SECOND, enabled: false },
      },
    },
    { "sub/keep": "" },
  );
  expect(await project.run("job", "run", "report", "--wait")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("in sub with ${KEY}"),
    stderr: expect.stringContaining("report exited with code 3"),
  });
  const incident = await untilIncident(project, "report", IncidentKind.JOB_FAILED, IncidentState.OPEN);
  expect(incident).toMatchObject({ owner: "team-data", count: 1, cause: "jobs/report exited with code 3" });
  expect(incident.lastLines.join()).toMatch(/^in sub with (?!a-secret-value)/);
  expect(await project.supervisor.explainChild({ path: "jobs/report" })).toMatchObject({
    summary: "jobs/report is waiting for `job run`; last time it exited with code 3.",
    lastRun: {
      startReason: "started because `job run` was asked for",
      lastLines: ["in sub with ${KEY}"],
    },
  });
  expect(await project.ok("logs", "jobs/report", "--raw")).toBe("in sub with a-secret-value\n");

  project.write("mended", "");
  const request = { name: "report", wait: true, requestId: "once" };
  const { run } = await project.supervisor.runJob(request);
  expect((await project.supervisor.runJob(request)).run).toEqual(run);
  await untilIncident(project, "report", IncidentKind.JOB_FAILED, IncidentState.RESOLVED);
  expect((await project.json("jobs", "report")).runs).toMatchObject([
    { outcome: "JOB_OUTCOME_SUCCEEDED", duration: expect.stringMatching(/s$/) },
    { outcome: "JOB_OUTCOME_FAILED", exit: { code: 3 } },
  ]);

  const ends = await Promise.all(
    ["hangs", "confesses"].map((name) => project.supervisor.runJob({ name, wait: true })),
  );
  expect(ends.map((end) => end.run.outcome)).toEqual([JobOutcome.TIMED_OUT, JobOutcome.FAILED]);
  expect(project.processes()).not.toContain(Number(project.read("helper")));
  await untilIncident(project, "hangs", IncidentKind.JOB_FAILED, IncidentState.OPEN);

  await expect(project.supervisor.runJob({ name: "off" })).rejects.toMatchObject({ reason: "JOB_STOPPED" });
  await expect(project.supervisor.runJob({ name: "reprot" })).rejects.toThrow("did you mean report");
  expect(await runsOf(project, "off")).toEqual([]);
  expect(await incidentsOf(project, { path: "jobs/never" })).toEqual([]);
  expect(await project.ok("jobs")).toMatch(/^never +triggered +never ran$/m);
  expect(await project.children()).toMatchObject({
    "jobs/never": { state: "waiting" },
    "jobs/off": { state: "stopped" },
  });
  expect(await project.metrics("supervisor")).toContain('heartwood_restarts_total{cause="command"} 0');
});

test("a reload adds, changes and removes jobs and changes no pid, and a slow run is left alone", async () => {
  const children = { web: { command: "sleep 600" } };
  const project = await Project.start({ children });
  const pids = async () =>
    Object.values(await project.children()).flatMap(({ path, pid }) =>
      pid && !path.startsWith("jobs") ? [pid] : [],
    );
  const before = await pids();
  const reload = async (jobs) => {
    project.configure({ children, jobs });
    return (await project.supervisor.reload({})).changes.map(({ path }) => path);
  };

  // With no timeout, a job counts as hung once it has skipped three due times.
  const timing = { schedule: EVERY_SECOND, timeout: "1h" };
  const many = { command: "sleep 600", ...timing, overlap: "allow" };
  expect(await reload({ slow: { command: HELD, ...timing }, many })).toEqual(["jobs/slow", "jobs/many"]);
  await until("it has skipped three due times", async () =>
    (await runsOf(project, "slow")).some(({ outcome, count }) => outcome === "skipped" && count >= 3),
  );
  await project.untilState("jobs/many/run.2", "running");
  await expect(project.supervisor.runJob({ name: "slow" })).rejects.toMatchObject({
    reason: "ALREADY_RUNNING",
  });
  await expect(project.supervisor.restartChild({ path: "jobs/slow" })).rejects.toMatchObject({
    reason: "JOB",
  });
  expect(await project.metrics("supervisor")).toMatch(
    /^heartwood_job_lateness_seconds\{path="jobs\/slow"\} \d/m,
  );

  await reload({ slow: { command: "echo changed", ...timing } });
  expect(await project.child("jobs/many")).toBeUndefined();
  expect(project.lines("held").map(Number)).toEqual([(await project.child("jobs/slow/run.1")).pid]);
  project.write("go", "");
  await until("the new command has run", () => project.log("jobs/slow/run.1").includes("changed"));
  expect((await runsOf(project, "slow")).findLast(({ run }) => run > 0).outcome).toBe("succeeded");

  await project.supervisor.stopChild({ path: "jobs/slow" });
  expect((await project.supervisor.listJobs({})).jobs).toMatchObject([
    { name: "slow", stopped: true, running: 0 },
  ]);
  const [last] = await runsOf(project, "slow");
  await project.supervisor.startChild({ path: "jobs/slow" });
  await until("it runs again", async () => (await runsOf(project, "slow"))[0].number > last.number);
  expect(await pids()).toEqual(before);
  expect(await incidentsOf(project)).toEqual([]);
});

test("a supervisor that is down at the due moment catches up once or records a miss, and adopts a run", async () => {
  const project = await Project.start({ jobs: { held: { command: HELD }, long: { command: "sleep 600" } } });
  await project.supervisor.runJob({ name: "long" });
  const waiter = project.spawn("job", "run", "held", "--wait");
  await project.untilState("jobs/held/run.1", "running");
  const long = await project.child("jobs/long/run.1");
  const supervisor = await project.child("system/supervisor");

  // A due time is only ever in the future, so a machine too slow to freeze the supervisor first takes a later one.
  let dueMs = 0;
  for (let leadMs = 1000; Date.now() >= dueMs; leadMs *= 2) {
    kill(supervisor.pid, "SIGCONT");
    dueMs = Math.ceil((Date.now() + leadMs) / 1000) * 1000;
    const due = new Date(dueMs);
    const timing = { schedule: `${due.getUTCSeconds()} ${due.getUTCMinutes()} * * * *`, timezone: "UTC" };
    project.configure({
      jobs: {
        held: { command: HELD },
        long: { command: "sleep 600" },
        [`patient${dueMs}`]: { command: `echo patient >> ran${dueMs}`, ...timing, catch_up: "10m" },
        [`punctual${dueMs}`]: { command: `echo punctual >> ran${dueMs}`, ...timing, catch_up: 0 },
      },
    });
    await project.supervisor.reload({});
    kill(supervisor.pid, "SIGSTOP");
  }
  await until("the due time is well past", () => Date.now() > dueMs + 1000);
  kill(supervisor.pid);

  expect(timestampMs((await untilRun(project, `patient${dueMs}`, "succeeded")).dueTime)).toBe(dueMs);
  expect(timestampMs((await untilRun(project, `punctual${dueMs}`, "missed")).dueTime)).toBe(dueMs);
  expect(await project.child("jobs/long/run.1")).toMatchObject({ state: "running", pid: long.pid });
  project.write("go", "");
  await waiter.done;
  const [held, ...others] = await runsOf(project, "held");
  expect(others).toEqual([]);
  expect(["succeeded", "unknown"]).toContain(held.outcome);
  expect(project.lines("held")).toHaveLength(1);

  await project.ok("down");
  await project.up();
  expect(await runsOf(project, "long")).toMatchObject([{ outcome: "stopped" }]);
  expect(project.lines(`ran${dueMs}`)).toEqual(["patient"]);
  expect(await runsOf(project, `patient${dueMs}`)).toHaveLength(1);
  await untilIncident(project, `punctual${dueMs}`, IncidentKind.JOB_MISSED, IncidentState.OPEN);
  if (held.outcome === "unknown")
    await untilIncident(project, "held", IncidentKind.JOB_UNKNOWN, IncidentState.OPEN);
  expect(await incidentsOf(project)).toHaveLength(held.outcome === "unknown" ? 2 : 1);
  await project.ok("job", "run", `punctual${dueMs}`, "--wait");
  await untilIncident(project, `punctual${dueMs}`, IncidentKind.JOB_MISSED, IncidentState.RESOLVED);
});

test("a job that runs elsewhere is watched through a lasting URL, and forgiven our outage", async () => {
  const project = await Project.start({
    jobs: {
      backup: { schedule: "0 0 1 1 *" },
      silent: { schedule: EVERY_SECOND, grace: "200ms" },
      unheard: { schedule: EVERY_SECOND, grace: "1h" },
    },
  });
  const [backup, silent] = (await project.supervisor.listJobs({})).jobs;
  const status = async (url) => (await fetch(url)).status;
  const { token } = await project.supervisor.createToken({ readOnly: true });
  const shown = await project.ok("jobs", "--token", token);
  expect(shown).toContain("backup");
  expect(shown).not.toContain("/ping/");

  expect(await status(`${backup.pingUrl}/start`)).toBe(200);
  expect(await runsOf(project, "backup")).toMatchObject([{ outcome: "running" }]);
  expect(await status(`${backup.pingUrl}/log`)).toBe(200);
  expect(await runsOf(project, "backup")).toMatchObject([{ outcome: "running" }]);
  expect(await status(`${backup.pingUrl}/3`)).toBe(200);
  expect(await runsOf(project, "backup")).toMatchObject([{ detail: "pinged its exit status, 3" }]);
  expect(await status(`${backup.pingUrl}/other`)).toBe(404);
  await untilIncident(project, "backup", IncidentKind.JOB_FAILED, IncidentState.OPEN);
  await untilIncident(project, "silent", IncidentKind.JOB_OVERDUE, IncidentState.OPEN);
  expect(await status(`${silent.pingUrl}/0`)).toBe(200);
  await untilIncident(project, "silent", IncidentKind.JOB_OVERDUE, IncidentState.RESOLVED);

  await until("a ping is awaited", async () =>
    /lateness_seconds\{path="jobs\/unheard"\} (0\.|[1-9])/.test(await project.metrics("supervisor")),
  );
  await project.kill("system/gateway");
  expect((await untilRun(project, "unheard", "unknown")).detail).toContain("could not hear");

  project.configure({ jobs: { backup: { schedule: "0 0 1 1 *" } } });
  await project.ok("down");
  await project.up();
  await untilIncident(project, "backup", IncidentKind.JOB_FAILED, IncidentState.OPEN);
  await until("the old URL is taken", async () => (await status(backup.pingUrl)) === 200);
  await until(
    "no incident is open",
    async () => (await incidentsOf(project, { state: IncidentState.OPEN })).length === 0,
  );
  expect(await runsOf(project, "backup")).toMatchObject([{ outcome: "succeeded" }, { outcome: "failed" }]);
  expect(await status(silent.pingUrl)).toBe(404);
});

test("@reboot runs once for each fresh start, and not for a reload or a new supervisor", async () => {
  const jobs = { boot: { command: "echo ran >> boots", schedule: "@reboot" } };
  const project = await Project.start({ jobs });
  const untilRan = (count) => until("it has run", () => project.lines("boots").length === count);
  await untilRan(1);
  project.configure({
    jobs: { ...jobs, late: jobs.boot, clock: { command: "true", schedule: "* * * * * *" } },
  });
  await project.ok("reload");
  await project.ok("upgrade");
  const runsOf = async (name) => (await project.supervisor.listJobRuns({ name })).runs.length;
  const ticks = await runsOf("clock");
  await until("the new supervisor keeps time", async () => (await runsOf("clock")) > ticks);
  expect([await runsOf("boot"), await runsOf("late")]).toEqual([1, 0]);
  await project.ok("down");
  await project.up();
  await untilRan(3);
});

test("a job's failure outlasts its spending limit and a rest, and a run that the limit stops is no failure", async () => {
  const spends = `node -e "fetch(process.env.HEARTWOOD_PING_URL + '/spend/usd/6')"`;
  const spend = { usd: { max: 5, per: "1h" } };
  const project = await Project.start({ jobs: { digest: { command: `${spends}; exit 1`, spend } } });
  const failures = async () =>
    (await incidentsOf(project)).filter(({ kind }) => kind === IncidentKind.JOB_FAILED);
  const expectStillFailed = async () => {
    await project.untilState("jobs/digest", "resting");
    expect((await project.run("check")).stdout).toContain("jobs/digest exited with code 1");
    expect((await project.run("sweep")).stdout).toMatch(/jobs\/digest.*it exited with code 1/);
    expect(await failures()).toMatchObject([{ path: "jobs/digest", state: IncidentState.OPEN }]);
  };
  await project.supervisor.runJob({ name: "digest", wait: true });
  await untilIncident(project, "digest", IncidentKind.JOB_FAILED, IncidentState.OPEN);
  await expectStillFailed();

  await project.supervisor.resetSpend({ path: "jobs/digest" });
  await project.ok("stop", "jobs/digest", "--for", "1h");
  await expectStillFailed();

  await project.ok("stop", "jobs/digest");
  await untilIncident(project, "digest", IncidentKind.JOB_FAILED, IncidentState.RESOLVED);

  const other = await Project.start({
    shutdown: { task_drain_timeout: "100ms" },
    jobs: { long: { command: `trap 'exit 1' TERM; ${spends}; sleep 600 & wait`, spend } },
  });
  await other.supervisor.runJob({ name: "long" });
  await untilRun(other, "long", "stopped");
  const { stdout } = await other.run("check");
  expect(stdout).toContain("spending limit");
  expect(stdout).not.toContain("job failed");
});
