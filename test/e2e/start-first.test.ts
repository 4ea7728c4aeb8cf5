import { readdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { ChildState } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { problemsOf } from "../support/problems.ts";
import { isAlive } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

// It gets ready when the file "go" exists, and says so again and again. Asked to stop, it waits for the file "leave".
const SERVER = `
trap 'until [ -e leave ]; do sleep 0.05; done; exit 0' TERM
case "$1 $WORD" in *bad*) echo "cannot load"; exit 3; esac
until [ -e go ]; do sleep 0.05; done
while :; do echo "up $1 $WORD $HEARTWOOD_RUN $(cat round)"; sleep 0.05; done`;

const configOf = (version) => ({
  children: {
    web: {
      command: ["sh", "server.sh", version],
      env_file: "web.env",
      replace: "start_first",
      ready: { log: "^up" },
    },
  },
});
const FILES = { "server.sh": SERVER, "web.env": "WORD=one", go: "", leave: "", round: "0" };
const untilLogged = (project, text) =>
  until(`web has logged ${text}`, () => project.log("web").includes(text));

test("a new run that cannot start leaves the old one running, and a crash brings back what worked", async () => {
  const project = await Project.start(configOf("v1"), FILES);
  const first = await project.untilState("web", "running");

  project.configure(configOf("bad"));
  const refused = await project.run("reload");
  expect(refused.code).toBe(1);
  expect(refused.stderr).toContain(
    `exited with code 3; run ${first.run}, which it was to replace, goes on running`,
  );
  expect(refused.stderr).toContain("cannot load");
  expect(await project.child("web")).toMatchObject({ state: "running", pid: first.pid });
  expect(await problemsOf(project)).toEqual(["replacement_failed web"]);
  // The run that goes on is older than the one that failed, but it has not ended.
  expect(await project.supervisor.explainChild({ path: "web" })).toMatchObject({
    lastRun: { lastLines: ["cannot load"] },
    earlierRuns: [],
  });
  expect(await project.metrics("supervisor")).toContain('heartwood_replacements_total{outcome="failed"} 1');

  const second = await project.untilReplaced(await project.kill("web"));
  await untilLogged(project, `up v1 one ${second.run}`);
  expect((await project.supervisor.reload({})).outcome.failures).toMatchObject([
    { path: "web", text: expect.stringContaining("does not run its new definition") },
  ]);
  project.configure(configOf("v1"));
  expect((await project.supervisor.reload({})).outcome.failures).toEqual([]);
  expect(await problemsOf(project)).toEqual([]);

  // An env file that is mended after a failed try is still a change.
  project.write("web.env", "WORD=bad");
  expect((await project.supervisor.reload({})).outcome.failures).toHaveLength(1);
  expect((await project.child("web")).pid).toBe(second.pid);
  project.write("web.env", "WORD=two");
  expect((await project.supervisor.reload({})).outcome.failures).toEqual([]);
  const third = await project.child("web");
  await untilLogged(project, `up v1 two ${third.run}`);
  expect(isAlive(second.pid)).toBe(false);
  expect((await project.supervisor.reload({})).changes).toEqual([]);
  expect(await problemsOf(project)).toEqual([]);
});

test("a new supervisor adopts both runs with their output and finishes the replacement, and `stop` ends both", async () => {
  const project = await Project.start(configOf("v1"), FILES);
  const old = await project.untilState("web", "running");
  const remove = (name) => rmSync(project.path(name));
  const beginReplacement = async () => {
    remove("go");
    await project.ok("restart", "web", "--no-wait");
    return (await project.untilChild("web", "has a second run", ({ otherRun }) => otherRun?.pid)).otherRun;
  };
  const replaceSupervisor = async () => project.untilReplaced(await project.kill("system/supervisor"));

  remove("leave");
  const next = await beginReplacement();
  expect(await project.ok("why", "web")).toContain(`Run ${next.run} is starting beside it`);
  await replaceSupervisor();
  // What the old run prints does not make the new one ready.
  project.write("round", "1");
  await untilLogged(project, `${old.run} 1\n`);
  expect(await project.child("web")).toMatchObject({ pid: old.pid, otherRun: next });

  project.write("go", "");
  await project.untilChild("web", "has changed over", ({ pid }) => pid === next.pid);
  await replaceSupervisor();
  expect(await project.child("web")).toMatchObject({
    state: "running",
    pid: next.pid,
    otherRun: { pid: old.pid, state: ChildState.STOPPING },
  });
  project.write("leave", "");
  await project.untilChild("web", "has one run", ({ otherRun }) => !otherRun);
  expect(isAlive(old.pid)).toBe(false);
  expect((await project.events()).findLast(({ path }) => path === "web")).toMatchObject({
    run: old.run,
    otherRun: true,
    message: expect.stringContaining(`run ${next.run}, which has replaced it, goes on running`),
  });
  project.write("round", "2");
  await untilLogged(project, `${next.run} 2\n`);

  const last = await beginReplacement();
  await project.ok("stop", "web");
  expect([next.pid, last.pid].filter(isAlive)).toEqual([]);
  expect(readdirSync(project.path(".heartwood/pipes")).filter((name) => name.includes("@"))).toEqual([]);
});
