import { Queue } from "bullmq";
import { expect, onTestFinished, test } from "vitest";
import { createPools, poolConfig, poolOf, sized, startPools } from "../support/pools.ts";
import { isAlive } from "../support/processes.ts";
import { startRedis } from "../support/redis.ts";
import { until } from "../support/until.ts";

test("a pool moves to Redis and back, shares its tasks with another instance, and tells no password", async (context) => {
  const redis = await startRedis(context, { args: ["--appendfsync", "everysec"] });
  const fromFile = { env_file: "secrets.env" };
  const [worker, front] = await Promise.all([
    startPools({ p: sized(1) }, fromFile, { "secrets.env": `QUEUE=${redis.url}` }),
    startPools({
      p: { module: undefined, queue: redis.url },
      refused: { module: undefined, queue: redis.url.replace("@1", "x@1") },
    }),
  ]);
  const [here, there] = [poolOf(worker, "p"), poolOf(front, "p")];
  const reload = (queue) => {
    worker.configure(poolConfig({ p: { ...sized(1), queue } }, fromFile));
    return worker.ok("reload");
  };

  // What the state folder holds at the move still runs.
  const running = await here.begin("hold", "first");
  const waiting = await here.submit("echo", "old");
  const shown = [await reload("${QUEUE}")];
  const shared = await there.submit("echo", "new");
  await here.until("counts both", ({ queued }) => queued === 2);
  expect((await worker.json("task", "list", "p")).tasks.map(({ id }) => id)).toEqual([
    running.id,
    waiting,
    shared,
  ]);
  running.open();
  expect(await here.waitAll([waiting, shared])).toMatchObject([{ result: "old" }, { result: "new" }]);
  const queue = new Queue("p", { prefix: "heartwood", connection: redis.connection });
  onTestFinished(() => queue.close());
  await until("BullMQ shows it", async () => (await queue.getCompletedCount()) > 0);
  expect(await queue.getCompleted()).toMatchObject([{ name: "echo", data: "new", returnvalue: "new" }]);

  // The other instance cancels and retries it, and it outlives the pool-manager that leased it.
  const held = await here.begin("hold", "second");
  await there.client.cancelTask({ id: held.id });
  await until("its worker is killed", () => !isAlive(held.pid));
  await there.client.retryTask({ id: held.id });
  await until("it runs again", () => worker.lines("second").length === 2);
  await worker.untilReplaced(await worker.kill("system/pool-manager"));
  await here.until("has its worker back", ({ workers }) => workers === 1);

  // Its outcome still goes to Redis once the pool has left, and what waits there is told of.
  const left = await there.submit("echo", "left");
  await reload(undefined);
  await here.until("tells of the move", ({ detail }) => detail.includes("tasks that wait there stay there"));
  held.open();
  expect(await there.wait(held.id)).toMatchObject({ state: "succeeded", attempts: 1 });
  expect([worker.lines("second").length, (await there.get(left)).state]).toEqual([2, "queued"]);

  const doctor = (await front.run("doctor")).stdout.replace(/\s+/g, " ");
  expect(doctor).toMatch(/set appendfsync to always, not everysec.*cannot be used: WRONGPASS/);
  const refusal = await poolOf(front, "refused")
    .submit("t")
    .catch((error) => error);
  expect(refusal).toMatchObject({
    reason: "QUEUE_UNREACHABLE",
    message: expect.stringContaining("WRONGPASS"),
  });
  shown.push(doctor, refusal.message);
  for (const project of [worker, front]) {
    const events = (await project.events()).map((event) =>
      JSON.stringify(event, (_, value) => (typeof value === "bigint" ? 0 : value)),
    );
    shown.push(...events, project.log("system/pool-manager"), await project.metrics("pool-manager"));
  }
  shown.push(await front.ok("pools"));
  expect(shown.filter((text) => text.includes("s3cret"))).toEqual([]);
});

test("a queue that is no Redis URL is refused without being quoted", async () => {
  const project = await createPools({ p: { queue: "redis://:s3cret/@host" }, q: { queue: "${UNSET}" } });
  const { stderr } = await project.run("validate");
  expect(stderr).toMatch(/p\.queue must be a URL such as.*q\.queue cannot be filled in/s);
  expect(stderr).not.toContain("s3cret");
});

test("doctor says what a Redis user lacks, and judges by INFO where it may not run CONFIG", async (context) => {
  const user = (name, ...rules) => ["--user", name, "on", ">password", "~heartwood:*", "+@all", ...rules];
  const args = [...user("deaf"), ...user("plain", "&heartwood:*", "-config"), "--appendonly", "no"];
  const { port } = (await startRedis(context, { args })).connection;
  const pool = (name) => ({ module: undefined, queue: `redis://${name}:password@127.0.0.1:${port}` });
  const project = await createPools({ deaf: pool("deaf"), plain: pool("plain") });
  const doctor = (await project.run("doctor")).stdout.replace(/\s+/g, " ");
  expect(doctor).toMatch(/pools\/deaf queue no .* may not run PUBLISH, SUBSCRIBE .* &heartwood:\*/);
  expect(doctor).toMatch(/pools\/plain queue no .* set appendonly to yes, not no/);
});
