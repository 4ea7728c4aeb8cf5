// Limits without a cgroup. test/machines/cgroups.test.ts has the other path.
import { readFileSync } from "node:fs";
import { getPriority } from "node:os";
import { toJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { IncidentKind, IncidentState, RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { EventKind, EventSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleeper, untilFile } from "../support/children.ts";
import { expectHogsHeld, forks, HOG_FILES, HOGS, hog, MB, once, pythonFolder } from "../support/hogs.ts";
import { poolOf, sized } from "../support/pools.ts";
import { isAlive, kill, statOf } from "../support/processes.ts";
import { needProgram, needRoot } from "../support/programs.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const TASKS = `
export async function grow() {
  const kept = [];
  for (let i = 0; i < 50; i++) kept.push(Buffer.alloc(4 << 20, 1));
  await new Promise((resolve) => setTimeout(resolve, 60_000));
  return kept.length;
}`;

async function create(context, config, files = {}) {
  const python = pythonFolder(context);
  const project = await Project.create(config, { ...HOG_FILES, ...files });
  Object.assign(project.env, { HEARTWOOD_CGROUP: "none", PATH: `${python}:${project.env.PATH}` });
  return project;
}

const breachesOf = async (project, path) =>
  (await project.events()).filter((event) => event.kind === EventKind.LIMIT && event.path === path);

const untilBreach = (project, path) =>
  until(`${path} has breached a limit`, async () => (await breachesOf(project, path))[0]);

const untilIncident = (project, path, state) =>
  until(`the incident of ${path} is ${IncidentState[state]}`, async () => {
    const client = project.client("restart-manager", RestartService);
    const { incidents } = await client.listIncidents({ path });
    return incidents.find((each) => each.kind === IncidentKind.LIMIT_BREACHED && each.state === state);
  });

const isPaused = (pid) => statOf(pid)?.[0] === "T";

test("each hog is held to its limit beside an undisturbed sibling, and each breach is told everywhere", async (context) => {
  const config = {
    restart: { recovery_timeout: "1s" },
    children: {
      ...HOGS,
      warned: { command: hog("memory", 60), limits: { max_memory_mb: 32, on_limit: "warn" } },
      gentle: {
        command: once(`trap 'echo graceful > stopped; exit' TERM; ${forks(6)}`),
        limits: { max_processes: 3, on_limit: "restart" },
      },
      // No one process is at the limit.
      spread: {
        command: once(`${hog("handles", 20)} & ${hog("handles", 20)}; wait`),
        limits: { max_handles: 40 },
      },
    },
    jobs: { nightly: { command: `test -e mended || ${hog("memory", 100)}`, limits: { max_memory_mb: 32 } } },
    worker_pools: {
      greedy: {
        module: "./tasks.mjs",
        ...sized(1),
        max_attempts: 1,
        limits: { max_memory_mb: 150, on_limit: "restart" },
      },
    },
  };
  const project = await create(context, config, { "tasks.mjs": TASKS });
  await project.up();
  const task = poolOf(project, "greedy").run("grow");
  const job = project.run("job", "run", "nightly", "--wait");
  const breaches = await expectHogsHeld({
    events: async () => (await project.events()).map((event) => toJson(EventSchema, event)),
    children: async () => (await project.json("status")).children,
    lines: (name) => project.lines(name),
  });

  const { message, breach } = breaches.memory;
  expect(message).toMatch(/^was killed for going over its limit of 64 MB: it used \d+ MB of memory$/);
  expect(await project.ok("why", "memory")).toContain(`restarted because it ${message}`);
  const metrics = await project.metrics("supervisor");
  for (const line of [
    'heartwood_limit_breaches_total{path="memory",resource="memory"} 1',
    'heartwood_limit_breaches_total{path="sibling",resource="memory"} 0',
    `heartwood_limit_allowed{path="memory",resource="memory"} ${64 * MB}`,
    `heartwood_limit_breach_measured{path="memory",resource="memory"} ${breach.measured}`,
    'heartwood_limit_used{path="handles",resource="handles"} 50',
  ])
    expect(metrics).toContain(`${line}\n`);
  expect(await untilIncident(project, "memory", IncidentState.RESOLVED)).toMatchObject({
    cause: `memory ${message}`,
    owner: "team-hogs",
  });

  expect((await untilBreach(project, "spread")).message).toMatch(
    /^was killed .* of 40: it had \d+ handles open$/,
  );
  expect((await untilBreach(project, "gentle")).message).toMatch(
    /^was stopped for going over its limit of 3:/,
  );
  await project.untilChild("gentle", "is restarted", ({ restarts }) => restarts === 1);
  expect(project.lines("stopped")).toEqual(["graceful"]);

  // A breach that lasts is told once, and its incident stays open.
  await untilIncident(project, "warned", IncidentState.OPEN);
  expect(await breachesOf(project, "warned")).toHaveLength(1);
  expect(await project.ok("why", "warned")).toMatch(/is over its limit of 32 MB: it used \d+ MB of memory/);
  const warned = await project.child("warned");
  expect(warned).toMatchObject({
    restarts: 0,
    detail: expect.stringContaining("is over its limit of 32 MB"),
  });

  // The worker left gracefully, and its task still pays.
  expect(await task).toMatchObject({
    state: "dead",
    error: { message: expect.stringContaining("its worker was stopped for going over its limit of 150 MB") },
  });
  await untilIncident(project, "pools/greedy", IncidentState.OPEN);

  expect((await job).code).toBe(1);
  await untilIncident(project, "jobs/nightly", IncidentState.OPEN);
  project.write("mended", "");
  await project.ok("job", "run", "nightly", "--wait");
  await untilIncident(project, "jobs/nightly", IncidentState.RESOLVED);

  const report = await project.json("doctor");
  expect(report).toMatchObject({ running: true, host: expect.stringContaining("HEARTWOOD_CGROUP is none") });
  expect(report.limits.map(({ key, means }) => `${key} ${means}`)).toEqual([
    "max_memory_mb MEANS_SAMPLING",
    "max_cpu_percent MEANS_PAUSING",
    "max_handles MEANS_SYSTEM",
    "max_processes MEANS_SAMPLING",
    "isolation.job_objects MEANS_SAMPLING",
  ]);
});

/** Like su and script, it stops itself on news of its child's pause, which reaches it only afterwards. */
const WRAPPER = `
import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
if os.fork() == 0: os.execvp(sys.argv[1], sys.argv[1:])
while True:
    signal.sigwait([signal.SIGCHLD])
    time.sleep(0.01)
    signal.sigtimedwait([signal.SIGCHLD], 0)
    os.kill(os.getpid(), signal.SIGSTOP)
`;

test("a throttled child is never left frozen, and its limits survive adoption and follow a reload", async (context) => {
  const config = (limits, later) => ({
    children: {
      spinner: {
        command: `setsid ${hog("cpu", 600)} & exec python3 -IS wrapper.py ${hog("cpu", 600)}`,
        limits,
      },
      later: { command: `${untilFile("grow")}; ${hog("memory", 60)}`, restart: "temporary", limits: later },
    },
  });
  const project = await create(context, config({ max_cpu_percent: 2 }), { "wrapper.py": WRAPPER });
  await project.up();
  const before = await project.children();
  const spinners = await until("both spinners run", () => {
    const pids = project
      .processes()
      .filter(
        (pid) => pid !== before.spinner.pid && readFileSync(`/proc/${pid}/comm`, "utf8") === "python3\n",
      );
    return pids.length === 2 && pids;
  });

  // With the launcher frozen no supervisor can follow, so only the kernel can wake them.
  const { pid, launcherPid } = await project.supervisor.getInstance({});
  kill(launcherPid, "SIGSTOP");
  await until("the supervisor is caught in a pause", async () => {
    kill(pid, "SIGSTOP");
    await until("it has stopped", () => isPaused(pid));
    if (spinners.every(isPaused)) return true;
    kill(pid, "SIGCONT");
    return false;
  });
  kill(pid);
  await until("the spinners run again", () => !spinners.some(isPaused));
  kill(launcherPid, "SIGCONT");
  await project.untilReplaced(before["system/supervisor"]);
  await until("the next supervisor throttles them", () => spinners.every(isPaused));

  project.configure(config(undefined, { max_memory_mb: 32 }));
  const { changes } = await project.json("reload");
  expect(changes.map(({ path, kind, keys }) => [path, kind, ...keys])).toEqual([
    ["spinner", "CHANGE_KIND_UPDATED", "limits"],
    ["later", "CHANGE_KIND_UPDATED", "limits"],
  ]);
  project.write("grow", "");
  const pauses = [];
  await until("the new limit is enforced", async () => {
    pauses.push(...spinners.filter(isPaused));
    return (await breachesOf(project, "later")).length > 0;
  });
  expect(pauses).toEqual([]);
  await until("their wrapper runs too", () => !isPaused(before.spinner.pid));
  expect(await project.child("spinner")).toMatchObject({ pid: before.spinner.pid });

  project.configure(config({ max_cpu_percent: 2 }));
  await project.ok("reload");
  await until("they are throttled again", () => spinners.every(isPaused));
  await project.ok("stop", "spinner");
  expect(spinners.filter(isAlive)).toEqual([]);
  expect((await project.supervisor.explainChild({ path: "spinner" })).lastRun.endReason).toContain("SIGTERM");
});

/** Each step takes 150 ms of CPU, which at its limit would take 15 s. */
const PLODDER = `
import http.server, os, sys, time, urllib.request
def step():
    end = time.process_time() + 0.15
    while time.process_time() < end: pass
    print("step", flush=True)
class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        step()
        self.send_response(200)
        self.end_headers()
if sys.argv[1] == "serve": http.server.HTTPServer(("127.0.0.1", int(sys.argv[2])), Health).serve_forever()
for _ in range(200):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(os.environ["HEARTWOOD_PING_URL"]).close()
    step()
`;

test("throttling makes no child look silent, unhealthy or slow to start", async (context) => {
  const limits = { max_cpu_percent: 1 };
  const project = await create(
    context,
    ({ port }) => ({
      children: {
        beats: {
          command: "python3 plodder.py beat",
          limits,
          ready: { heartbeat: true, timeout: "8s" },
          heartbeat: { interval: "500ms", timeout: "6s" },
        },
        serves: {
          command: `python3 plodder.py serve ${port + 20}`,
          limits,
          ready: { tcp: port + 20, timeout: "8s" },
          health: { http: `http://127.0.0.1:${port + 20}/`, interval: "10ms", timeout: "5s", failures: 1 },
        },
      },
    }),
    { "plodder.py": PLODDER },
  );
  await project.up();
  for (const path of ["beats", "serves"]) {
    const { pid } = await project.untilState(path, "running");
    await until(`${path} is throttled`, () => isPaused(pid));
  }
  const steps = (path) => project.log(path).match(/^step$/gm)?.length ?? 0;
  const [beats, serves] = [steps("beats"), steps("serves")];
  await until("both go on", () => steps("beats") >= beats + 2 && steps("serves") >= serves + 2);
  expect((await project.events()).filter(({ kind }) => kind === EventKind.FAILED)).toEqual([]);
});

test("priority and affinity are in force from the first fork, and a refusal is one warning", async (context) => {
  needRoot(context);
  const setpriv = needProgram(context, "setpriv");
  const cores = /^Cpus_allowed_list:\s+(.*)$/m.exec(readFileSync("/proc/self/status", "utf8"))[1];
  const [first, last] = [/^\d+/, /\d+$/].map((end) => end.exec(cores)[0]);
  const reporter = (keys) => ({
    command:
      "(nice; grep Cpus_allowed_list /proc/self/status | cut -f2) > $HEARTWOOD_PATH.notes; exec sleep 1000",
    ...keys,
  });
  const children = {
    low: reporter({ priority: "idle", affinity: "critical" }),
    listed: reporter({ affinity: [Number(last), 1023] }),
    nowhere: reporter({ affinity: [1023] }),
    high: reporter({ priority: "high", replicas: 2 }),
    odd: { command: ["env"], env: { "a.b": "c d" }, priority: "idle", restart: "temporary" },
    missing: { command: ["no-such-program"], priority: "idle", restart: "temporary" },
  };
  const project = await create(context, { children });
  const up = [process.execPath, CLI, "up", "-d", "--port", String(project.port)];
  await project.spawnProgram(setpriv, ["--bounding-set", "-sys_nice", ...up]).done;
  const notes = (path) =>
    until(`${path} has reported`, () => project.lines(`${path}.notes`)[1] && project.lines(`${path}.notes`));
  const own = String(getPriority());
  expect(await notes("low")).toEqual(["19", first]);
  expect(await notes("listed")).toEqual([own, last]);
  expect(await notes("nowhere")).toEqual([own, cores]);
  expect([await notes("high.1"), await notes("high.2")]).toEqual([
    [own, cores],
    [own, cores],
  ]);
  await project.untilState("odd", "exited");
  expect(project.log("odd")).toContain("a.b=c d\n");
  expect(project.log("odd")).not.toMatch(/HEARTWOOD_(GATE=|CARRIED)/);
  expect((await project.child("missing")).detail).toContain("no-such-program was not found on the PATH");
  const warnings = (await project.events()).filter(({ message }) => message.startsWith("Heartwood may"));
  expect(warnings.map(({ message }) => message)).toEqual([
    expect.stringContaining("none of the cores 1023"),
    expect.stringContaining("may not give every child its priority"),
  ]);
  // This command could raise a priority, and the instance cannot.
  expect(await project.ok("doctor")).toMatch(/^priority +partly .*may not give every child its priority/ms);

  const low = await project.child("low");
  project.configure({ children: { ...children, low: { ...children.low, priority: "below_normal" } } });
  expect((await project.json("reload")).changes).toEqual([
    { path: "low", kind: "CHANGE_KIND_RESTARTED", keys: ["priority"] },
  ]);
  await project.untilReplaced(low);
});

test("doctor answers with nothing running, and fails for a broken config", async () => {
  const project = await Project.create(undefined);
  const report = await project.json("doctor");
  expect(report.running).toBeFalsy();
  expect(report.limits).toHaveLength(5);
  expect(report.promises).toHaveLength(5);
  project.configure({ children: { web: sleeper({ limits: "nonesuch" }) } });
  const { code, stdout } = await project.run("doctor");
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^config +no /m)]);
});
