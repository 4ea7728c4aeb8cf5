import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { IncidentKind, RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { CauseKind, EventKind, SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Peer } from "../../lib/rpc/client.ts";
import { COUNTER, IDLE, sleeper } from "../support/children.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Leaves its ping URL, its token and its last run where the test can read them. */
const CALLER = {
  command: `echo $HEARTWOOD_PING_URL $HEARTWOOD_TOKEN > $HEARTWOOD_PATH.keys; cp "$HEARTWOOD_LAST_RUN" $HEARTWOOD_PATH.json; echo up; ${IDLE}`,
  ready: { log: "^up$" },
};

const keysOf = (project, path) => project.read(`${path}.keys`).trim().split(" ");

async function post(url, body?) {
  const response = await fetch(url, { method: "POST", body });
  return `${response.status} ${await response.text()}`;
}

async function failuresOf(project) {
  const events = await project.events();
  return events.filter(({ kind, path }) => kind === EventKind.FAILED && !path.startsWith("system/"));
}

test("a child rests by its exit code, its output, a call or a command, and on through a new supervisor and a down", async (context) => {
  needProgram(context, "python3");
  const once = (first) =>
    `[ -e $HEARTWOOD_PATH.ran ] && exec sleep 1000; touch $HEARTWOOD_PATH.ran; ${first}`;
  const rest = { exit_codes: [75], log: "limit reached" };
  const project = await Project.start(
    {
      supervision: { root_supervisor: { type: "one_for_all" } },
      children: {
        brief: { command: once("exit 75"), rest: { ...rest, for: "100ms" } },
        exits: {
          command: once("exit 75"),
          rest,
          hooks: { after_stop: 'cp "$HEARTWOOD_LAST_RUN" hook.json' },
        },
        prints: { command: once("echo limit reached; sleep 1000"), rest },
        both: { command: once("echo limit reached; exit 1"), rest, hooks: { after_stop: "true" } },
        js: { command: [process.execPath, "rests.mjs"] },
        py: {
          command: ["python3", "-c", "import heartwood; heartwood.supervised().rest('1h 30m'); exit(1)"],
        },
        drawn: { command: once("printf '\\033[31mlimit\\033[0m reached'; sleep 1000"), rest, tty: true },
        pings: CALLER,
        told: sleeper(),
        follower: sleeper({ depends_on: ["told"] }),
      },
      worker_pools: { words: { exec: ["wc", "-w"], min_workers: 0 } },
    },
    {
      "rests.mjs": `import { supervised } from "heartwood"; await (await supervised()).rest("2h"); process.exit(1);`,
    },
  );
  await project.untilState("follower", "running");
  const [url] = keysOf(project, "pings");
  expect(await post(`${url}/rest/soon`)).toMatch(/^400 .*must be followed by a duration/);
  expect(await post(`${url}/rest/999d`)).toMatch(/^400 .*at most 366d/);
  expect(await post(`${url}/restart?note=hello`)).toMatch(/^400 .*"note" is not a parameter/);
  expect(await post(`${url}/rest/2h`)).toBe("200 OK\n");
  expect(await project.ok("stop", "told", "pools/words", "--for", "1h")).toContain("told: resting");
  const resting = ["exits", "prints", "both", "drawn", "js", "py", "pings", "told", "pools/words"];
  for (const path of resting) await project.untilState(path, "resting");
  await project.untilChild(
    "brief",
    "has rested",
    ({ state, cause }) => state === "running" && cause === CauseKind.REST,
  );
  expect(await project.child("follower")).toMatchObject({ state: "running", restarts: 0 });
  expect(JSON.parse(project.read("hook.json"))).toMatchObject({ cause: "rest", exitCode: 75 });
  expect((await project.child("py")).detail).toMatch(/^it asked to rest; starts again in 1h(29|30)m/);
  expect(await post(`${url}/rest/1s`)).toMatch(/^409 .*not the current run/);

  const expectResting = async () => {
    const children = await project.children();
    expect(resting.filter((path) => children[path].state !== "resting")).toEqual([]);
  };
  await project.untilReplaced(await project.kill("system/supervisor"));
  await expectResting();
  await project.ok("down");
  await project.ok("up", "-d", "--port", String(project.port));
  await expectResting();
  expect((await project.child("follower")).state).toBe("waiting");
  await project.ok("check");

  await project.ok("start", "pings", "told");
  await project.untilState("follower", "running");
  expect(JSON.parse(project.read("pings.json"))).toMatchObject({ cause: "rest" });
  expect(await failuresOf(project)).toEqual([]);
});

test("a child that makes no progress is restarted as stalled, and one that works or is idle is left alone", async () => {
  const beats = (fields) => ({
    command: [process.execPath, "beats.mjs", fields],
    ready: "heartbeat",
    heartbeat: { interval: "100ms", timeout: "1h" },
  });
  const config = (short, long) => ({
    children: {
      mute: sleeper({ restart: "temporary", progress: { output: true, timeout: short } }),
      chatty: { command: COUNTER, restart: "temporary", progress: { file: "never", timeout: short } },
      stuck: { ...beats("stuck"), restart: "temporary", progress: { tasks: true, timeout: short } },
      idle: { ...beats("idle"), progress: { tasks: true, timeout: short } },
      counts: { ...beats("counts"), progress: { tasks: true, timeout: long } },
      blank: sleeper({ tty: true, restart: "temporary", progress: { output: true, timeout: short } }),
      // It stalls, and does not rest: the line was on its screen before the reload gave it the pattern.
      redraws: {
        command: "while :; do printf '\\033[Hlimit reached'; sleep 0.02; done",
        tty: true,
        ready: { log: "limit reached" },
        restart: "temporary",
        progress: { output: true, timeout: short },
        ...(short !== long && { rest: { log: "limit reached" } }),
      },
      draws: { command: COUNTER, tty: true, progress: { output: true, timeout: long } },
      talks: { command: COUNTER, progress: { output: true, timeout: long } },
      writes: {
        command: `(${COUNTER}) > $HEARTWOOD_PATH.out`,
        progress: { file: "${HEARTWOOD_PATH}.out", timeout: long },
      },
      witness: sleeper({ restart: "temporary", progress: { output: true, timeout: long } }),
    },
  });
  const project = await Project.start(config("1h", "1h"), {
    "beats.mjs": `
      import { supervised } from "heartwood";
      const self = await supervised();
      const mode = process.argv[2];
      let done = 1;
      setInterval(() => self.report({ activeTasks: mode === "idle" ? 0 : 1, completedTasks: mode === "counts" ? ++done : 1 }), 50);`,
  });
  await project.untilState("witness", "running");
  project.configure(config("300ms", "4s"));
  await project.ok("reload");
  await until("six have stalled", async () => (await failuresOf(project)).length >= 6);
  const failures = await failuresOf(project);
  expect(failures.map(({ path }) => path).sort()).toEqual([
    "blank",
    "chatty",
    "mute",
    "redraws",
    "stuck",
    "witness",
  ]);
  expect(failures.map(({ cause }) => cause)).toEqual(Array(6).fill(CauseKind.STALLED));
  expect(failures.find(({ path }) => path === "chatty").message).toContain(
    "no progress for 300ms (no change to never)",
  );
  expect((await project.supervisor.explainChild({ path: "idle" })).summary).toContain("it is idle");
  expect(await project.metrics("supervisor")).toContain('heartwood_progress_timeout_seconds{path="talks"} 4');
  const children = await project.children();
  for (const path of ["idle", "counts", "draws", "talks", "writes"])
    expect(children[path], path).toMatchObject({ state: "running", restarts: 0 });
});

test("a child restarts itself and no other, leaves a note, can be refused, and is slowed in a loop", async (context) => {
  needProgram(context, "python3");
  const check = "echo syntax error; test ! -e broken";
  const project = await Project.start(
    {
      children: {
        agent: { ...CALLER, hooks: { check }, restart: { max_restarts: 0 } },
        server: { ...CALLER, replace: "start_first" },
        js: { command: [process.execPath, "agent.mjs"], hooks: { check } },
        py: { command: ["python3", "agent.py"], hooks: { check } },
      },
    },
    {
      broken: "",
      "agent.mjs": `
        import { existsSync, readFileSync } from "node:fs";
        import { setTimeout as sleep } from "node:timers/promises";
        import { supervised } from "heartwood";
        const self = await supervised();
        if (process.env.HEARTWOOD_LAST_RUN) console.log(JSON.parse(readFileSync(process.env.HEARTWOOD_LAST_RUN)).note);
        else {
          await self.restart().catch((error) => console.log(error.reason));
          while (existsSync("broken")) await sleep(20);
          await self.restart("from before");
          process.exit(1);
        }
        await sleep(1e6);`,
      "agent.py": `
import heartwood, json, os, time
child = heartwood.supervised()
if "HEARTWOOD_LAST_RUN" in os.environ:
    print(json.load(open(os.environ["HEARTWOOD_LAST_RUN"]))["note"])
else:
    try:
        child.restart()
    except heartwood.HeartwoodError as error:
        print(error.reason)
    while os.path.exists("broken"):
        time.sleep(0.02)
    child.restart("from before")
child.serve()
`,
    },
  );
  const restart = (path, note?) => post(`${keysOf(project, path)[0]}/restart`, note);
  let agent = await project.untilState("agent", "running");
  expect(await restart("agent")).toMatch(
    /^409 .*check hook of agent exited with code 1\n {2}\| syntax error/,
  );
  expect(await restart("agent", "x".repeat(16_385))).toMatch(/^413 .*at most 16384 bytes/);
  const peer = new Peer({
    name: "supervisor",
    address: project.address("supervisor"),
    token: keysOf(project, "agent")[1],
  });
  await expect(
    peer
      .client(SupervisorService)
      .restartSelf({ path: "server" })
      .finally(() => peer.close()),
  ).rejects.toMatchObject({ reason: "NOT_ITSELF" });
  for (const path of ["js", "py"])
    await until(`${path} is refused`, () => project.log(path).includes("CHECK_FAILED"));
  expect((await project.child("agent")).pid).toBe(agent.pid);

  rmSync(project.path("broken"));
  for (const path of ["js", "py"])
    await until(`${path} has read its note`, () => project.log(path).includes("from before"));
  const server = await project.child("server");
  expect(await restart("server", "beside")).toBe("200 OK\n");
  await project.untilReplaced(server);
  expect(JSON.parse(project.read("server.json"))).toMatchObject({ run: server.run, note: "beside" });

  for (let count = 1; count <= 5; count++) {
    const note = `été\n"${count}"`;
    expect(await restart("agent", note)).toMatch(
      count <= 3 ? /^200 OK\n/ : /^200 OK, but the next run waits/,
    );
    agent = await project.untilReplaced(agent);
    expect(JSON.parse(project.read("agent.json"))).toMatchObject({ cause: "self_restart", note });
  }
  expect(agent.cause).toBe(CauseKind.SELF_RESTART);
  expect((await project.supervisor.listProblems({})).problems).toMatchObject([
    { path: "agent", kind: ProblemKind.RESTART_LOOP },
  ]);
  const incidents = project.client("restart-manager", RestartService);
  await until("an incident is open", async () =>
    (await incidents.listIncidents({})).incidents.some(({ kind }) => kind === IncidentKind.RESTART_LOOP),
  );
  expect(await failuresOf(project)).toEqual([]);
});
