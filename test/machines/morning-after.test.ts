// Searches of the logs and the events, while Heartwood runs, after `down`, and after it was killed.
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { IDLE, untilFile } from "../support/children.ts";
import { kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { untilIncidents } from "../support/verdicts.ts";

const SECRET = "sk-0123456789abcdef";
const CONFIG = {
  env: { API_KEY: SECRET },
  children: {
    talker: {
      command: `seq -f 'line %g' 3000; echo "key $API_KEY"; echo ${"a".repeat(60)}!; echo done; ${untilFile("go")}; echo line 7 again; ${IDLE}`,
      ready: { log: "^done" },
      logs: { max_size: "40KB" },
    },
    copies: { command: `echo copy $HEARTWOOD_REPLICA; ${IDLE}`, ready: { log: "^copy" }, replicas: 1 },
    broken: {
      command: 'echo "no database at $API_KEY"; exit 3',
      owner: "ops",
      restart: { max_restarts: 0, recovery_timeout: "never" },
    },
  },
};

/** Each file's time of change and content. */
function contentsOf(folder) {
  return ["", ...readdirSync(folder, { recursive: true })].sort().map((name) => {
    const stats = statSync(join(folder, name));
    const hash =
      stats.isFile() &&
      createHash("sha256")
        .update(readFileSync(join(folder, name)))
        .digest("hex");
    return [name, stats.mtimeMs, hash];
  });
}

test("logs and events are searched while Heartwood runs, and all four commands answer once it does not", async () => {
  const project = await Project.start(CONFIG);
  await untilIncidents(project, ["parked broken"]);
  await project.untilState("talker", "running");
  await project.ok("scale", "copies", "2");
  const readOnly = (await project.ok("token", "--read-only")).trim();
  const logs = async (...args) => (await project.ok("logs", "--raw", ...args)).split("\n").slice(0, -1);

  expect(readdirSync(join(project.stateDir, "logs"))).toContain("talker+000002.log");
  expect(await logs("--grep", "^line (7|2999)$")).toEqual(["line 7", "line 2999"]);
  expect(await logs("talker", "-i", "--grep", "^LINE 1.$", "-n", "2")).toEqual(["line 18", "line 19"]);
  expect(await logs("talker", "--grep", "sk-0")).toEqual([`key ${SECRET}`]);
  expect(await logs("talker", "--grep", "sk-0|^key", "--token", readOnly)).toEqual(["key ${API_KEY}"]);
  expect(await logs("--grep", "sk-0", "--token", readOnly)).toEqual([]);
  expect(await project.run("logs", "--grep", "(")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("not a JavaScript regular expression"),
  });

  // The supervisor answers all the while that a pattern backtracks, and searches again afterwards.
  const slow = project.spawn("logs", "--grep", "^(a+)+$");
  let slowEnd: object | undefined;
  void slow.done.then((end) => {
    slowEnd = end;
  });
  await until("the slow search has been ended", async () => (await project.children()) && slowEnd);
  expect(slowEnd).toMatchObject({ code: 2, stderr: expect.stringContaining("the pattern took over") });
  expect((await project.child("system/supervisor")).restarts).toBe(0);

  const follower = project.spawn("logs", "-f", "--raw", "--grep", "^line 7\\b");
  await until("the follower has the stored match", () => follower.stdout === "line 7\n");
  const between = new Date().toISOString();
  await until("the clock has moved on", () => new Date().toISOString() > between);
  project.write("go", "");
  await until("it has the new one", () => follower.stdout === "line 7\nline 7 again\n");
  expect(await logs("talker", "--until", between, "-n", "1", "-f")).toEqual(["done"]);
  const soon = new Date(Date.now() + 1500).toISOString();
  const [lastLines, lastEvents] = await Promise.all([
    logs("talker", "--since", between, "--until", soon, "-f"),
    project.ok("events", "broken", "--until", soon, "-f"),
  ]);
  expect(lastLines).toEqual(["line 7 again"]);
  expect(lastEvents).toMatch(/^(\S+ \S+ broken .*\n)+$/);
  expect((await project.run("events", "brokn")).stderr).toContain("did you mean");

  project.env.TMPDIR = project.path("tmp");
  mkdirSync(project.env.TMPDIR);
  const expectAnswers = async (ending) => {
    const before = contentsOf(project.stateDir);
    const ask = async (...args) => {
      const { code, stdout, stderr } = await project.run(...args);
      expect([code, stderr]).toEqual([
        0,
        expect.stringMatching(/^Heartwood is not running, so this is read from/),
      ]);
      expect(stderr).toContain(ending);
      return stdout;
    };
    const why = await ask("why", "broken");
    for (const part of [
      "is parked",
      "exited with code 3",
      "| no database at ${API_KEY}",
      "ops",
      "Open incidents",
    ])
      expect(why).toContain(part);
    const talker = JSON.parse(await ask("why", "talker", "--json"));
    expect(talker.child.state).not.toBe("CHILD_STATE_RUNNING");
    expect(talker.lastRun.lastLines).toContain("done");
    expect(await ask("logs", "--raw", "--grep", "^(line 2999|copy 2)$", "-n", "1")).toContain("line 2999\n");
    expect(await ask("logs", "copies", "--raw")).toContain("copy 2\n");
    expect(await ask("logs", "--grep", "sk-0", "--token", readOnly)).toBe("");
    expect(await ask("events", "broken")).toMatch(/^(\S+ \S+ broken .*\n)+$/);
    const { incidents, warnings } = JSON.parse(await ask("incidents", "--open", "--json"));
    expect(incidents).toContainEqual(expect.objectContaining({ path: "broken" }));
    expect(warnings[0]).toContain("not running");
    expect(await project.run("why", "brokn")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("broken"),
    });
    expect((await project.run("logs", "-f")).code).toBe(3);
    expect(contentsOf(project.stateDir)).toEqual(before);
    expect(readdirSync(project.env.TMPDIR)).toEqual([]);
  };

  await project.ok("down");
  await follower.done;
  await until("every process has gone", () => project.processes().length === 0);
  await expectAnswers("because `down` was asked for");

  // A reader that is held up in the middle of its answer does not keep Heartwood from coming up.
  const many = `${between} ${"x".repeat(100)}\n`.repeat(50_000);
  writeFileSync(join(project.stateDir, "logs", "copies.1+000001.log"), many);
  const reader = project.spawn("logs", "copies");
  reader.child.stdout.pause();
  await until("it has begun", () => reader.stderr.includes("not running"));
  await project.up();
  expect(reader.child.exitCode).toBe(null);
  reader.child.stdout.resume();
  expect((await reader.done).code).toBe(0);
  rmSync(join(project.stateDir, "logs", "copies.1+000001.log"));

  await project.ok("scale", "copies", "2");
  await project.untilState("broken", "failed");
  await project.untilState("talker", "running");
  await untilIncidents(project, ["parked broken"]);
  // All are frozen first, so that none can tell of another's end.
  for (const pid of project.processes()) kill(pid, "SIGSTOP");
  await until("everything is killed", () => {
    const pids = project.processes();
    for (const pid of pids) kill(pid);
    return pids.length === 0;
  });
  await expectAnswers("It ended without shutting down");

  writeFileSync(join(project.stateDir, "restart-manager.db"), "not a database".repeat(1000));
  writeFileSync(join(project.stateDir, "restart-manager.db-wal"), "");
  expect(await project.run("incidents")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is damaged"),
  });
  expect(await project.run("why", "broken")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("left out"),
  });
}, 240_000);
