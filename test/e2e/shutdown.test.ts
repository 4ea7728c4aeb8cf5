import { expect, test } from "vitest";
import { HEALTH_SERVICE, SERVING } from "../../lib/rpc/health.ts";
import { IDLE, takeOrder, tracked, untilFile } from "../support/children.ts";
import { isAlive } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const stubborn = { command: `trap '' TERM; echo up; ${IDLE}`, ready: { log: "up" }, stop: { timeout: "1h" } };

async function upInForeground(project) {
  const up = project.spawn("up", "--port", String(project.port));
  await until("it is up", () => up.stdout.includes("Heartwood is up"));
  return up;
}

test("in the foreground it shows merged logs, and stops in order on SIGINT, SIGTERM, `down` or its own death", async () => {
  const project = await Project.create({
    children: { a: tracked(), group: { children: { b: tracked(), c: tracked() } } },
  });
  for (const ending of ["SIGINT", "SIGTERM", "down", "SIGKILL"]) {
    const up = await upInForeground(project);
    await until("the output is shown", () => /group\/c +\| up\n/.test(up.stdout));
    expect(up.stdout.match(/\| up$/gm)).toHaveLength(3);
    takeOrder(project);
    // With no terminal, as under nohup, a hangup ends nothing.
    up.child.kill("SIGHUP");
    await project.supervisor.startChild({ path: "a" });
    if (ending === "down") await project.ok("down");
    else up.child.kill(ending);
    const { code } = await up.done;
    if (ending === "SIGKILL")
      await until("the supervisor has shut down", () => project.processes().length === 0);
    else expect({ code, left: project.processes() }).toEqual({ code: 0, left: [] });
    expect(takeOrder(project)).toEqual(["stop group/c", "stop group/b", "stop a"]);
  }
});

test("a shutdown refuses new work, reports NOT_SERVING, stops system/ last, and outlives the supervisor", async () => {
  const slow = {
    command: `trap '${untilFile("go")}; exit' TERM; echo up; ${IDLE}`,
    ready: { log: "up" },
    stop: { timeout: "1h" },
  };
  const project = await Project.start({ children: { first: tracked(), slow } });
  const down = project.spawn("down");
  await project.untilState("slow", "stopping");
  for (const round of ["before", "after"]) {
    expect((await project.client("supervisor", HEALTH_SERVICE).check({})).status).not.toBe(SERVING);
    await expect(project.supervisor.restartChild({ path: "first" })).rejects.toMatchObject({
      reason: "SHUTTING_DOWN",
    });
    expect(await project.children()).toMatchObject({
      first: { state: "running" },
      "system/gateway": { state: "running" },
    });
    if (round === "before") await project.untilReplaced(await project.kill("system/supervisor"));
  }
  project.write("go", "");
  expect((await down.done).code).toBe(0);
  expect(project.lines("order")).toEqual(["start first", "stop first"]);
  expect(project.processes()).toEqual([]);
});

test("shutdown.timeout bounds it all, and a second Ctrl-C kills at once", async () => {
  const project = await Project.start({
    shutdown: { timeout: "300ms" },
    children: { one: stubborn, two: stubborn },
  });
  await project.ok("down");
  expect(project.processes()).toEqual([]);

  project.configure({ children: { one: stubborn, two: stubborn } });
  const up = await upInForeground(project);
  const { pid } = await project.child("one");
  up.child.kill("SIGINT");
  await project.untilState("two", "stopping");
  expect(isAlive(pid)).toBe(true);
  // Signals that come together count as one keypress, so this one is repeated until it is heard.
  await until("it has ended", () => !up.child.kill("SIGINT"));
  await up.done;
  expect(project.processes()).toEqual([]);
});

test("a frozen restart-manager does not use up a short shutdown before any child is asked to stop", async () => {
  const config = { shutdown: { timeout: "1s" }, children: { a: tracked() } };
  const project = await Project.start(config);
  await project.kill("system/restart-manager", "SIGSTOP");
  // The reload is news that the restart-manager cannot take in.
  project.configure({ ...config, children: { a: tracked(), b: tracked() } });
  await project.ok("reload");
  await project.ok("down");

  await project.up();
  const messages = (await project.events()).map(({ path, message }) => `${path} ${message}`);
  const first = messages.find((message) => /^b is being stopped|has taken its 1s/.test(message));
  expect(first).toMatch(/^b is being stopped/);
});

/** Runs a command on a terminal, closes that once Heartwood is up, and prints how the command ended. */
const CLOSES_TERMINAL = `
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0: os.execv(sys.argv[1], sys.argv[1:])
seen = b""
while b"Heartwood is up" not in seen: seen += os.read(terminal, 4096)
os.close(terminal)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))`;

test("closing a foreground up's terminal stops the tree in order, and is a clean exit", async (context) => {
  const python = needProgram(context, "python3");
  const project = await Project.create({ children: { a: tracked(), b: tracked() } });
  const up = [process.execPath, CLI, "up", "--port", String(project.port)];
  const { stdout } = await project.spawnProgram(python, ["-c", CLOSES_TERMINAL, ...up]).done;
  expect([stdout, project.processes()]).toEqual(["0\n", []]);
  expect(takeOrder(project).slice(-2)).toEqual(["stop b", "stop a"]);
});
