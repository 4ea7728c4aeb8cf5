import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Status } from "../../lib/rpc/errors.ts";
import { editDatabase } from "../support/database.ts";
import { createPools, inEachType, POOL_TYPES, poolOf, sized, startPools } from "../support/pools.ts";
import { isAlive, kill } from "../support/processes.ts";
import { cannotRun, needRoot } from "../support/programs.ts";
import { until } from "../support/until.ts";

/** Runs a scenario in each type's pool, side by side. */
const inEach = (project, scenario) =>
  Promise.all(POOL_TYPES.map((type) => scenario(poolOf(project, type), type)));

test("a task whose worker is killed is tried again, and has one outcome", async () => {
  const project = await startPools(inEachType(() => sized(1)));
  await inEach(project, async (pool, type) => {
    const held = await pool.begin("hold", type);
    kill(held.pid);
    held.open();
    const task = await pool.wait(held.id);
    expect(task).toMatchObject({ state: "succeeded", attempts: 2 });
    expect(project.lines(type).map(Number)).toEqual([held.pid, task.result]);
  });
});

/** Kills the supervisor and a busy worker, and edits the worker's record before the next supervisor reads it. */
async function killBoth(change) {
  const project = await startPools({ prefork: sized(1) });
  const pool = poolOf(project, "prefork");
  const held = await pool.begin("hold", "gate");
  const { pid, launcherPid } = await project.supervisor.getInstance({});
  kill(launcherPid, "SIGSTOP");
  for (const each of [pid, held.pid]) kill(each);
  await until("the supervisor and the worker have ended", () => ![pid, held.pid].some(isAlive));
  const sql = `${change} WHERE kind = 'run' AND value ->> '$.recipe.path' LIKE 'pools/%'`;
  expect(editDatabase(project.path(".heartwood/supervisor.db"), sql)).toBe(1);
  kill(launcherPid, "SIGCONT");
  held.open();
  return { project, pool, held };
}

test("the journal says why the last supervisor killed a worker, whose end it did not live to see", async () => {
  const { project, pool, held } = await killBoth(
    "UPDATE entries SET value = json_set(value, '$.killedBecause', 'for a reason')",
  );
  await pool.wait(held.id);
  expect(await project.ok("events")).toMatch(/worker\.1 .*\(for a reason\)/);
});

test("a worker that the last supervisor had yet to spawn is started once", async () => {
  const { project, pool, held } = await killBoth("DELETE FROM entries");
  expect(await pool.wait(held.id)).toMatchObject({ state: "succeeded", attempts: 1 });
  expect(await project.child("pools/prefork/worker.1")).toMatchObject({ state: "running" });
  expect((await project.ok("events")).match(/worker\.1 (re)?started/g)).toHaveLength(2);
});

test("a task that kills its worker, among twenty good ones, is the only one to pay", async () => {
  const project = await startPools(
    inEachType((type) => ({ ...sized(type === "thread" ? 3 : 1), max_attempts: 2 })),
  );
  await inEach(project, async (pool, type) => {
    await pool.until("has its workers", ({ workers, maxWorkers }) => workers === maxWorkers);
    const good = Array(10).fill({ name: "nap", payload: { kind: { case: "json", value: "30" } } });
    const bad = { name: "poison", payload: { kind: { case: "json", value: `"${type}"` } } };
    const { ids } = await pool.client.submitTasks({ pool: type, tasks: [...good, bad, ...good] });
    const tasks = await pool.waitAll(ids);
    expect(tasks.splice(10, 1)).toMatchObject([
      { state: "dead", attempts: 2, error: { message: "its worker was killed by SIGKILL" } },
    ]);
    expect(tasks).toMatchObject(Array(20).fill({ state: "succeeded", attempts: 1 }));
  });
});

test("a timeout starts when its task does, and ends the task in the way of its pool's type", async () => {
  const short = { task_timeout: "1s", max_attempts: 1 };
  const project = await startPools(
    {
      patient: { ...sized(1), task_timeout: "2s", max_attempts: 1 },
      ...inEachType(() => ({ ...sized(1), ...short, env: { NODE_OPTIONS: "--require ./preload.cjs" } })),
      blocked: { pool_type: "async", ...short },
    },
    {},
    { "preload.cjs": 'console.log("preloaded");' },
  );
  const timedOut = { state: "dead", attempts: 1, error: { message: "it timed out after 1 s" } };
  const overrun = async (pool, task, gate) => {
    const { id, pid } = await pool.begin(task, gate);
    expect(await pool.wait(id)).toMatchObject(timedOut);
    return pid;
  };
  const scenarios = {
    async patient(pool) {
      expect(await pool.runAll("nap", Array(10).fill(1000))).toMatchObject(
        Array(10).fill({ state: "succeeded" }),
      );
    },
    async prefork(pool) {
      expect(isAlive(await overrun(pool, "subprocess", "child"))).toBe(false);
    },
    async thread(pool) {
      const pid = await overrun(pool, "spin", "thread");
      const [{ id }] = (await pool.client.listTasks({ pool: "thread" })).tasks;
      expect((await pool.run("whoami")).result).toBe(`${pid}/2`);
      const printed = await project.ok("logs", "pools/thread", "--raw");
      expect(printed.replaceAll("preloaded\n", "")).toBe(`[${id}] first words\n[${id}] last words\n`);
    },
    async async(pool) {
      const pid = await overrun(pool, "hold", "heeds");
      expect(await overrun(pool, "deaf", "ignores")).toBe(pid);
      expect((await pool.run("whoami")).result).not.toBe(`${pid}/0`);
      expect(isAlive(pid)).toBe(false);
    },
    async blocked(pool) {
      const task = (name, value) => ({ name, payload: { kind: { case: "json", value } } });
      const { ids } = await pool.client.submitTasks({
        pool: "blocked",
        tasks: [task("nap", "50"), task("block", '"loop"')],
      });
      expect(await pool.waitAll(ids)).toMatchObject([{ state: "succeeded", attempts: 1 }, timedOut]);
    },
  };
  await Promise.all(Object.entries(scenarios).map(([name, scenario]) => scenario(poolOf(project, name))));
});

test("failures are retried with their cause kept, and a cancelled task is stopped for good", async () => {
  const project = await startPools(inEachType(() => ({ ...sized(1), max_attempts: 2 })));
  await inEach(project, async (pool, type) => {
    const names = ["flaky", "fail", "refuse", "absent", "bigint"];
    const error = (message, stack = "") => ({
      message: expect.stringContaining(message),
      stack: expect.stringContaining(stack),
    });
    expect(await Promise.all(names.map((name) => pool.run(name, "why")))).toMatchObject([
      { state: "succeeded", result: 2 },
      { state: "dead", attempts: 2, error: error("why", "tasks.mjs:") },
      { state: "dead", attempts: 1, error: error("never") },
      { state: "dead", attempts: 1, error: error('exports no function "absent"') },
      { state: "dead", attempts: 1, error: error("BigInt") },
    ]);
    expect(await pool.run("stray")).toMatchObject({ attempts: 2, error: error("uncaught", "tasks.mjs:") });
    expect(await pool.runAll("careless", ["", "unhandled", "", ""])).toMatchObject([
      { state: "succeeded", attempts: 1 },
      { state: "dead", attempts: 2, error: error("unhandled", "tasks.mjs:") },
      { state: "succeeded", attempts: 1 },
      { state: "succeeded", attempts: 1 },
    ]);
    if (type === "prefork") {
      const { ids } = await pool.client.submitTasks({
        pool: type,
        tasks: [{ name: "afterthought" }, { name: "echo" }],
      });
      expect(await pool.waitAll(ids)).toMatchObject(Array(2).fill({ state: "succeeded", attempts: 1 }));
    }
    expect(await pool.run("quit")).toMatchObject({ state: "dead", error: error("exited with code 7") });

    const held = await pool.begin("hold", type);
    await pool.client.cancelTask({ id: held.id });
    const { result } = await pool.run("whoami");
    expect(result.startsWith(`${held.pid}/`)).toBe(type !== "prefork");
    expect([(await pool.get(held.id)).state, project.lines(type).length]).toEqual(["cancelled", 1]);
  });
});

test("running tasks outlive the pool-manager and the supervisor, and are not run again", async () => {
  const project = await startPools(inEachType(() => ({ ...sized(1), max_attempts: 1 })));
  // These block their event loop, so their workers cannot even reconnect until they end.
  const held = await inEach(project, (pool, type) => pool.begin("block", type));
  const queued = await inEach(project, (pool) => pool.submitAll("echo", [1, 2, 3]));
  const waiting = project.spawn("task", "wait", ...held.map(({ id }) => id));
  await project.untilReplaced(await project.kill("system/pool-manager"));
  await project.untilReplaced(await project.kill("system/supervisor"));
  const manager = await project.kill("system/pool-manager", "SIGSTOP");
  for (const { open } of held) open();
  kill(manager.pid);

  expect(await waiting.done).toMatchObject({ code: 0, stdout: held.map(({ pid }) => `${pid}\n`).join("") });
  expect(POOL_TYPES.map((type) => project.lines(type).length)).toEqual([1, 1, 1]);
  expect((await poolOf(project, "async").waitAll(queued.flat())).map(({ result }) => result)).toEqual([
    1, 2, 3, 1, 2, 3, 1, 2, 3,
  ]);
  expect(held.every(({ pid }) => isAlive(pid))).toBe(true);
});

test("on a full disk a submit is refused, nothing is damaged, and work resumes unaided", async (context) => {
  needRoot(context);
  const project = await createPools({ p: { pool_type: "async", max_attempts: 1 } });
  mkdirSync(project.stateDir);
  try {
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", project.stateDir], {
      stdio: "pipe",
    });
  } catch (error) {
    cannotRun(context, `a tmpfs cannot be mounted: ${error.stderr}`);
  }
  project.beforeRemoval = () => execFileSync("umount", [project.stateDir]);
  await project.up();
  const pool = poolOf(project, "p");
  const earlier = await pool.run("echo", "earlier");
  const held = await pool.begin("hold", "gate");

  const filler = project.path(".heartwood/filler");
  expect(() => writeFileSync(filler, Buffer.alloc(9 << 20))).toThrow("ENOSPC");
  await expect(pool.submit("echo", "x".repeat(100_000))).rejects.toMatchObject({
    code: Status.RESOURCE_EXHAUSTED,
    reason: "DISK_FULL",
    message: expect.stringContaining("is full"),
  });
  held.open();
  await pool.until(
    "says why it is failing",
    ({ state, detail }) => state === "failing" && detail.includes("is full"),
  );
  await project.untilReplaced(await project.kill("system/pool-manager"));
  expect(await until("it answers", () => pool.get(earlier.id))).toMatchObject({ result: "earlier" });

  rmSync(filler);
  expect(await pool.wait(held.id)).toMatchObject({ state: "succeeded", result: held.pid });
  expect((await pool.run("echo", "later")).result).toBe("later");
  await pool.until(
    "is well",
    ({ state, succeeded, queued }) => state === "running" && succeeded === 3 && queued === 0,
  );
});
