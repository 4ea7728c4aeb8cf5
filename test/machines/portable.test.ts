// The path that macOS and the other POSIX systems take, forced on this machine.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { COUNTER, IDLE, sleeper, takeOrder, tracked, userPids } from "../support/children.ts";
import { editDatabase } from "../support/database.ts";
import { isAlive, kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

async function start(context, config) {
  for (const program of ["ps", "setsid"]) needProgram(context, program);
  const project = await Project.create(config);
  project.env.HEARTWOOD_PORTABLE = "1";
  await project.up();
  return project;
}

/** Leaves an orphan in its group with no mark, and a daemon with only the mark. */
const SCATTERED = {
  command: `(env -i sleep 1000 & echo $! > pids); (setsid sleep 1000 & echo $! >> pids); echo up; ${IDLE}`,
  ready: { log: "^up$" },
};

test("a family is found by its group and its mark, limits and priority hold, and a stranger is left alone", async (context) => {
  const project = await start(context, {
    children: {
      scattered: SCATTERED,
      polite: tracked(),
      modest: { command: "nice", priority: "idle", restart: "temporary" },
      forks: {
        command: `[ -e forked ] || { touch forked; for n in 1 2 3 4 5; do sleep 1000 & done; }; ${IDLE}`,
        limits: { max_processes: 4 },
      },
      sized: { command: "stty size </dev/tty", tty: true, restart: "temporary" },
      missing: { command: "no-such-program", restart: "temporary" },
    },
    worker_pools: { upper: { exec: "tr a-z A-Z", min_workers: 1 } },
  });
  expect(await project.ok("doctor")).toMatch(/by process groups and ps[\s\S]*daemonised\s+descendant/);
  expect(project.log("modest")).toBe("19\n");
  await until("a child has its controlling terminal", () => project.log("sized") === "40 120\n");
  expect((await project.child("missing")).detail).toContain("was not found on the PATH");
  expect(await project.ok("task", "submit", "upper", "any", "--data", '"abc"', "--wait")).toContain("ABC");
  await project.untilChild("forks", "is restarted for its limit", ({ restarts }) => restarts > 0);

  const { pid } = await project.child("scattered");
  const mark = /HEARTWOOD_MARK=[\w.]+/.exec(readFileSync(`/proc/${pid}/environ`, "latin1"))[0];
  const stranger = project.spawnProgram("sh", ["-c", "read line", mark]);
  const pids = project.lines("pids").map(Number);
  await project.untilReplaced(await project.kill("scattered"));
  expect(pids.map(isAlive)).toEqual([false, false]);

  takeOrder(project);
  await project.ok("down");
  expect(takeOrder(project)).toEqual(["stop polite"]);
  expect(project.processes()).toEqual([stranger.child.pid]);
});

test("a new supervisor adopts the children with their output, and `down` sweeps what a killed instance left", async (context) => {
  const project = await start(context, {
    children: { counter: { command: COUNTER }, scattered: SCATTERED, idle: sleeper() },
  });
  const before = await project.children();
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(userPids(await project.children())).toEqual(userPids(before));
  const counted = project.log("counter").split("\n").length;
  await until("it counts on", () => project.log("counter").split("\n").length > counted + 5);

  const pids = project.lines("pids").map(Number);
  await project.untilReplaced(await project.kill("scattered"));
  expect(pids.map(isAlive)).toEqual([false, false]);
  expect(await project.ok("why", "scattered")).toContain("unknown");

  const killBoth = async () => {
    const { pid, launcherPid } = await project.supervisor.getInstance({});
    for (const signal of ["SIGSTOP", "SIGKILL"]) for (const each of [launcherPid, pid]) kill(each, signal);
    await until("both are gone", () => !isAlive(pid) && !isAlive(launcherPid));
  };
  const running = userPids(await project.children());
  await killBoth();
  // As if the supervisor had died between the spawn and the commit of its pid.
  const forgetPid = `UPDATE entries SET value = json_set(value, '$.main', json('{"pid":0,"startTime":""}'))
    WHERE kind = 'run' AND json_extract(value, '$.recipe.path') = 'scattered'`;
  expect(editDatabase(project.path(".heartwood/supervisor.db"), forgetPid)).toBe(1);
  await project.up();
  expect(userPids(await project.children())).toEqual(running);

  await killBoth();
  await project.ok("down");
  expect(project.processes()).toEqual([]);
});
