// Python pools and children, the package's install, and jobs that submit tasks.
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { JobOutcome } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { perSecond, startModelApi } from "../support/model-api.ts";
import { inEachType, POOL_TYPES, poolOf, sized } from "../support/pools.ts";
import { isAlive, kill } from "../support/processes.ts";
import { cannotRun, needProgram } from "../support/programs.ts";
import { Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

const FILES = Object.fromEntries(
  ["tasks.py", "child.py"].map((name) => [
    name,
    readFileSync(join(ROOT, "test/machines/python", name), "utf8"),
  ]),
);
const one = (settings) => ({
  module: "./tasks.py",
  ...sized(1),
  retry: { delay: "20ms" },
  breaker: false,
  ...settings,
});
const dead = (message, more) => ({
  state: "dead",
  error: { message: expect.stringMatching(message), ...more },
});

/** The Python that .ci/run installs, with pip, setuptools and the model SDKs. */
function needToolsPython(context) {
  const python = join(ROOT, ".ci/tools/python/bin/python");
  return existsSync(python) ? python : cannotRun(context, ".ci/run has not installed its Python");
}

test("each type of pool runs Python tasks, with their context, errors, output and cancellation", async (context) => {
  needProgram(context, "python3");
  const project = await Project.start(
    {
      worker_pools: {
        ...inEachType(() => one({ max_attempts: 2 })),
        timed: one({ pool_type: "thread", task_timeout: "1s", max_attempts: 1 }),
        recycled: one({ pool_type: "thread", max_tasks_per_child: 1 }),
        missing: one({ python: "./no-python" }),
        broken: one({ module: "./broken.py" }),
        packaged: one({ module: "./app/queue.py", python: "./wrapper.sh" }),
      },
    },
    {
      ...FILES,
      "broken.py": "import absent_package",
      "app/__init__.py": "def answer():\n    return 42",
      "app/queue.py": "from . import answer\n__all__ = ['answer']",
      "wrapper.sh": '#!/bin/sh\nprintf activating\nexec python3 "$@"',
    },
  );
  const eachType = async (type) => {
    const pool = poolOf(project, type);
    const { result: pid } = await pool.run("pid");
    const payloads = [{ text: "é\u2028😀\n" }, null, Buffer.from([0, 255]), "x".repeat(1_000_000)];
    expect((await pool.runAll("echo", payloads)).map(({ result }) => result)).toEqual(payloads);
    for (const group of ["a", "b"]) {
      const { result } = await pool.wait(await pool.submit("describe", null, { group }));
      expect(result).toEqual(["describe", type, group, 1, null, false]);
    }
    expect(await pool.run("squares", [2, 3])).toMatchObject({ result: [4, 9] });

    const noisy = await pool.run("noisy");
    expect(noisy.result).toBe("");
    const log = () => project.log(`pools/${type}/worker.1`);
    await until("its last line is logged", () => log().includes(`[${noisy.id}] no newline\n`));
    expect(log()).toContain(`[${noisy.id}] één heartwood-message:{"kind": "ended"}\n`);
    expect(log()).toContain("straight to the descriptor\nfrom a subprocess\n");

    const stack = expect.stringMatching(/^Traceback.*\n {2}File ".*tasks\.py", line \d+, in fail\n/);
    expect(await pool.run("fail", "k")).toMatchObject({ ...dead(/^KeyError: 'k'$/, { stack }), attempts: 2 });
    expect(await pool.run("refuse")).toMatchObject({ ...dead(/^never$/), attempts: 1 });
    expect(await pool.run("leave")).toMatchObject(dead(/^SystemExit: 3$/));
    for (const name of ["exists", "_note"])
      expect(await pool.run(name)).toMatchObject(dead(/no task .* it has echo, pid/));
    expect(await pool.run("unstorable", 0)).toMatchObject({ ...dead(/neither JSON nor bytes/), attempts: 1 });
    expect(await pool.run("unstorable", 5_000_000)).toMatchObject(dead(/its result is 5000000 bytes/));
    const { result: littered } = await pool.run("litter");
    await until("what it left is gone", () => !littered.some(isAlive));
    expect(await pool.run("pid")).toMatchObject({ result: pid });

    const held = await pool.begin("hold", `${type}.gate`);
    await until(
      "its last progress shows",
      async () => (await pool.get(held.id)).progress?.message === "step 999",
    );
    await pool.client.cancelTask({ id: held.id });
    await until("its subprocess is gone", () => !isAlive(held.pid));
    expect((await pool.run("pid")).result === pid).toBe(type === "async");

    expect(await pool.run("resume")).toMatchObject({ result: ["three", 2] });
    const crashed = { stack: expect.stringContaining("in crash") };
    expect(await pool.run("crash")).toMatchObject(dead(/its Python process was killed by SIGSEGV/, crashed));
  };
  await Promise.all(POOL_TYPES.map(eachType));
  expect(project.read("async.gate.cancelled")).toBe("True\n");

  const shared = poolOf(project, "async");
  await shared.client.cancelTask({ id: (await shared.begin("watchful", "watchful")).id });
  await until("a plain function has seen its cancel", () => project.read("watchful.cancelled") === "True\n");
  const bystander = await shared.begin("hold", "bystander");
  const blocker = await shared.begin("block", "blocker");
  bystander.open();
  await shared.client.cancelTask({ id: blocker.id });
  expect(await shared.wait(bystander.id)).toMatchObject({ state: "succeeded", attempts: 1 });
  await until("the blocked process is gone", () => !isAlive(blocker.pid));

  expect(await poolOf(project, "timed").run("block", "timed")).toMatchObject(dead(/timed out|timeout/));
  const [first, second] = await poolOf(project, "recycled").runAll("pid", [0, 0]);
  expect(first.result).not.toBe(second.result);
  expect(await poolOf(project, "packaged").run("answer")).toMatchObject({ result: 42 });
  for (const [name, cause] of [
    ["missing", /its Python interpreter does not exist/],
    ["broken", /No module named 'absent_package'/],
  ]) {
    await poolOf(project, name).until("is failing", ({ state }) => state === "failing");
    await until("its log says why", () => cause.test(project.log(`pools/${name}/worker.1`)));
  }
  await until("a process that was ended in order has run its exit handlers", async () => {
    await poolOf(project, "recycled").run("note_at_exit", "exits");
    return project.read("exits");
  });
});

test("the Anthropic and OpenAI SDKs' refusals delay a task as asked, and cost no attempt", async (context) => {
  const settings = one({ pool_type: "async", max_attempts: 1, python: needToolsPython(context) });
  const project = await Project.start({ worker_pools: { claude: settings, gpt: settings } }, FILES);
  const scenario = async (name) => {
    const pool = poolOf(project, name);
    const refusals = [[429, { "retry-after": "1" }], [503, { "retry-after-ms": "300" }], [529]];
    const flaky = await startModelApi(() => refusals.shift());
    expect(await pool.run(name, flaky.url)).toMatchObject({ result: "hello", attempts: 1 });
    expect(flaky.statuses).toEqual([429, 503, 529, 200]);

    const limited = await startModelApi(perSecond(5));
    const tasks = await pool.runAll(name, Array(15).fill(limited.url));
    expect(tasks).toMatchObject(Array(15).fill({ result: "hello", attempts: 1 }));

    const invalid = await startModelApi(() => [400]);
    const stack = expect.stringContaining("BadRequestError");
    expect(await pool.run(name, invalid.url)).toMatchObject(dead(/Error/, { stack }));

    const closed = await startModelApi(() => [429, { "retry-after": "3600" }]);
    const id = await pool.submit(name, closed.url);
    const { dueTime } = await until("it is delayed", async () => {
      const task = await pool.get(id);
      return task.state === "delayed" && task;
    });
    expect(Number(dueTime.seconds) - Date.now() / 1000).toBeGreaterThan(3000);
  };
  await Promise.all(["claude", "gpt"].map(scenario));
});

test("Python children talk, stop in order and fall silent when they hang", async (context) => {
  needProgram(context, "python3");
  const child = (kind, timeout = "5m") => ({
    command: ["python3", "child.py", kind],
    ready: "heartbeat",
    heartbeat: { timeout },
  });
  const project = await Project.start(
    {
      children: {
        async: child("async"),
        loop: child("loop"),
        busy: child("busy"),
        hangs: { ...child("loop", "3s"), stop: { timeout: "100ms" } },
      },
      worker_pools: { work: one() },
    },
    FILES,
  );
  for (const path of ["async", "loop", "busy"]) await project.untilState(path, "running");
  const send = async (...args) => JSON.parse(await project.ok("send", ...args));
  expect(await send("loop", "relay", "target=async")).toEqual([["news.today", { a: "é" }, "loop"]]);
  expect(await send("loop", "attempt", "name=echo")).toBe("ff");
  expect(await send("loop", "attempt", "name=fail")).toEqual(["TASK_DEAD", "KeyError: b'\\xff'"]);
  expect((await project.run("send", "loop", "relay", "target=nobody")).stderr).toMatch(
    /HeartwoodError.*nobody/s,
  );
  expect((await project.run("send", "async", "dance")).stderr).toMatch(/the commands are\s+heard/);

  await project.ok("send", "hangs", "hang", "--no-wait");
  await project.untilChild("hangs", "is restarted as hung", ({ restarts }) => restarts > 0);
  await project.ok("stop", "async", "loop", "busy");
  expect(["async", "loop", "busy"].map((path) => project.log(path))).toEqual([
    "the hook ran\n",
    expect.stringMatching(/the loop ended\nthe hook ran\n$/),
    "the hook ran\n",
  ]);
});

test("the package installs from its folder, and a child prefers that copy and keeps its PYTHONPATH", async (context) => {
  const python = needToolsPython(context);
  const show = ["-c", "import heartwood, own; print(heartwood.__file__)"];
  const child = (program) => ({ command: [program, ...show], env: { PYTHONPATH: "lib" }, ready: "exit" });
  const project = await Project.create(
    {
      children: { bare: child(python), installed: child(".venv/bin/python") },
      worker_pools: { work: one() },
    },
    { "lib/own.py": "", "tasks.py": "import heartwood\ndef where():\n    return heartwood.__file__" },
  );
  cpSync(join(ROOT, "dist/python"), project.path("package"), { recursive: true });
  const site = ".venv/lib/python3.12/site-packages";
  const offline = ["--no-index", "--no-build-isolation", "--no-compile"];
  for (const args of [
    ["venv", "--without-pip", ".venv"],
    ["pip", "install", ...offline, "--target", site, "./package"],
  ])
    expect(await project.spawnProgram(python, ["-m", ...args]).done).toMatchObject({ code: 0 });
  expect(existsSync(project.path(`${site}/heartwood/py.typed`))).toBe(true);

  await project.up();
  const installed = project.path(`${site}/heartwood/__init__.py`);
  expect(await until("it has printed", () => project.log("bare"))).toBe(
    `${join(ROOT, "dist/python/heartwood/__init__.py")}\n`,
  );
  expect(await until("it has printed", () => project.log("installed"))).toBe(`${installed}\n`);
  expect(await poolOf(project, "work").run("where")).toMatchObject({ result: installed });
});

test("a job submits one task for each due time through kills, and fails when its pool refuses", async () => {
  const project = await Project.start({
    worker_pools: { ticks: {}, small: { max_queued: 1 } },
    jobs: {
      tick: { schedule: "* * * * * *", task: { pool: "ticks", name: "tick", data: { days: 1 }, group: "g" } },
      fill: { task: { pool: "small", name: "fill" } },
    },
  });
  const runs = async () => (await project.supervisor.listJobRuns({ name: "tick" })).runs;
  const having = (all, outcome) => all.filter((run) => run.outcome === outcome);
  const untilOpen = () => until("a submit is open", async () => having(await runs(), JobOutcome.RUNNING)[0]);
  const untilSucceeded = ({ number }) =>
    until("that run has succeeded", async () =>
      having(await runs(), JobOutcome.SUCCEEDED).some((run) => run.number === number),
    );
  await until("a run has succeeded", async () => having(await runs(), JobOutcome.SUCCEEDED)[0]);

  // A pool-manager that is frozen holds a submit open, for each kill to fall into.
  for (const victim of ["supervisor", "pool-manager"]) {
    const { pid } = await project.supervisor.getInstance({});
    const frozen = await project.kill("system/pool-manager", "SIGSTOP");
    const open = await untilOpen();
    kill(victim === "supervisor" ? pid : frozen.pid);
    kill(frozen.pid, "SIGCONT");
    await untilSucceeded(open);
  }
  await project.ok("stop", "jobs/tick");
  const history = await until("no submit is open", async () => {
    const all = await runs();
    return having(all, JobOutcome.RUNNING).length === 0 && all;
  });
  const pool = poolOf(project, "ticks");
  const { tasks } = await pool.client.listTasks({ pool: "ticks" });
  for (const { dueTime, taskId } of having(history, JobOutcome.SUCCEEDED)) {
    const key = `job:tick:${new Date(Number(dueTime.seconds) * 1000).toISOString().replace(".000", "")}`;
    expect(tasks.filter((task) => task.key === key)).toMatchObject([{ id: taskId, group: "g" }]);
  }
  expect(new Set(tasks.map(({ key }) => key)).size).toBe(tasks.length);
  expect((await pool.get(tasks[0].id)).payload.kind.value).toBe('{"days":1}');

  expect(await project.ok("job", "run", "fill")).toMatch(/^fill submitted the task small\./);
  expect(await project.run("job", "run", "fill")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("could not submit its task to the pool small"),
  });
  expect((await project.run("check")).stdout).toMatch(/jobs\/fill.*could not submit/s);
});
