import { expect, test } from "vitest";
import { poolConfig, poolOf, sized, startPools } from "../support/pools.ts";
import { isAlive } from "../support/processes.ts";
import { until } from "../support/until.ts";

test("a pool grows from zero on a backlog, to its maximum, and shrinks to zero again", async () => {
  const elastic = { min_workers: 0, max_workers: 3, autoscale: { check_interval: "100ms" } };
  const project = await startPools({
    prefork: elastic,
    thread: { ...elastic, pool_type: "thread" },
    async: { ...elastic, pool_type: "async", max_concurrency: 2 },
  });
  const workers = async () =>
    Object.keys(await project.children()).filter((path) => path.includes("/worker."));
  expect(await workers()).toEqual([]);
  for (const [name, atOnce, processes] of [
    ["prefork", 3, 3],
    ["thread", 3, 1],
    ["async", 6, 3],
  ]) {
    const pool = poolOf(project, name);
    const ids = await pool.submitAll("hold", Array(8).fill(name));
    await until("all its places are taken", () => project.lines(name).length === atOnce);
    expect(await pool.until("answers", () => true)).toMatchObject({
      workers: 3,
      running: atOnce,
      queued: 8 - atOnce,
    });
    expect(new Set(project.lines(name)).size).toBe(processes);
    project.write(`${name}.open`, "");
    expect(await pool.waitAll(ids)).toMatchObject(Array(8).fill({ state: "succeeded", attempts: 1 }));
  }
  const { id } = await poolOf(project, "prefork").run("say", "still readable");
  await until("no worker is left", async () => (await workers()).length === 0);
  expect(await project.ok("logs", "pools/prefork", "--raw")).toBe(`[${id}] still readable\n`);
  expect((await poolOf(project, "thread").run("echo", 1)).result).toBe(1);
});

test("max_tasks_per_child, delays and retention take effect", async () => {
  const worn = { ...sized(1), max_tasks_per_child: 2 };
  const project = await startPools({
    prefork: worn,
    thread: { ...worn, pool_type: "thread" },
    async: { ...worn, pool_type: "async" },
    brief: { ...sized(1), retention: "1s" },
  });
  const wear = async (name) => {
    const workers = (await poolOf(project, name).runAll("whoami", Array(5).fill(null))).map(
      ({ result }) => result,
    );
    expect(workers.map((worker) => workers.indexOf(worker))).toEqual([0, 0, 2, 2, 4]);
  };
  const expire = async (pool) => {
    const id = await pool.submit("echo", 1, { key: "k", delayMs: 500 });
    const { createTime, startTime } = await pool.wait(id);
    expect(
      Number(startTime.seconds - createTime.seconds) * 1e9 + startTime.nanos - createTime.nanos,
    ).toBeGreaterThanOrEqual(500e6);
    await until("it is forgotten", () =>
      pool.get(id).then(
        () => false,
        ({ reason }) => reason === "NO_SUCH_TASK",
      ),
    );
    expect(await pool.submit("echo", 1, { key: "k" })).not.toBe(id);
  };
  await Promise.all([...["prefork", "thread", "async"].map(wear), expire(poolOf(project, "brief"))]);
  const threads = poolOf(project, "thread");
  expect((await threads.runAll("count", [0, 0, 0])).map(({ result }) => result)).toEqual([0, 1, 2]);
});

test("restart, stop and reload let a running task finish, and lose none that waits", async () => {
  const settings = (SETTING) => ({ p: { ...sized(1), max_attempts: 1, env: { SETTING } } });
  const project = await startPools(settings("old"));
  const pool = poolOf(project, "p");
  /** Runs a command while a task is held, and lets the task end once the command has reached the pool. */
  const during = async (gate, args, reached) => {
    const held = await pool.begin("hold", gate);
    const next = await pool.submit("setting");
    const command = project.spawn(...args);
    await pool.until(`is draining for ${args[0]}`, reached);
    expect([isAlive(held.pid), command.child.exitCode]).toEqual([true, null]);
    held.open();
    expect(await command.done).toMatchObject({ code: 0 });
    expect([(await pool.get(held.id)).result, isAlive(held.pid)]).toEqual([held.pid, false]);
    return next;
  };
  const isDraining = ({ state }) => state === "draining";

  expect((await pool.wait(await during("a", ["restart", "pools/p"], isDraining))).result).toBe("old");

  const parked = await during("b", ["stop", "pools/p"], isDraining);
  expect(await pool.until("is stopped", ({ state }) => state === "stopped")).toMatchObject({
    workers: 0,
    queued: 1,
  });
  await project.ok("start", "pools/p");
  expect((await pool.wait(parked)).result).toBe("old");

  project.configure(poolConfig(settings("new")));
  expect((await pool.wait(await during("c", ["reload"], isDraining))).result).toBe("new");

  project.configure(poolConfig({ other: { module: undefined } }));
  const orphan = await during("d", ["reload"], isDraining);
  await pool.until("is removed", ({ state, queued }) => state === "removed" && queued === 1);
  await expect(pool.submit("echo")).rejects.toMatchObject({ reason: "NO_SUCH_POOL" });
  project.configure(poolConfig(settings("back")));
  await project.ok("reload");
  expect((await pool.wait(orphan)).result).toBe("back");
});

test("a shutdown drains what it can, refuses new tasks, and costs the rest no attempt", async () => {
  const project = await startPools(
    { p: { ...sized(2), max_attempts: 1 } },
    { shutdown: { task_drain_timeout: "3s" } },
  );
  const pool = poolOf(project, "p");
  const [quick, slow] = [await pool.begin("hold", "quick"), await pool.begin("hold", "slow")];
  const queued = await pool.submit("log", "ran");
  const down = project.spawn("down");
  await pool.until("is draining", ({ state }) => state === "draining");
  quick.open();
  await expect(pool.submit("echo")).rejects.toMatchObject({ reason: "SHUTTING_DOWN" });
  expect([(await down.done).code, project.lines("p.log")]).toEqual([0, []]);
  expect(await project.run("pools")).toMatchObject({ code: 3 });

  slow.open();
  await project.up();
  expect(await pool.waitAll([quick.id, slow.id, queued])).toMatchObject(
    Array(3).fill({ state: "succeeded", attempts: 1 }),
  );
  expect(["quick", "slow", "p.log"].map((file) => project.lines(file).length)).toEqual([1, 2, 1]);
});

test("a module that cannot load is named, costs no attempt, and is picked up once mended", async () => {
  const broken = { ...sized(1), module: "./broken.mjs", max_attempts: 1 };
  const project = await startPools(
    { prefork: broken, thread: { ...broken, pool_type: "thread" } },
    {},
    { "broken.mjs": 'throw new Error("no model file");' },
  );
  const ids = [];
  for (const name of ["prefork", "thread"]) {
    ids.push(await poolOf(project, name).submit("mended"));
    const { detail } = await poolOf(project, name).until("is failing", ({ state }) => state === "failing");
    expect(detail).toContain(`the last one exited with code 1; see \`heartwood logs pools/${name}\``);
    expect(await project.ok("logs", `pools/${name}`)).toContain("no model file");
  }
  const waiting = project.spawn("task", "wait", ...ids);
  await until("the wait says why it is stuck", () =>
    waiting.stderr.includes("waiting for pool thread: workers fail to start"),
  );
  project.write("broken.mjs", "export const mended = () => true;");
  expect(await waiting.done).toMatchObject({ code: 0, stdout: "true\ntrue\n" });
});
