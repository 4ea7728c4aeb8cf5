import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { parseRedisUrl } from "../../../../lib/config/queue.ts";
import { QUEUE_COMMANDS } from "../../../../lib/tasks/redis-rights.ts";
import { startRedis } from "../../../../test/support/redis.ts";
import { until } from "../../../../test/support/until.ts";
import { afterSnapshot } from "../../core/loss.ts";
import { requeued } from "../store.ts";
import { Connection } from "./connection.ts";
import { RedisStore } from "./redis-store.ts";
import { loadScripts } from "./scripts.ts";

const task = { name: "t", payload: "null", priority: 0, key: undefined, delayMs: 0 };
const add = (store) => store.add("p", [task], { maxQueued: 9 });
const claim = async (store) => (await store.claim("p", { worker: "w", count: 1, isolated: false }))[0];
const succeed = async (store, { id }) =>
  (await store.settle([{ lease: id, disposition: { kind: "succeeded", result: "1" } }]))[0];

async function setUp(context) {
  const redis = await startRedis(context);
  const admin = new Redis(redis.connection);
  onTestFinished(() => admin.disconnect());
  const open = (host, path = "", options = {}) => {
    const store = new RedisStore({ address: parseRedisUrl(redis.url + path), host, warn() {}, ...options });
    onTestFinished(() => store.close());
    return store;
  };
  return { admin, open, url: redis.url, connection: redis.connection };
}

test("a Redis may forget its scripts, and a full one refuses new tasks but lets the others run", async (context) => {
  const { admin, open } = await setUp(context);
  const store = open("a");
  await add(store);
  await admin.script("FLUSH");
  await add(store);
  await admin.config("SET", "maxmemory", 1);
  await expect(add(store)).rejects.toMatchObject({
    reason: "QUEUE_FULL",
    message: expect.stringContaining("maxmemory"),
  });
  expect((await store.inspect("p", true)).full).toContain("maxmemory");
  expect(await succeed(store, await claim(store))).toBe(true);
  await store.prune("p", 0);
  expect(await store.counts("p")).toMatchObject({ queued: 1, succeeded: 0 });
  await admin.config("SET", "maxmemory", 0);
  expect((await store.inspect("p", true)).full).toBeUndefined();
});

test.for([
  ["appendonly", "no"],
  ["maxmemory-policy", "allkeys-lru"],
])(
  "with %s %s, new tasks are refused unless that is allowed, and stored ones run",
  async ([key, value], context) => {
    const { admin, open } = await setUp(context);
    const store = open("a");
    await add(store);
    await admin.config("SET", key, value);
    await expect(add(store)).rejects.toMatchObject({
      reason: "QUEUE_VOLATILE",
      message: expect.stringContaining(key),
    });
    expect((await store.inspect("p", true)).volatile).toContain(key);
    expect(await succeed(store, await claim(store))).toBe(true);
    expect(await store.add("p", [task], { maxQueued: 9, allowVolatile: true })).toHaveLength(1);
  },
);

test("a user who may not run INFO can submit", async (context) => {
  const { admin, open } = await setUp(context);
  const store = open("a");
  await add(store);
  await admin.acl("SETUSER", "default", "-info");
  await add(store);
  expect(await store.inspect("p", true)).toEqual({ isServedElsewhere: false });
});

test("an evicted task is counted as missing, and holds up no other", async (context) => {
  const { admin, open } = await setUp(context);
  const snapshots = [];
  const store = open("a", "", { onSnapshot: (_, snapshot) => snapshots.push(snapshot) });
  const [[evicted], [kept]] = [await add(store), await add(store)];
  await admin.del(`heartwood:p/${evicted.slice(2)}`);
  expect((await claim(store)).taskId).toBe(kept);
  await store.counts("p");
  expect(snapshots.at(-1)).toMatchObject({ accepted: 2, unfinished: 1, missing: 1 });
  expect((await store.list("p", { size: 9, token: "" })).tasks).toMatchObject([{ id: kept }]);
});

test("whichever key is evicted, the pool goes on, and its loss is counted once", async (context) => {
  const { admin, open, url } = await setUp(context);
  let nowMs = Date.now();
  let record = {};
  const store = open("a", "", {
    now: () => nowMs,
    onSnapshot: (_, snapshot) => {
      record = afterSnapshot(record, "", snapshot);
    },
  });
  const connection = new Connection(parseRedisUrl(url), { resumed() {}, reachable() {}, news() {} });
  onTestFinished(() => connection.close());
  const fail = ({ id }, kind) =>
    store.settle([
      { lease: id, disposition: { kind, delayMs: 1, isolation: 0, failure: { message: "no" } } },
    ]);
  const ownKeys = async () =>
    (await admin.keys("heartwood:p/*")).filter((key) => !/changed|mirror/.test(key)).sort();
  const fill = async () => {
    await admin.flushall();
    await store.limitGroups("p", 1);
    const tasks = [0, 0, 0, 0, 0, 5].map((delayMs, index) => ({ ...task, key: `key${index}`, delayMs }));
    const ids = await store.add("p", tasks, { maxQueued: 99, requestId: "request" });
    await succeed(store, await claim(store));
    await fail(await claim(store), "dead");
    const running = [await claim(store), await claim(store)];
    const grouped = ["g", "g", "g", "h"].map((group) => ({ ...task, group, priority: 1 }));
    ids.push(...(await store.add("p", grouped, { maxQueued: 99 })));
    running.push(await claim(store));
    record = {};
    await store.counts("p");
    return { ids, running, keys: await ownKeys() };
  };
  const { length } = (await fill()).keys;
  for (let index = 0; index < length; index++) {
    const { ids, running, keys } = await fill();
    await admin.del(keys[index]);
    await store.counts("p");
    for (const lease of running.slice(1)) await succeed(store, lease);
    await fail(running[0], "retry");
    nowMs += 10;
    const [added] = await store.add("p", [task], { maxQueued: 99 });
    await admin.del(...keys.filter((key) => key.includes("/lock:")));
    for (let round = 0; round < 2; round++) {
      await connection.run("maintain", "p", nowMs, { host: "a", leases: [], stopping: [], reap: true }, 1);
      for (let lease = await claim(store); lease; lease = await claim(store)) await succeed(store, lease);
    }
    await store.lastDead("p", 9);
    await store.list("p", { size: 9, token: "" });
    await store.counts("p");

    const [last, dead, ...rest] = await store.read([added, ...ids.slice(1)]);
    const isDeadListed = dead && (await store.counts("p")).dead === 1;
    const gone = Number(!isDeadListed) + rest.filter((each) => each?.state !== "succeeded").length;
    // Tasks that are running or grouped are in a second set, and so can still end after they were counted as lost.
    const recovered = { running: 3, grouped: 3 }[keys[index].split("/")[1]] ?? 0;
    expect([keys[index], last.state, record.lost?.count ?? 0]).toEqual([
      keys[index],
      "succeeded",
      gone + recovered,
    ]);
  }
});

test("heavy eviction counts no task twice, and none that had succeeded", async (context) => {
  const { admin, open } = await setUp(context);
  let record = {};
  const store = open("a", "", {
    onSnapshot: (_, snapshot) => {
      record = afterSnapshot(record, "", snapshot);
    },
  });
  const ids = await store.add("p", Array(30).fill(task), { maxQueued: 99 });
  for (let done = 0; done < 10; done++) await succeed(store, await claim(store));
  await store.counts("p");
  for (const names of [
    ["succeeded"],
    ["meta"],
    ids.slice(5, 15).map((id) => id.slice(2)),
    ["meta", "all"],
    ["queued"],
    ["meta"],
  ]) {
    await admin.del(...names.map((name) => `heartwood:p/${name}`));
    await store.counts("p");
    const lease = await claim(store);
    if (lease) await store.settle([requeued(lease)]);
    await store.counts("p");
  }
  expect(record.lost.count).toBe(20);
});

test("BullMQ's own API shows each task in its state, and follows its changes", async (context) => {
  const { open, connection } = await setUp(context);
  const warnings = [];
  const store = open("a", "/2", { warn: (text) => warnings.push(text) });
  const queue = new Queue("p", { prefix: "heartwood", connection: { ...connection, db: 2 } });
  onTestFinished(() => queue.close());
  const shows = (expected) =>
    until("BullMQ has caught up", async () => {
      const counts = await queue.getJobCounts(
        "prioritized",
        "delayed",
        "active",
        "completed",
        "failed",
        "waiting",
      );
      expect(Object.values(counts)).toEqual(expected);
      return true;
    });
  const ids = await store.add("p", [task, task, task, task, { ...task, delayMs: 1e9 }], { maxQueued: 9 });
  await shows([4, 1, 0, 0, 0, 0]);
  const leases = [await claim(store), await claim(store), await claim(store)];
  await shows([1, 1, 3, 0, 0, 0]);
  await succeed(store, leases[0]);
  await store.settle([
    { lease: leases[1].id, disposition: { kind: "dead", failure: { message: "no", stack: "" } } },
  ]);
  await store.cancel(ids[3]);
  await shows([0, 1, 1, 1, 1, 0]);
  expect(await queue.getFailed()).toMatchObject([{ id: ids[1].slice(2), failedReason: "no" }]);
  await store.prune("p", 0);
  await store.discard(ids[1]);
  await shows([0, 1, 1, 0, 0, 0]);
  expect(warnings).toEqual([]);
});

test("hosts share a rate, a group's limit and its checkpoints", async (context) => {
  const { open } = await setUp(context);
  const hosts = [open("a"), open("b")];
  const rate = { max: 3, perMs: 3_600_000 };
  for (const host of hosts) await host.limitGroups("p", 1);
  await hosts[0].add(
    "p",
    ["g", "g", "h", "i", "j"].map((group) => ({ ...task, group })),
    { maxQueued: 9 },
  );
  const take = (host, count) => host.claim("p", { worker: "w", count, isolated: false, rate });
  const [first] = await take(hosts[0], 1);
  expect((await take(hosts[1], 9)).map(({ group }) => group)).toEqual(["h", "i"]);
  expect([await take(hosts[0], 9), (await hosts[0].allowance("p", rate)).room]).toEqual([[], 0]);
  await hosts[0].save(first.id, "7");
  expect(await hosts[1].checkpoint(first.taskId)).toBe("7");
});

test("a task that was cancelled on one host starts on no other while its copy may still run", async (context) => {
  const { admin, open } = await setUp(context);
  const [a, b] = [open("a"), open("b")];
  const [id] = await add(a);
  let stopping = [id];
  a.listen({ stopping: () => stopping });
  await claim(a);
  await b.cancel(id);
  await b.retry(id, 9);
  const mark = `heartwood:p/stopping:${id.slice(2)}`;
  await admin.del(mark);
  await until("its host says so again", () => admin.persist(mark));
  expect(await claim(b)).toBeUndefined();
  stopping = [];
  await admin.del(mark);
  expect((await until("it starts", () => claim(b))).taskId).toBe(id);
});

test("a user with no right to the channel stores nothing, is told what to grant, and then hears the news", async (context) => {
  const { admin, open } = await setUp(context);
  await admin.acl("SETUSER", "default", "resetchannels");
  const store = open("a");
  const error = await add(store).catch((refusal) => refusal);
  expect(error.message).toContain("may not run PUBLISH, SUBSCRIBE");
  expect(await admin.dbsize()).toBe(0);

  const granted = /`(.*)`/.exec(error.message)[1].split(" ");
  await admin.acl("SETUSER", "default", "resetkeys", "-@all", ...granted, "+acl");
  let isHeard = false;
  store.listen({
    queued: () => {
      isHeard = true;
    },
  });
  await until(
    "its news comes",
    async () => (await succeed(store, (await add(store)) && (await claim(store)))) && isHeard,
  );
  await admin.acl("SETUSER", "default", "-xadd");
  await expect(add(open("b"))).rejects.toThrow("may not run XADD");
});

test("the rights that are checked cover every command of the scripts", () => {
  const used = loadScripts().flatMap(([, lua]) => [...lua.matchAll(/\br?call\(\s*["'](\w+)/g)]);
  const commands = new Set([...used.map(([, name]) => name.toUpperCase()), "PUBLISH", "SUBSCRIBE"]);
  expect([...commands].filter((command) => !QUEUE_COMMANDS.includes(command))).toEqual([]);
  expect(commands).toContain("ZADD");
});

test("a host knows whether another has workers for the pool", async (context) => {
  const { open } = await setUp(context);
  const [a, b] = [open("a"), open("b")];
  const seen = async (store, serves) => (await store.inspect("p", serves)).isServedElsewhere;
  expect([await seen(a, true), await seen(b, false), await seen(a, false), await seen(b, false)]).toEqual([
    false,
    true,
    false,
    false,
  ]);
});

test("a database that does not exist, or a newer format, is refused by name", async (context) => {
  const { admin, open } = await setUp(context);
  await expect(add(open("a", "/99"))).rejects.toThrow("DB index is out of range");
  expect(await admin.dbsize()).toBe(0);
  await admin.hset("heartwood:p/meta", "format", 3);
  await expect(add(open("a"))).rejects.toThrow("written by a newer Heartwood");
});

test("a lease is one host's, outlasts its lock, and is void once another host cancels its task", async (context) => {
  const { admin, open } = await setUp(context);
  const [a, b] = [open("a"), open("b")];
  const voided = [];
  a.listen({ voided: (lease) => voided.push(lease) });
  const [id] = await add(b);
  const lease = await claim(a);
  expect(await b.openLeases("p")).toEqual([]);
  const lock = `heartwood:p/lock:${id.slice(2)}`;
  expect(await admin.del(lock)).toBe(1);
  await until("it is renewed", () => admin.exists(lock));
  await b.cancel(id);
  await until("its holder is told", () => voided.includes(lease.id));
  expect(await succeed(a, lease)).toBe(false);
});

test("a Redis that has refused to renew locks counts as one that was down", async (context) => {
  const { admin, url } = await setUp(context);
  const connection = new Connection(parseRedisUrl(url), { resumed() {}, reachable() {} });
  onTestFinished(() => connection.close());
  const maintain = () => connection.run("maintain", "p", 0, { leases: [], stopping: [] });
  await maintain();
  await admin.config("SET", "min-replicas-to-write", 1);
  const beforeMs = performance.now();
  await expect(maintain()).rejects.toThrow("NOREPLICAS");
  expect(connection.upMs).toBeLessThanOrEqual(performance.now() - beforeMs);
});
