import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { sleeper, userPids } from "../support/children.ts";
import { isAlive } from "../support/processes.ts";
import { needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const MEGABYTES = 12;

async function startOnSmallDisk(context, config) {
  needRoot(context);
  const project = await Project.create({ restart: { max_backoff: 0 }, ...config });
  mkdirSync(project.stateDir);
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${MEGABYTES}m`, "tmpfs", project.stateDir]);
  project.beforeRemoval = () => execFileSync("umount", ["--lazy", project.stateDir]);
  await project.up();
  return project;
}

/** Fills the disk, and restarts the child "victim" until the database has used up the room that it had. */
async function fill(project, name = "filler") {
  expect(() =>
    writeFileSync(project.path(`.heartwood/${name}`), Buffer.alloc(MEGABYTES * 1024 ** 2)),
  ).toThrow(/ENOSPC/);
  await until("the database takes no writes", async () => {
    await project.supervisor.restartChild({ path: "victim", noWait: true }).catch(() => {});
    return (await project.supervisor.listChildren({})).warnings.join().includes("state cannot be stored");
  });
}

const ticks = { command: "echo $HEARTWOOD_RUN >> ticks", schedule: "* * * * * *", catch_up: "1h" };

test("what is done on a full disk stays done when the supervisor is killed", async (context) => {
  const project = await startOnSmallDisk(context, {
    children: { victim: sleeper(), stopped: sleeper(), started: sleeper(), scaled: sleeper({ replicas: 1 }) },
    worker_pools: { pool: { exec: ["cat"], min_workers: 0 } },
    jobs: { ticks, once: { command: "echo ran >> once" } },
  });
  await project.ok("add", "removed", "--no-wait", "--", "sleep", "1000");
  await project.ok("stop", "started");
  await fill(project);

  const before = project.lines("ticks").length;
  await until("the job has run", () => project.lines("ticks").length > before);
  await project.ok("stop", "stopped", "jobs/ticks", "pools/pool");
  await project.ok("start", "started", "--no-wait");
  await project.ok("scale", "scaled", "2", "--no-wait");
  await project.ok("remove", "removed");
  await project.ok("job", "run", "once", "--wait");
  const snapshot = async () => {
    const children = await project.children();
    const runs = await Promise.all(["ticks", "once"].map((name) => project.supervisor.listJobRuns({ name })));
    return {
      pids: userPids(children),
      stopped: Object.keys(children).filter((path) => children[path].state === "stopped"),
      runs: runs.map((page) => page.runs.map(({ number }) => number)),
      lines: [project.lines("ticks"), project.lines("once")],
    };
  };
  const wanted = await snapshot();
  expect(Object.keys(wanted.pids)).toEqual(["victim", "started", "scaled.1", "scaled.2"]);
  expect(wanted.stopped).toEqual(["stopped", "pools/pool", "jobs/ticks"]);

  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(await snapshot()).toEqual(wanted);
  rmSync(project.path(".heartwood/filler"));
  await until(
    "the warnings are gone",
    async () => (await project.supervisor.listChildren({})).warnings.length === 0,
  );
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(await snapshot()).toEqual(wanted);
});

test("with no reserve either, a child can still be stopped, no job runs, and nothing is reported as stored", async (context) => {
  const project = await startOnSmallDisk(context, {
    children: { victim: sleeper(), hog: sleeper() },
    jobs: { ticks },
  });
  const { pid } = await project.kill("system/supervisor", "SIGSTOP");
  rmSync(project.path(".heartwood/supervisor.reserve"));
  expect(() => writeFileSync(project.path(".heartwood/first"), Buffer.alloc(MEGABYTES * 1024 ** 2))).toThrow(
    /ENOSPC/,
  );
  process.kill(pid, "SIGCONT");
  await fill(project);

  const hog = await project.child("hog");
  const refusal = (text) => ({ code: 1, stderr: expect.stringContaining(text) });
  expect(await project.run("stop", "hog")).toMatchObject(refusal("a new supervisor would not know of it"));
  expect(isAlive(hog.pid)).toBe(false);
  const before = project.lines("ticks");
  expect(await project.run("scale", "hog", "2")).toMatchObject(refusal("nothing was changed"));
  expect(await project.run("add", "more", "--", "sleep", "1000")).toMatchObject(
    refusal("nothing was changed"),
  );
  expect(await project.run("job", "run", "ticks")).toMatchObject(refusal("no run was started"));
  await until("a due time has failed", async () =>
    (await project.supervisor.listJobRuns({ name: "ticks" })).runs.some(({ detail }) =>
      detail.includes("cannot be stored"),
    ),
  );
  expect(project.lines("ticks")).toEqual(before);
  rmSync(project.path(".heartwood/first"));
  await until("the job runs again", () => project.lines("ticks").length > before.length);
});
