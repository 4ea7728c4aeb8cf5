// The process_management.yaml that Heartwood was designed to run, and the effect of each of its keys. Its
// timeouts are waited out at their real length, side by side, so this takes a minute and a half of little work.
import { durationMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { EventKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { IDLE, sleeper } from "../support/children.ts";
import { forks, HOG_FILES, hog, MB, pythonFolder } from "../support/hogs.ts";
import { poolOf } from "../support/pools.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const REFERENCE = {
  supervision: {
    root_supervisor: { max_restarts: 10, time_window: 60 },
    strategies: {
      core: { type: "one_for_one", max_restarts: 5 },
      agent: { type: "rest_for_one", max_restarts: 3 },
      service: { type: "one_for_all", max_restarts: 5 },
    },
  },
  worker_pools: {
    agent_loops: { min_workers: 15, max_workers: 15, pool_type: "prefork", max_tasks_per_child: 10000 },
    io_workers: { min_workers: 5, max_workers: 50, pool_type: "thread" },
    async_workers: { max_concurrency: 1000, pool_type: "async" },
  },
  heartbeat: { interval: 10, timeout: 30, check_interval: 5 },
  restart: { max_restarts: 5, max_restart_window: 300, backoff_base: 2, max_backoff: 300 },
  isolation: {
    job_objects: { enabled: true, max_processes: 100, max_memory_gb: 8 },
    resource_limits: {
      agent_loops: { max_memory_mb: 1024, max_cpu_percent: 20 },
      services: { max_memory_mb: 512, max_cpu_percent: 10 },
    },
  },
  shutdown: { timeout: 60, task_drain_timeout: 30, sigkill_timeout: 10 },
};

const PATIENCE_MS = 180_000;
const STUBBORN = { command: `trap '' TERM; echo up; ${IDLE}`, ready: { log: "^up$" } };

async function start(context) {
  const project = await Project.create(REFERENCE, HOG_FILES);
  Object.assign(project.env, {
    HEARTWOOD_CGROUP: "none",
    PATH: `${pythonFolder(context)}:${project.env.PATH}`,
  });
  await project.up();
  return project;
}

function add(project, children, rest = {}) {
  project.configure({ ...REFERENCE, children, ...rest });
  return project.supervisor.reload({}, { deadlineMs: PATIENCE_MS });
}

const untilEvent = (project, path, kind) =>
  until(
    `${path} has an event of kind ${EventKind[kind]}`,
    async () => (await project.events()).find((event) => event.path === path && event.kind === kind),
    PATIENCE_MS,
  );

/** A worker that connects from outside. It answers each task at once, or holds them all. */
function connectWorker(pool, name, workerId, answers) {
  const worker = { leases: 0, threads: 0, error: undefined };
  const [notifier, over] = [new Notifier(), new AbortController()];
  const requests = [{ hello: { pool: name, workerId } }];
  const { signal } = over;
  onTestFinished(() => over.abort());
  void (async () => {
    for await (const { leases, threads } of pool.client.work(
      notifier.stream(() => requests.shift(), signal),
      { signal },
    )) {
      worker.leases += leases.length;
      worker.threads = threads?.count ?? worker.threads;
      if (answers && leases.length > 0)
        requests.push({ outcomes: leases.map(({ id }) => ({ leaseId: id })) });
      notifier.notify();
    }
  })().catch((error) => {
    worker.error = error.reason;
  });
  return worker;
}

async function expectPools(project) {
  const [agents, io, async] = Object.keys(REFERENCE.worker_pools).map((name) => poolOf(project, name));
  const tasks = (count) => Array.from({ length: count }, () => null);

  const threads = connectWorker(io, "io_workers", "io", false);
  await io.until("wants 5 threads while idle", ({ wantedWorkers }) => wantedWorkers === 5);
  await io.submitAll("wait", tasks(60));
  await io.until("runs 50 at once", ({ running, queued }) => running === 50 && queued === 10);
  expect(threads.threads).toBe(50);

  const concurrent = connectWorker(async, "async_workers", "async", false);
  await async.submitAll("wait", tasks(1005));
  await async.until("runs 1000 at once", ({ running, queued }) => running === 1000 && queued === 5);
  await until("one worker holds them all", () => concurrent.leases === 1000);

  await agents.until("wants 15 workers", ({ wantedWorkers }) => wantedWorkers === 15);
  const veteran = connectWorker(agents, "agent_loops", "veteran", true);
  await agents.submitAll("step", tasks(10_020));
  await until("the worker is retired", () => veteran.error, PATIENCE_MS);
  expect(veteran).toMatchObject({ leases: 10_000, error: "RETIRED" });
  await agents.until("has no worker", ({ workers }) => workers === 0);
  const crew = Array.from({ length: 16 }, (_, index) =>
    connectWorker(agents, "agent_loops", `w${index}`, false),
  );
  await agents.until("runs one task on each of 15", ({ running, queued }) => running === 15 && queued === 5);
  await until("the sixteenth is refused", () => crew.some(({ error }) => error === "TOO_MANY_WORKERS"));
  expect(Math.max(...crew.map(({ leases }) => leases))).toBe(1);
}

async function expectLimits(project) {
  for (const [profile, megabytes, percent] of [
    ["agent_loops", 1024, 20],
    ["services", 512, 10],
  ]) {
    const { breach } = await untilEvent(project, `rest/${profile}-cpu`, EventKind.LIMIT);
    expect(breach.limit).toBe(percent);
    await until(
      "it finds itself throttled",
      () => Number(project.lines(`rest-${profile}-cpu.notes`).at(-1)) < percent * 1.3,
    );
    const { message } = await untilEvent(project, `rest/${profile}-memory`, EventKind.FAILED);
    expect(message).toContain(
      `was killed for going over its limit of ${megabytes === 1024 ? "1.0 GB" : "512 MB"}`,
    );
  }
}

async function expectRestarts(project) {
  expect((await untilEvent(project, "rest/crashing", EventKind.PARKED)).message).toContain(
    "max_restarts of 5 in 5m",
  );
  const backoffs = (await project.events()).filter(({ kind }) => kind === EventKind.BACKOFF);
  const delaysOf = (path) =>
    backoffs
      .filter((event) => event.path === path)
      .map(({ message }) => /^restarts (?:in )?(.+?):/.exec(message)[1]);
  const [first, ...later] = delaysOf("rest/crashing");
  expect([first, ...later.map((delay) => Math.round(Math.log2(Number.parseFloat(delay))))]).toEqual([
    "at once",
    1,
    2,
    3,
    4,
  ]);
  // Its third delay would be 400 s.
  expect(delaysOf("rest/steep")[2]).toMatch(/^(4m[345]\ds|5m)$/);
}

async function expectHeartbeats(project) {
  const collector = project.client("heartbeat-collector", HeartbeatService);
  const sweepAfter = (number) =>
    until("a sweep has run", async () => {
      const { sweep } = await collector.getSweep({});
      return sweep.number > number && sweep;
    });
  const sweep = await sweepAfter((await sweepAfter(0n)).number);
  expect(durationMs(sweep.interval)).toBe(5000);
  await sweepAfter(sweep.number);
  expect((await untilEvent(project, "rest/silent", EventKind.FAILED)).message).toContain(
    "sent no heartbeat for 30s",
  );
  expect(project.log("rest/silent")).toBe("10\n");
}

async function expectShutdown(project) {
  await add(project, {
    lasting: { ...STUBBORN, stop: { timeout: "10m" } },
    stubborn: STUBBORN,
    rest: sleeper(),
  });
  const pool = poolOf(project, "async_workers");
  const worker = connectWorker(pool, "async_workers", "async", false);
  await pool.submitAll("wait", [null]);
  await until("the worker holds the task", () => worker.leases === 1);

  // The worker never finishes its task, and two children ignore SIGTERM.
  const events = [];
  const following = (async () => {
    for await (const batch of project.supervisor.watchEvents({})) events.push(...batch.events);
  })().catch(() => {});
  await until("the journal is being followed", () => events.length > 0);
  await project.ok("down");
  await following;
  const timeOf = (path, text) =>
    timestampMs(events.find((event) => event.path === path && event.message.includes(text)).time);
  const drainedMs = timeOf("rest", "is being stopped") - timeOf("", "shutting down because");
  expect(drainedMs).toBeGreaterThan(29_000);
  expect(timeOf("stubborn", "has not stopped within 10s")).toBeLessThan(
    timeOf("", "the shutdown has taken its 1m"),
  );
}

test("its budgets, strategies and overall caps take effect", { timeout: 600_000 }, async (context) => {
  const project = await start(context);
  const restart = { max_restarts: 100, max_backoff: 0 };
  const group = (strategy) => ({
    strategy,
    restart: "temporary",
    children: { before: sleeper(), middle: sleeper({ restart }), after: sleeper() },
  });
  await add(project, { core: group("core"), agent: group("agent"), service: group("service") });
  for (const [name, budget, restarts] of [
    ["core", 5, [0, 1, 0]],
    ["agent", 3, [0, 1, 1]],
    ["service", 5, [1, 1, 1]],
  ]) {
    const middle = `${name}/middle`;
    await project.untilReplaced(await project.kill(middle));
    await project.untilState(`${name}/after`, "running");
    const children = await project.children();
    expect(["before", "middle", "after"].map((each) => children[`${name}/${each}`].restarts)).toEqual(
      restarts,
    );
    for (let kills = 1; kills < budget; kills++) await project.untilReplaced(await project.kill(middle));
    await project.kill(middle);
    expect((await untilEvent(project, name, EventKind.FAILED)).message).toContain(
      `more than ${budget} restarts in 60s`,
    );
  }

  const steady = { command: forks(60) };
  const burst = { command: forks(50), restart: "temporary" };
  await add(project, { steady });
  await until("its processes are counted", async () =>
    (await project.metrics("supervisor")).includes('heartwood_limit_used{path="",resource="processes"} 61\n'),
  );
  await add(project, { steady, burst });
  expect((await untilEvent(project, "burst", EventKind.FAILED)).message).toMatch(
    /^was killed for going over the overall cap of 100: all together had 1\d\d processes/,
  );
  expect(await project.metrics("supervisor")).toContain(
    `heartwood_limit_allowed{path="",resource="memory"} ${8192 * MB}\n`,
  );

  // No test may fill 8 GB, so the cap on memory is shown at a smaller size. Heartwood's own services are outside it.
  const capped = (caps) => ({ isolation: { job_objects: { ...REFERENCE.isolation.job_objects, ...caps } } });
  const large = { command: hog("memory", 100), restart: "temporary" };
  await add(project, { steady, large }, capped({ max_memory_gb: 0.0625 }));
  expect((await untilEvent(project, "large", EventKind.LIMIT)).breach).toMatchObject({
    overall: true,
    limit: 64 * MB,
  });
  await add(project, { steady, extra: sleeper({ restart: "temporary" }) }, capped({ max_processes: 61 }));
  expect((await untilEvent(project, "extra", EventKind.FAILED)).message).toContain(
    "isolation.job_objects allows 61",
  );
  await add(project, { steady, free: { command: forks(50) } }, capped({ enabled: false }));
  await until("more than 100 processes run", () => project.processes().length > 112);
  expect(await project.metrics("supervisor")).not.toContain("heartwood_limit_allowed{");
  expect(
    (await project.events()).filter(({ path, kind }) => path === "steady" && kind === EventKind.FAILED),
  ).toEqual([]);

  await add(project, { crashing: { command: "exit 1", restart } });
  expect((await untilEvent(project, "/", EventKind.FAILED)).message).toContain(
    "more than 10 restarts in 60s",
  );
});

test("its pools, profiles, heartbeats, backoff and shutdown take effect", {
  timeout: 600_000,
}, async (context) => {
  const hogs = (limits, megabytes) => ({
    [`${limits}-cpu`]: { command: hog("cpu", 30), limits },
    [`${limits}-memory`]: { command: hog("memory", megabytes + 64), limits, restart: "temporary" },
  });
  const config = {
    rest: {
      max_restarts: 100,
      children: {
        ...hogs("agent_loops", 1024),
        ...hogs("services", 512),
        crashing: { command: "exit 1" },
        steep: { command: "exit 1", restart: { backoff_base: 20 } },
        silent: {
          command: "echo $HEARTWOOD_HEARTBEAT_INTERVAL; exec sleep 1000",
          heartbeat: true,
          restart: "temporary",
        },
      },
    },
  };
  const expectRunning = async (project) => {
    await add(project, config);
    await Promise.all(
      [expectPools, expectLimits, expectRestarts, expectHeartbeats].map((check) => check(project)),
    );
    await project.run("down", "--kill");
  };
  // The shutdown takes a minute, so it has an instance of its own.
  await Promise.all([start(context).then(expectShutdown), start(context).then(expectRunning)]);
});
