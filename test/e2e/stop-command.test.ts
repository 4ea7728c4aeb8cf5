import { expect, test } from "vitest";
import { IDLE, untilFile } from "../support/children.ts";
import { isAlive, kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** As `docker run --name` does, it makes something that outlives it, and fails if that is there already. */
function contained(name, keys = {}, then = IDLE) {
  return {
    command: `mkdir ${name} || exit 125; echo start >> ${name}.log; echo up; ${then}`,
    stop: { command: `rmdir ${name}; echo "stop $HEARTWOOD_PID." >> ${name}.log; kill $HEARTWOOD_PID; true` },
    ...keys,
  };
}

test("the stop command runs after a crash, also one that no supervisor saw, and not after a failed start", async () => {
  const once = { restart: "temporary" };
  const project = await Project.create(
    {
      restart: { max_backoff: 0 },
      children: {
        probed: contained("probed", { ready: { log: "up" } }),
        plain: contained("plain", {}, `${untilFile("crash")}; rm crash; exit 1`),
        done: contained("done", { ...once, ready: { log: "up" } }, untilFile("finish")),
        takenProbed: contained("taken", { ...once, ready: { log: "up" } }),
        takenPlain: contained("taken", once),
      },
    },
    { "taken/file": "" },
  );
  expect((await project.run("up", "-d", "--port", String(project.port))).code).toBe(1);
  const again = ["stop .", "start"];

  const plain = await project.child("plain");
  for (const file of ["crash", "finish"]) project.write(file, "");
  await project.untilReplaced(plain);
  await project.untilReplaced(await project.kill("probed"));
  await project.untilState("done", "exited");
  for (const name of ["plain", "probed"]) expect(project.lines(`${name}.log`)).toEqual(["start", ...again]);
  expect(await project.ok("why", "plain")).toContain("exited with code 1");

  const killAll = async (...paths) => {
    const children = await project.children();
    const { pid, launcherPid } = await project.supervisor.getInstance({});
    const pids = [launcherPid, pid, ...paths.map((path) => children[path].pid)];
    for (const signal of ["SIGSTOP", "SIGKILL"]) for (const each of pids) kill(each, signal);
    await until("they are gone", () => !pids.some(isAlive));
  };
  // While another child runs, `up` carries on with the tree.
  await killAll("probed");
  await project.up();
  await until("it has started again", () => project.lines("probed.log").length === 5);
  await project.untilState("probed", "running");
  // With none left, it begins afresh.
  await project.ok("stop", "plain");
  await killAll("probed");
  project.configure({ children: { probed: contained("probed", { ready: { log: "up" } }) } });
  await project.up();
  await project.untilState("probed", "running");
  await killAll("probed");
  await project.ok("down");
  expect(project.lines("probed.log")).toEqual(["start", ...again, ...again, ...again, "stop ."]);
  expect(project.lines("plain.log")).toEqual(["start", ...again, expect.stringMatching(/^stop \d+\.$/)]);
  expect(project.lines("done.log")).toEqual(["start"]);
  expect(project.lines("taken.log")).toEqual([]);
});

test("a child is not shown as running during that stop command, which its timeout ends", async () => {
  const stop = { command: "echo $$ > stopper; exec sleep 1000", timeout: "2s" };
  const project = await Project.start({
    children: { app: { command: `echo up; ${IDLE}`, ready: { log: "up" }, stop } },
  });
  const before = await project.kill("app");
  await project.untilState("app", "stopping");
  await project.untilReplaced(before);
  expect(isAlive(Number(project.read("stopper")))).toBe(false);
  expect((await project.events()).map(({ message }) => message)).toContain(
    "has ended by itself, and its stop command then failed: it did not end within 2s",
  );
  expect(await project.ok("why", "app")).toContain("killed by SIGKILL");
});
