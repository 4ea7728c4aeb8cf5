import { expect, test } from "vitest";
import { Rig } from "../../../../test/simulation/rig.ts";
import { viewTree } from "../../tree/view.ts";
import { concerns, worstByPath } from "./problem.ts";
import { problemsOf } from "./rules.ts";
import { afterNote, EMPTY } from "./troubles.ts";

const MINUTE_MS = 60_000;
const POOL = { name: "p", isRemoved: false, dead: 0, lastDeath: "", stranded: 0, loss: "" };
const SWEEP = { components: [], gaps: [], isStalled: false, deadmanProblems: [] };
const CALM = {
  isShuttingDown: false,
  storage: [],
  dormant: new Map(),
  jobs: new Map([["never-ran", { troubles: [] }]]),
  pools: { value: [POOL] },
  sinks: { value: { sinks: [{ index: 0, waiting: 0, problem: "" }], storeProblem: "" } },
  sweep: { value: SWEEP },
  gateway: { value: {} },
  runAt: () => ({}),
  survivors: [],
};

/** The real tree, with these children. `prepare` may make some of them slow or broken first. */
function treeWith(children, prepare = () => {}) {
  const histories = new Map();
  const lookUp = () => ({ message: "failed", lastLines: [] });
  const rig = new Rig({
    effect({ note }) {
      const node = note && rig.tree.nodes.get(note.path);
      if (node)
        histories.set(note.path, afterNote(histories.get(note.path) ?? EMPTY, note, node, rig.nowMs, lookUp));
    },
  });
  prepare(rig);
  rig.configure({ children });
  const problems = (facts) => {
    const { tree, nowMs } = rig;
    return problemsOf({
      ...CALM,
      tree,
      nowMs,
      wallMs: nowMs,
      views: viewTree(tree, nowMs),
      histories,
      ...facts,
    });
  };
  return {
    rig,
    problems,
    found: (facts) => problems(facts).map(({ kind, path }) => `${kind} ${path}`),
    exit: (path, code = 1) => rig.tell(path, { type: "ended", exit: { kind: "code", code } }),
    ask: (type, path) => rig.send({ type, path, what: "it was asked for" }),
  };
}

const program = (keys) => ({ command: "x", ...keys });

test("a single restart, a stop by hand, a disabled child and a good end are no problem", () => {
  const { found, exit, ask, rig } = treeWith({
    once: program(),
    stopped: program(),
    off: program({ enabled: false }),
    ends: program({ restart: "transient" }),
    asked: program({ stdin: "attach" }),
  });
  exit("once");
  exit("ends", 0);
  ask("stop", "stopped");
  expect(found()).toEqual([]);
  rig.wait(60 * MINUTE_MS);
  expect(found()).toEqual([]);
});

test("a child is a problem while it keeps failing, is parked and is on trial, and then no longer", () => {
  const { found, exit, rig } = treeWith({ a: program({ restart: { max_restarts: 2 } }) });
  exit("a");
  exit("a");
  expect(found()).toEqual(["restarting a"]);
  rig.wait(2000);
  exit("a");
  expect(found()).toEqual(["parked a"]);
  rig.wait(MINUTE_MS);
  expect(found()).toEqual(["on_trial a"]);
  rig.wait(MINUTE_MS);
  expect(found()).toEqual([]);
});

test("a child that failed before it was ready is a problem until it is ready", () => {
  const { found, exit, rig } = treeWith({ a: program({ ready: { tcp: 80 } }) }, ({ slow }) => slow.add("a"));
  expect(found()).toEqual([]);
  exit("a");
  expect(found()).toEqual(["restarting a"]);
  rig.tell("a", { type: "ready" });
  expect(found()).toEqual([]);
});

test("a start by hand that joins a retry forgives the failures before it", () => {
  const { found, exit, ask, rig } = treeWith({ a: program() }, ({ slow }) => slow.add("a"));
  for (let count = 0; count < 3; count++) {
    exit("a");
    rig.wait(4000);
  }
  ask("start", "a");
  rig.tell("a", { type: "ready" });
  expect(found()).toEqual([]);
});

test("a child that has failed for good is a problem until a person stops or starts it", () => {
  const { found, exit, ask } = treeWith({ a: program({ restart: "temporary" }) });
  for (const verb of ["start", "stop"]) {
    exit("a");
    expect(found()).toEqual(["failed a"]);
    ask(verb, "a");
    expect(found()).toEqual([]);
  }
});

test("a set-up step that hangs is a problem after a minute, with what waits for it, and an incident after ten", () => {
  const { problems, found, rig } = treeWith({ step: program({ ready: "exit" }), web: program() });
  const incidents = () => problems().flatMap(({ path, needsIncident }) => (needsIncident ? path : []));
  rig.wait(MINUTE_MS - 1);
  expect(found()).toEqual([]);
  rig.wait(1);
  expect([found(), incidents()]).toEqual([["blocked step", "blocked web"], []]);
  rig.wait(9 * MINUTE_MS);
  expect(incidents()).toEqual(["step"]);
});

const FATAL = { ready: { tcp: 80, timeout: "1h" }, restart: { fatal_exit_codes: [78] } };
const slowly =
  (...paths) =>
  ({ slow }) => {
    for (const path of paths) slow.add(path);
  };

test("what waits for a parked child, also through others, is a problem at once and never an incident", () => {
  const { problems, found, exit, rig } = treeWith(
    {
      db: program(FATAL),
      api: program({ depends_on: ["db"] }),
      web: { depends_on: ["api"], children: { a: program() } },
      free: program(),
    },
    slowly("db"),
  );
  expect(found()).toEqual([]);
  exit("db", 78);
  expect(found()).toEqual(["parked db", "blocked api", "blocked web"]);
  expect(problems().filter((problem) => concerns(problem, "web/a"))).toMatchObject([
    { text: "web cannot start, because db is parked: it is waiting for api, which it depends on" },
  ]);
  rig.wait(20 * MINUTE_MS);
  expect(problems().filter(({ needsIncident }) => needsIncident)).toEqual([]);
});

test("what comes after a set-up step that has failed for good is a problem until the step is tried again", () => {
  const step = program({ ready: "exit", restart: "temporary", replicas: 2 });
  const { found, exit, ask } = treeWith({ step, web: program() });
  exit("step.2");
  expect(found()).toEqual(["failed step.2", "blocked web"]);
  ask("start", "step.2");
  expect(found()).toEqual([]);
});

test("a parked dependency counts though the child first waits for one that is only slow", () => {
  const { found, exit, ask, rig } = treeWith(
    { cache: program(FATAL), db: program(FATAL), web: program({ depends_on: ["cache", "db"] }) },
    slowly("db"),
  );
  exit("db", 78);
  rig.slow.add("cache");
  ask("restart", "cache");
  expect(viewTree(rig.tree, rig.nowMs).find(({ node }) => node.spec.path === "web").waitsFor).toBe("cache");
  expect(found()).toEqual(["parked db", "blocked web"]);
});

test("a dependency with replicas fails with its last replica, and a supervisor with any child", () => {
  const web = program({ depends_on: ["db"] });
  const replicas = treeWith({ db: program({ ...FATAL, replicas: 2 }), web }, slowly("db.1", "db.2"));
  replicas.exit("db.1", 78);
  expect(replicas.found()).toEqual(["parked db.1"]);
  replicas.exit("db.2", 78);
  expect(replicas.found()).toContain("blocked web");
  const children = { a: program(FATAL), b: program(FATAL) };
  const group = treeWith({ db: { children }, web }, slowly("db/a", "db/b"));
  group.exit("db/a", 78);
  expect(group.found()).toEqual(["parked db/a", "blocked web"]);
});

test.each([
  ["rest_for_one", ["parked db", "blocked app/g/a", "blocked app/web"]],
  ["one_for_one", ["parked db", "blocked app/g/a"]],
])("under %s, a wait for one's turn counts only if a failure keeps it from ending", (strategy, wanted) => {
  const g = { children: { a: program({ depends_on: ["db"] }), b: program(FATAL) } };
  const { found, exit } = treeWith(
    { db: program(FATAL), app: { strategy, children: { g, web: program() } } },
    slowly("db", "app/g/b"),
  );
  exit("db", 78);
  expect(found()).toEqual(wanted);
});

test("a replacement is a problem once it has been starting or waiting for a minute, or has failed", () => {
  const server = program({ replace: "start_first", ready: "heartbeat" });
  const { found, exit, ask, rig } = treeWith({ a: server, b: server });
  rig.slow.add("a");
  ask("restart", "a");
  ask("restart", "b");
  rig.wait(MINUTE_MS - 1);
  expect(found()).toEqual([]);
  rig.wait(1);
  expect(found()).toEqual(["blocked a", "blocked b"]);
  exit("a+");
  expect(found()).toEqual(["replacement_failed a"]);
  ask("restart", "a");
  rig.tell("a+", { type: "ready" });
  expect(found()).toEqual([]);
});

test("a halted roll is a problem until it is undone", () => {
  const replicas = (command) => ({ w: { command, replicas: 2, restart: { max_restarts: 0 } } });
  const { found, rig } = treeWith(replicas("good"));
  rig.refusals.set("w.1", 1);
  rig.configure({ children: replicas("bad") });
  expect(found()).toEqual(["parked w.1", "roll_halted w"]);
  rig.configure({ children: replicas("good") });
  rig.wait(1000);
  expect(found()).toEqual([]);
});

test("what a run, a pool, a job, a sink or the disk has wrong is listed, the worst first", () => {
  const { found } = treeWith({ a: program(), b: program() });
  const runs = { a: { concern: "its heartbeat is late" }, b: { breach: "uses too much" } };
  expect(
    found({
      runAt: (path) => runs[path] ?? {},
      pools: { value: [{ ...POOL, failure: "no module", dead: 1, stranded: 2, loss: "3 are gone" }] },
      jobs: new Map([["j", { troubles: [{ kind: "job_hung", cause: "hangs" }] }]]),
      sinks: { value: { sinks: [{ index: 0, waiting: 1, problem: "refused" }], storeProblem: "" } },
      storage: ["the disk is full"],
    }),
  ).toEqual([
    "disk_full system/supervisor",
    "pool_failing pools/p",
    "tasks_lost pools/p",
    "sink_failing system/restart-manager",
    "dead_tasks pools/p",
    "stranded_tasks pools/p",
    "job_hung jobs/j",
    "over_limit b",
    "degraded a",
  ]);
});

test.each([
  ["pools", "pool-manager"],
  ["sinks", "restart-manager"],
  ["sweep", "heartbeat-collector"],
  ["gateway", "gateway"],
])("that the %s cannot be read is a problem", (reading, service) => {
  const { found } = treeWith({ a: program() });
  expect(found({ [reading]: { failure: "does not answer" } })).toEqual([`service_down system/${service}`]);
});

test("heartbeats that cannot be judged are one problem, which hides every child's state, unless the gateway is the cause", () => {
  const { found, problems } = treeWith({ a: program() });
  const overdue = ["a", "b", "c", "d", "e"];
  expect(found({ overdue })).toEqual(["heartbeats_overdue system/heartbeat-collector"]);
  const [problem] = problems({ overdue });
  expect([problem.text, concerns(problem, "e")]).toEqual([
    expect.stringContaining("a, b, c and 2 more"),
    true,
  ]);
  expect(found({ overdue, gateway: { failure: "does not answer" } })).toEqual([
    "service_down system/gateway",
  ]);
});

test("a gateway that is down is a problem of what is heard through it, and of nothing else", () => {
  const { problems } = treeWith({ a: program() });
  const [problem] = problems({
    gateway: { failure: "does not answer" },
    heartbeatPaths: ["app/agent.1"],
    watchedJobs: ["backup"],
  });
  const scopes = ["/", "app", "app/agent", "app/agent.1", "jobs", "jobs/backup"];
  const others = ["app/db", "jobs/local", "pools", "system/pool-manager"];
  expect([...scopes, ...others].filter((scope) => concerns(problem, scope))).toEqual(scopes);
});

test("a sibling that is taken down again and again is blocked, once that has lasted", () => {
  const children = { a: program(), b: program() };
  const { found, rig, exit } = treeWith({ app: { strategy: "one_for_all", children } });
  const crashes = (count) => {
    for (let left = count; left > 0; left--) {
      rig.wait(20_000);
      exit("app/a");
    }
  };
  crashes(3);
  expect(found()).toEqual(["restarting app/a"]);
  crashes(1);
  expect(found()).toEqual(["restarting app/a", "blocked app/b"]);
  rig.wait(20_000);
  expect(found()).toEqual([]);
});

test("a path has the problems under it, those that hold it down, and those that hide its state", () => {
  const has = (scope, path, kind, holdsSubtree) => concerns({ path, kind, holdsSubtree }, scope);
  expect([
    has("app", "app/w.1", "parked"),
    has("app/w", "app", "parked", true),
    has("app", "system/heartbeat-collector", "service_down"),
    has("pools/p", "system/pool-manager", "service_down"),
  ]).not.toContain(false);
  expect([
    has("app", "apple", "parked"),
    has("app/w", "app", "escalated"),
    has("app", "system/pool-manager", "service_down"),
  ]).not.toContain(true);
});

test("a group is as bad as the worst thing under it", () => {
  const worst = worstByPath([
    { path: "app/w.2", kind: "parked" },
    { path: "app/db", kind: "degraded" },
  ]);
  expect(["/", "app", "app/w", "app/db"].map((path) => worst.get(path).worst.kind)).toEqual([
    "parked",
    "parked",
    "parked",
    "degraded",
  ]);
});

test("connections that wait on a held socket are a problem, whether the child runs or is on its way back", () => {
  const { problems, exit } = treeWith({ web: program({ listen: 80 }) });
  const withFault = (fault) =>
    problems({
      runAt: (path) => (path === "web" ? { socketFault: { name: "127.0.0.1:80", ...fault } } : {}),
    });
  expect(withFault({ kind: "stalled", waitedMs: 2000 })).toMatchObject([
    { kind: "not_accepting", needsIncident: false },
  ]);
  expect(withFault({ kind: "stalled", waitedMs: 30_000 })).toMatchObject([{ needsIncident: true }]);
  expect(withFault({ kind: "lost" })).toMatchObject([{ kind: "socket_lost" }]);
  exit("web");
  exit("web");
  expect(withFault({ kind: "stalled", waitedMs: 2000 }).at(-1).text).toBe(
    "web keeps connections to 127.0.0.1:80 waiting while it is backing off",
  );
});

test("a rest is no problem, nor is waiting for one, until a child has done nothing else for a day", () => {
  const { found, exit, rig } = treeWith({
    a: program({ rest: { exit_codes: [75], for: "1h" } }),
    b: program({ depends_on: ["a"] }),
    c: program(),
  });
  rig.send({ type: "stop_for", path: "c", forMs: 7 * 24 * 60 * MINUTE_MS, what: "it was asked for" });
  for (let hour = 0; hour < 24; hour++) {
    exit("a", 75);
    if (hour === 0) exit("b");
    rig.wait(30 * MINUTE_MS);
    expect(found()).toEqual([]);
    rig.wait(30 * MINUTE_MS);
  }
  expect(found()).toEqual(["long_rest a"]);
  exit("a", 75);
  expect(found()).toEqual(["long_rest a"]);
  rig.wait(65 * MINUTE_MS);
  expect(found()).toEqual([]);
  exit("a", 75);
  expect(found()).toEqual([]);
});

test("stalls that are too far apart to spend a budget are a problem by the third, until a run gets somewhere", () => {
  const { found, rig } = treeWith({ a: program() });
  const timeoutMs = 20 * MINUTE_MS;
  for (let stalls = 0; stalls < 3; stalls++) {
    rig.wait(timeoutMs);
    expect(found()).toEqual([]);
    rig.tell("a", { type: "faulted", fault: { kind: "stalled", timeoutMs, lacking: "no new output" } });
  }
  rig.wait(timeoutMs);
  expect(found()).toEqual(["stalling a"]);
  rig.wait(timeoutMs);
  expect(found()).toEqual([]);
});

test("a loop of self-restarts is a problem through its delays, until a person restarts the child", () => {
  const { found, ask, rig } = treeWith({ a: program() });
  for (let restarts = 1; restarts <= 30; restarts++) {
    rig.tell("a", { type: "own_restart" });
    expect(found()).toEqual(restarts < 5 ? [] : ["restart_loop a"]);
    while (!rig.isLive("a")) rig.wait(1000);
  }
  ask("restart", "a");
  expect(found()).toEqual([]);
});

test("a replica that keeps failing is not hidden when a failing sibling takes its program down", () => {
  const { found, exit } = treeWith({
    g: {
      strategy: "rest_for_one",
      max_restarts: 99,
      children: { a: program(), w: program({ replicas: 2 }) },
    },
  });
  exit("g/w.1");
  exit("g/w.1");
  exit("g/a");
  exit("g/a");
  expect(found()).toEqual(["restarting g/a", "blocked g/w"]);
});

test("a roll that has waited a minute for a child that is still starting is a problem", () => {
  const children = (command) => ({
    db: program({ ready: { tcp: 80, timeout: "1h" } }),
    w: { command, replicas: 2, depends_on: ["db"] },
  });
  const { rig, found, ask } = treeWith(children("old"));
  rig.slow.add("db");
  ask("restart", "db");
  rig.configure({ children: children("new") });
  expect(found()).toEqual([]);
  rig.wait(MINUTE_MS);
  expect(found()).toEqual(["blocked db", "outdated w"]);
  rig.tell("db", { type: "ready" });
  rig.wait(2000);
  expect(found()).toEqual([]);
});
