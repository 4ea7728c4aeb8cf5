import { expect, onTestFinished, test } from "vitest";
import {
  IncidentKind,
  IncidentState,
  ResolvedBy,
  RestartService,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { connect } from "../../sdk/connect.ts";
import { poolConfig, poolOf, sized, startPools } from "../support/pools.ts";
import { startRedis } from "../support/redis.ts";
import { until } from "../support/until.ts";

const SECRET = "key-0123456789";
const VOLATILE = ["--appendonly", "no", "--save", ""];

/** Waits until the pool's incidents of this kind are one, which has these fields. */
function untilIncident(project, pool, kind, fields) {
  return until(`the ${IncidentKind[kind]} incident of ${pool} is as expected`, async () => {
    const { incidents } = await project
      .client("restart-manager", RestartService)
      .listIncidents({ path: `pools/${pool}` });
    expect(incidents.filter((each) => each.kind === kind)).toMatchObject([fields]);
    return true;
  });
}

const OPEN = { state: IncidentState.OPEN };
const ENDED_BY_PERSON = { state: IncidentState.RESOLVED, resolvedBy: ResolvedBy.PERSON };

test.for(["the state folder", "Redis"])(
  "a renamed pool's tasks in %s are reported until a person deals with them",
  async (place, context) => {
    const queue = place === "Redis" ? (await startRedis(context)).url : undefined;
    const settings = { ...sized(1), queue, max_attempts: 1, retention: "1s", env: { KEY: SECRET } };
    const project = await startPools({ old: settings });
    const [old, renamed] = [poolOf(project, "old"), poolOf(project, "new")];

    const first = await old.run("fail", `refused ${SECRET}`);
    expect(first.error).toMatchObject({
      message: "refused ${KEY}",
      stack: expect.not.stringContaining(SECRET),
    });
    await untilIncident(project, "old", IncidentKind.DEAD_TASK, { causesTold: 1 });
    await old.run("refuse");
    await untilIncident(project, "old", IncidentKind.DEAD_TASK, {
      causesTold: 2,
      cause: expect.stringContaining("never"),
    });
    await old.run("echo");
    await old.until(
      "has forgotten a later task, but no dead one",
      ({ succeeded, dead }) => succeeded === 0 && dead === 2,
    );
    expect((await project.run("task", "move", "--pool", "old", "--all", "--to", "old")).code).toBe(2);

    await project.ok("stop", "pools/old");
    await old.submitAll(
      "log",
      Array.from({ length: 600 }, (_, index) => index),
    );
    await old.submit("log", "urgent", { priority: 1, key: "k" });
    await old.submit("log", "later", { delayMs: 3_600_000 });
    await old.submit("nap", 1);
    expect((await project.run("task", "submit", "old", "log", "--data", "1", "--key", "k")).stderr).toContain(
      "another name or payload",
    );
    project.configure(poolConfig({ new: settings }));
    await project.ok("reload");
    await untilIncident(project, "old", IncidentKind.STRANDED_TASKS, { ...OPEN, count: 603 });

    await project.ok("down");
    await project.up();
    expect(await old.until("is removed", ({ state }) => state === "removed")).toMatchObject({
      stranded: 603,
      dead: 2,
      lastDeath: expect.stringContaining("never"),
    });
    expect(await project.metrics("pool-manager")).toContain('heartwood_pool_stranded_tasks{pool="old"} 603');

    const all = (action, ...flags) => project.ok("task", action, "--pool", "old", "--all", ...flags);
    expect(await all("cancel", "--name", "nap")).toBe("1 waiting task of pool old was cancelled\n");
    await untilIncident(project, "old", IncidentKind.STRANDED_TASKS, { ...OPEN, count: 602 });
    await project.ok("stop", "pools/new");
    expect(await all("move", "--to", "new")).toBe("602 waiting tasks of pool old were moved to pool new\n");
    await untilIncident(project, "old", IncidentKind.STRANDED_TASKS, ENDED_BY_PERSON);
    await project.ok("start", "pools/new");
    await renamed.until(
      "has run what is due",
      ({ queued, running, delayed }) => queued + running === 0 && delayed === 1,
    );
    expect(project.lines("new.log")).toEqual([
      "urgent",
      ...Array.from({ length: 600 }, (_, index) => `${index}`),
    ]);

    await untilIncident(project, "old", IncidentKind.DEAD_TASK, { ...OPEN, count: 2 });
    expect((await project.run("task", "retry", first.id)).stderr).toContain("--to POOL");
    await project.ok("task", "discard", first.id);
    expect(await all("retry", "--to", "new")).toBe("1 dead task of pool old was queued again in pool new\n");
    await untilIncident(project, "old", IncidentKind.DEAD_TASK, ENDED_BY_PERSON);
    await renamed.until("has the dead task", ({ dead }) => dead === 1);
    expect(await project.json("task", "retry", "--pool", "new", "--all")).toMatchObject({ count: 1 });
    const library = connect({ stateDir: project.stateDir });
    onTestFinished(() => library.close());
    const [{ id }] = await renamed.runAll("refuse", [1, 2]);
    await library.tasks.discard(id);
    await renamed.until("has the other two", ({ dead }) => dead === 2);
    expect(await project.json("task", "discard", "--pool", "new", "--all")).toMatchObject({ count: 2 });
    await until(
      "the old pool's own retention has emptied it",
      async () => (await old.client.listPools({})).pools.length === 1,
    );
  },
);

test("a Redis that may lose tasks is refused unless it is allowed, and its loss is reported until it is discarded", async (context) => {
  const redis = await startRedis(context, { args: VOLATILE });
  const outside = { module: undefined, queue: redis.url };
  const allowed = { ...outside, allow_volatile_queue: true };
  const project = await startPools({ strict: outside, lax: allowed, idle: allowed, gone: allowed });
  const [strict, lax, idle, gone] = ["strict", "lax", "idle", "gone"].map((name) => poolOf(project, name));
  await expect(strict.submit("t")).rejects.toMatchObject({ reason: "QUEUE_VOLATILE" });
  await strict.until("says why", ({ state, detail }) => state === "failing" && detail.includes("appendonly"));
  expect(
    (await project.run("doctor")).stdout.replace(/\s+/g, " ").match(/New tasks are refused/g),
  ).toHaveLength(1);
  await idle.client.cancelTask({ id: await idle.submit("t") });
  await idle.until("has nothing unfinished", ({ cancelled }) => cancelled === 1);
  await lax.submitAll("t", Array(200).fill(0));
  await lax.until("has them", ({ queued }) => queued === 200);
  await gone.submit("t");
  project.configure(poolConfig({ lax: allowed, idle: allowed }));
  await project.ok("reload");

  redis.child.kill("SIGSTOP");
  const { pools } = await lax.client.listPools({});
  expect(pools.find(({ name }) => name === "lax")).toMatchObject({
    queued: 200,
    detail: expect.stringContaining("Redis at"),
  });
  await redis.stop();
  await project.untilReplaced(await project.kill("system/pool-manager"));
  await gone.until(
    "says how to give up",
    ({ state, detail }) => state === "failing" && detail.includes("--lost"),
  );
  expect(await project.ok("task", "discard", "--pool", "gone", "--lost")).toContain("up to 1 task in Redis");

  await redis.start();
  await untilIncident(project, "lax", IncidentKind.TASKS_LOST, { ...OPEN, count: 200 });
  await project.untilReplaced(await project.kill("system/pool-manager"));
  await lax.until(
    "still tells of the loss",
    ({ state, loss }) => state === "running" && loss.includes("200 tasks"),
  );
  expect(await idle.until("works", ({ state }) => state === "running")).toMatchObject({ loss: "" });
  await project.ok("task", "discard", "--pool", "lax", "--lost");
  await untilIncident(project, "lax", IncidentKind.TASKS_LOST, ENDED_BY_PERSON);
  expect((await lax.client.listPools({})).pools).toMatchObject([{ name: "idle" }, { name: "lax", loss: "" }]);
});
