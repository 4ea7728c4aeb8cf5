import { expect, test } from "vitest";
import { CONFIG, countersOf, DAMAGES, expectLogToGrow, killHeartwood } from "../support/damage.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const TEST_MS = 600_000;
const SERVICES = ["supervisor", "restart-manager", "heartbeat-collector", "pool-manager", "gateway"];
const SMALL = [
  "secret",
  "token",
  "id",
  "instance.json",
  "lock",
  ".gitignore",
  "launcher.log",
  "stamps/pool-manager.db",
];
const ONLY_REMOVABLE = ["logs", "pipes", "stamps", "router.sock", "."];
const DATABASES = SERVICES.flatMap((name) => [`${name}.db`, `${name}.db-wal`]);

async function start() {
  const project = await Project.start({ ...CONFIG, worker_pools: { outside: {} } });
  // The gateway makes its database for the first one-way command.
  await project.ok("send", "counter", "hello", "--no-wait");
  return project;
}

async function submit(project) {
  return (await project.ok("task", "submit", "outside", "echo", "--delay", "1d")).trim();
}

/** Whatever was damaged, one copy of the child runs, and a task is either still there or its loss is a problem. */
async function expectToHold(project, what, id) {
  await until(
    `the secret is sound and hidden after ${what}`,
    () =>
      /^[\w-]{43}\n$/.test(project.read(".heartwood/secret")) &&
      project.lines(".heartwood/.gitignore").includes("*"),
  );
  const { stdout } = await until(`only losses are wrong after ${what}`, async () => {
    const result = await project.run("check", "--json");
    return (
      JSON.parse(result.stdout).problems.every(({ kind }) => kind === "PROBLEM_KIND_STATE_LOST") && result
    );
  });
  await expectLogToGrow(project);
  const task = await project.run("task", "get", id);
  if (task.code !== 0) expect(stdout, `${what}: ${task.stderr}`).toContain("pool-manager.db");
  DAMAGES.removed(project.path(".heartwood/damaged"));
  return task.code === 0;
}

function filesFor(damage) {
  return [...DATABASES, ...SMALL, ...(damage === "removed" ? ONLY_REMOVABLE : [])];
}

async function damageWhileRunning(damage) {
  const project = await start();
  const counters = countersOf(project);
  for (const name of filesFor(damage)) {
    const what = `${name} was ${damage}`;
    const id = await submit(project);
    const owner = SERVICES.find((each) => each !== "supervisor" && name.startsWith(`${each}.db`));
    // Only a new gateway can make its socket again.
    const service = name === "router.sock" ? "gateway" : owner;
    const before = await project.children();
    const path = project.path(`.heartwood/${name}`);
    const isHarmed = damage === "removed" || project.read(`.heartwood/${name}`) !== "";
    DAMAGES[damage](path);
    const restarted = name === "." ? SERVICES.slice(1) : isHarmed && service ? [service] : [];
    for (const each of restarted)
      await project.untilReplaced(before[`system/${each}`]).catch((cause) => {
        throw new Error(`${each} was not replaced after ${what}`, { cause });
      });
    const isKept = await expectToHold(project, what, id);
    if (damage === "removed" || service !== "pool-manager") expect(isKept, what).toBe(true);
    expect(countersOf(project), what).toEqual(counters);
  }
  await project.untilReplaced(await project.kill("system/supervisor"));
  await expectLogToGrow(project);
  expect(countersOf(project)).toEqual(counters);
}

async function damageAfter(how, damage) {
  const project = await start();
  // The files of a group belong to different readers, so each is still met by itself.
  const groups = [
    ...["", "-wal"].map((end) => SERVICES.map((name) => `${name}.db${end}`)),
    ["secret", "lock", ".gitignore", "stamps/pool-manager.db"],
    ["token", "id", "launcher.log"],
    ["instance.json", ...(damage === "removed" ? ONLY_REMOVABLE.slice(0, -1) : [])],
  ];
  for (const names of groups) {
    const id = await submit(project);
    if (how === "down") await project.ok("down");
    else await killHeartwood(project);
    for (const name of names) DAMAGES[damage](project.path(`.heartwood/${name}`));
    await project.ok("up", "-d", "--port", String(project.port));
    const isKept = await expectToHold(project, `${names} were ${damage}`, id);
    if (!names[0].includes(".db")) expect(isKept).toBe(true);
  }
  await project.ok("down", "--kill");
  expect(project.processes()).toEqual([]);
}

/** They mostly wait, so each kind of damage has an instance of its own at the same time. */
async function forEachDamage(work) {
  const results = await Promise.allSettled(Object.keys(DAMAGES).map(work));
  for (const { reason } of results) if (reason) throw reason;
}

test("each file is damaged while Heartwood runs, and no child restarts", { timeout: TEST_MS }, () =>
  forEachDamage(damageWhileRunning),
);

test.for(["a kill", "down"])(
  "each file is damaged after %s, and up runs one copy",
  { timeout: TEST_MS },
  (how) => forEachDamage((damage) => damageAfter(how, damage)),
);
