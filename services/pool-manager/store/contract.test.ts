import { cpSync, mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseRedisUrl } from "../../../lib/config/queue.ts";
import { MAX_DATA_BYTES } from "../../../lib/tasks/limits.ts";
import { removeFolder } from "../../../test/support/folders.ts";
import { startRedis } from "../../../test/support/redis.ts";
import { until } from "../../../test/support/until.ts";
import { RedisStore } from "./redis/redis-store.ts";
import { SqliteStore } from "./sqlite/sqlite-store.ts";

/** Each makes an empty place to keep tasks, and returns what opens a store on it with a given clock. */
const STORES = {
  sqlite() {
    const folder = mkdtempSync(join(tmpdir(), "heartwood-store-"));
    onTestFinished(() => removeFolder(folder));
    let opened = 0;
    return (now) => {
      // The driver for Node.js 20 keeps a closed file locked until a garbage collection, so open a copy.
      const [last, next] = [opened, ++opened].map((n) => join(folder, String(n)));
      mkdirSync(last, { recursive: true });
      cpSync(last, next, { recursive: true });
      return new SqliteStore(join(next, "tasks.db"), { now, onSyncFailure: expect.unreachable });
    };
  },
  async redis(context) {
    const address = parseRedisUrl(`${(await startRedis(context)).url}/3`);
    return (now) => new RedisStore({ address, host: "here", now, warn: expect.unreachable });
  },
};

const task = (name, more) => ({ name, payload: "null", priority: 0, key: undefined, delayMs: 0, ...more });
const failure = { message: "no\0pe", stack: "at here" };
const succeeded = (result = "1") => ({ kind: "succeeded", result });
const requeue = (isolation) => ({ kind: "requeue", suspected: isolation > 0, isolation });
const retry = (delayMs, more) => ({
  kind: "retry",
  failure,
  delayMs,
  free: false,
  suspected: false,
  isolation: 0,
  ...more,
});
/** "a1" is a task of the group "a", and "-1" has no group. */
const grouped = (names) =>
  names.split(" ").map((name) => task(name, { group: name[0] === "-" ? undefined : name[0] }));

describe.for(Object.keys(STORES))("the %s store", (kind) => {
  async function setUp(context) {
    const open = await STORES[kind](context);
    const it = {
      nowMs: 1_000_000,
      add: (tasks, limits) => it.store.add("p", tasks, { maxQueued: 10_000, ...limits }),
      claim: (count = 100, isolated = false, more = {}) =>
        it.store.claim("p", { worker: "w", count, isolated, ...more }),
      names: async (...args) => (await it.claim(...args)).map(({ name }) => name),
      settle: async (lease, disposition) => (await it.store.settle([{ lease: lease.id, disposition }]))[0],
      read: async (id) => (await it.store.read([id]))[0],
      async reopen() {
        await it.store.close();
        it.store = open(() => it.nowMs);
      },
    };
    it.store = open(() => it.nowMs);
    onTestFinished(() => it.store.close());
    return it;
  }

  test("leases by priority, then arrival, each task once and only from its pool", async (context) => {
    const it = await setUp(context);
    await it.store.add("other", [task("foreign", { priority: 9 })], { maxQueued: 1 });
    await it.add([
      task("a"),
      task("low", { priority: -(2 ** 31) }),
      task("b"),
      task("high", { priority: 2 ** 31 - 1 }),
    ]);
    expect(await Promise.all([it.names(2), it.names(5), it.names(5)])).toEqual([
      ["high", "a"],
      ["b", "low"],
      [],
    ]);
  });

  test("keeps payloads and results exactly, as text or as bytes", async (context) => {
    const it = await setUp(context);
    const values = [
      '{"z":12345678901234567890,"a":"é😀"}',
      "7",
      new Uint8Array([0, 255]),
      new Uint8Array(),
      `"${"x".repeat(9000)}"`,
    ];
    const ids = await it.add(values.map((payload) => task("t", { payload })));
    const leases = await it.claim();
    expect(leases.map(({ payload }) => payload)).toEqual(values);
    await it.store.settle(leases.map(({ id, payload }) => ({ lease: id, disposition: succeeded(payload) })));
    await it.reopen();
    expect((await it.store.read(ids)).map(({ result }) => result)).toEqual(values);
    expect(await Promise.all(ids.map((id) => it.store.payload(id)))).toEqual(values);
  });

  test("a claim and a read each hold one batch of bytes", async (context) => {
    const it = await setUp(context);
    const large = new Uint8Array(MAX_DATA_BYTES);
    const ids = await it.add([task("a", { payload: large }), task("b", { payload: large })]);
    for (const _ of ids) {
      const leases = await it.claim();
      expect(leases).toHaveLength(1);
      await it.settle(leases[0], succeeded(large));
    }
    expect(await it.store.read(ids)).toHaveLength(1);
  });

  test("a key or a request id makes a resubmit safe, even when the queue is full", async (context) => {
    const it = await setUp(context);
    const batch = [task("a", { key: "k" }), task("a", { key: "k" }), task("b")];
    const limits = { requestId: "r", requestDigest: "d", maxQueued: 2 };
    const ids = await it.add(batch, limits);
    expect(ids[1]).toBe(ids[0]);
    await it.reopen();
    expect(await it.add(batch, limits)).toEqual(ids);
    expect(await it.add([task("a", { key: "k" })], { maxQueued: 2 })).toEqual([ids[0]]);
    await expect(it.add([task("c")], limits)).rejects.toMatchObject({ reason: "REQUEST_ID_REUSED" });
    await expect(it.add(batch, { ...limits, requestDigest: "e" })).rejects.toMatchObject({
      reason: "REQUEST_ID_REUSED",
    });
    expect(await it.store.add("other", batch, limits)).not.toContain(ids[0]);
    expect(await it.names()).toEqual(["a", "b"]);
  });

  test("a key with another name or payload refuses its whole batch, and names no task", async (context) => {
    const it = await setUp(context);
    const keyed = (name, payload, key = "k") => task(name, { payload, key });
    const [id] = await it.add([keyed("a", '{"n":12345678901234567890,"s":"é"}')]);
    expect(await it.add([keyed("a", '{ "s": "\\u00e9", "n": 12345678901234567890 }')])).toEqual([id]);
    for (const batch of [
      [keyed("b", '{"n":12345678901234567890,"s":"é"}')],
      [keyed("a", '{"n":12345678901234567891,"s":"é"}')],
      [keyed("a", '{"n":"12345678901234567890","s":"é"}')],
      [keyed("a", "1", "new"), keyed("a", new TextEncoder().encode("1"), "new")],
    ]) {
      const refusal = await it.add([task("innocent"), ...batch]).catch((error) => error);
      expect(refusal).toMatchObject({ reason: "KEY_REUSED", message: expect.not.stringContaining(id) });
    }
    expect(await it.names()).toEqual(["a"]);
  });

  test("a dead task outlasts retention and fills the queue, until it is retried or discarded", async (context) => {
    const it = await setUp(context);
    const [first, second] = await it.add([task("first", { key: "k" }), task("second")]);
    for (const lease of (await it.claim()).toReversed()) {
      await it.settle(lease, { kind: "dead", failure });
      it.nowMs += 100;
    }
    while (await it.store.prune("p", 0));
    expect(await it.store.lastDead("p", 1)).toMatchObject([{ id: first, failure }]);
    expect(await it.store.lastDead("p", 9)).toMatchObject([{ id: second }, { id: first }]);
    await expect(it.add([task("more")], { maxQueued: 2 })).rejects.toThrow("0 tasks waiting and 2 dead");
    expect([await it.store.retry(second, 2), await it.store.discard(second)]).toEqual(["dead", "queued"]);
    expect([await it.store.discard(first), await it.store.discard(first)]).toEqual(["dead", undefined]);
    await it.reopen();
    await it.add([task("other", { key: "k" })], { maxQueued: 2 });
    expect(await it.store.counts("p")).toMatchObject({ dead: 0, queued: 2 });
  });

  test("a full queue refuses a whole batch, and no other that comes with it", async (context) => {
    const it = await setUp(context);
    const batches = [[task("a", { delayMs: 9 })], [task("b"), task("c")], [task("d")]];
    const answers = await Promise.allSettled(batches.map((tasks) => it.add(tasks, { maxQueued: 2 })));
    expect(answers.map(({ reason }) => reason?.reason)).toEqual([undefined, "QUEUE_FULL", undefined]);
    expect(await it.store.counts("p")).toMatchObject({ queued: 1, delayed: 1 });
  });

  test("a lease is fenced, and outlives the store", async (context) => {
    const it = await setUp(context);
    const [id] = await it.add([task("a")]);
    const [lost] = await it.claim();
    await it.settle(lost, requeue(0));
    const [current] = await it.claim();
    await it.reopen();
    expect(await it.store.openLeases("p")).toEqual([
      {
        id: current.id,
        taskId: id,
        pool: "p",
        worker: "w",
        attempt: 1,
        isolation: 0,
        suspected: false,
        startedAtMs: (await it.store.read([id]))[0].startedAtMs,
      },
    ]);
    expect(await it.settle(lost, succeeded('"late"'))).toBe(false);
    expect(await it.settle(current, succeeded('"real"'))).toBe(true);
    expect(await it.settle(current, { kind: "dead", failure })).toBe(false);
    expect(await it.read(id)).toMatchObject({ state: "succeeded", result: '"real"', attempts: 1 });
  });

  test("delays and retries join the queue when due, also after a restart, and it tells", async (context) => {
    const it = await setUp(context);
    const [retried] = await it.add([task("retried"), task("delayed", { delayMs: 20 })]);
    await it.settle((await it.claim())[0], retry(10));
    await it.reopen();
    const told = [];
    it.store.listen({ queued: (pool) => told.push(pool), ended: (id) => told.push(id) });
    expect(await it.read(retried)).toMatchObject({ state: "delayed", dueAtMs: it.nowMs + 10, failure });
    for (const expected of [
      { name: "retried", attempt: 2 },
      { name: "delayed", attempt: 1 },
    ]) {
      expect(await it.claim()).toEqual([]);
      it.nowMs += 10;
      await until("it tells of the task", () => told.pop() === "p");
      const leases = await it.claim();
      expect(leases).toMatchObject([expected]);
      await it.settle(leases[0], succeeded());
      await until("it tells of the end", () => told.length > 0);
      expect(told.splice(0)).toEqual([leases[0].taskId]);
    }
    expect((await it.read(retried)).failure).toBeUndefined();
  });

  test("tasks that must run alone are counted and leased apart", async (context) => {
    const it = await setUp(context);
    await it.add([task("suspect"), task("culprit"), task("other")]);
    const [suspect, culprit] = await it.claim(2);
    await it.settle(suspect, requeue(1));
    await it.settle(culprit, retry(0, { isolation: 1 }));
    await until("both are queued", async () => (await it.store.counts("p")).isolated === 2);
    await it.reopen();
    expect(await it.store.counts("p")).toMatchObject({ queued: 3, isolated: 2, running: 0 });
    expect([await it.names(), await it.names(9, true), await it.names(9, true)]).toEqual([
      ["other"],
      ["suspect"],
      ["culprit"],
    ]);
  });

  test("cancel voids a lease, and retry starts a task afresh", async (context) => {
    const it = await setUp(context);
    const [id] = await it.add([task("a")]);
    const [lease] = await it.claim();
    expect(await it.store.retry(id, 9)).toBe("running");
    expect([await it.store.cancel(id), await it.store.cancel(id)]).toEqual(["running", "cancelled"]);
    await expect(it.store.retry(id, 0)).rejects.toMatchObject({ reason: "QUEUE_FULL" });
    expect(await it.store.retry(id, 9)).toBe("cancelled");
    expect(await it.claim()).toMatchObject([{ attempt: 1 }]);
    expect(await it.settle(lease, succeeded())).toBe(false);
    for (const unknown of ["", "p.1.a", `${id}x`, lease.id, id.replace("p", "q")]) {
      expect([await it.store.cancel(unknown), await it.read(unknown)]).toEqual([undefined, undefined]);
    }
  });

  test("pruning forgets only what ended long enough ago, and frees its key", async (context) => {
    const it = await setUp(context);
    const ids = await it.add([task("old", { key: "k" }), task("recent"), task("waiting")]);
    for (const lease of await it.claim(2)) {
      await it.settle(lease, succeeded());
      it.nowMs += 100;
    }
    while (await it.store.prune("p", 150));
    expect((await it.store.read(ids)).map((each) => each?.name)).toEqual([undefined, "recent", "waiting"]);
    expect(await it.store.counts("p")).toMatchObject({ succeeded: 1, queued: 1 });
    expect(ids).not.toContain((await it.add([task("new", { key: "k" })]))[0]);
  });

  test("pages hold each task once, by age or in a state's own order", async (context) => {
    const it = await setUp(context);
    await it.add([0, 1, 0, 1, 0].map((priority, index) => task(String(index), { priority })));
    const pages = async (state, token = "") => {
      const page = await it.store.list("p", { state, size: 2, token });
      return [
        page.tasks.map(({ name }) => name).join(""),
        ...(page.token ? await pages(state, page.token) : []),
      ];
    };
    expect([await pages(), await pages("queued"), await pages("dead")]).toEqual([
      ["01", "23", "4"],
      ["13", "02", "4"],
      [""],
    ]);
    await expect(pages(undefined, "junk")).rejects.toMatchObject({ reason: "BAD_PAGE_TOKEN" });
  });

  test("suspects are leased in batches no larger than their isolation", async (context) => {
    const it = await setUp(context);
    await it.add(grouped("-1 a2 -3 -4 -5"));
    await it.store.settle(
      (await it.claim()).map(({ id, name }) => ({ lease: id, disposition: requeue(name === "-5" ? 1 : 3) })),
    );
    expect(await it.claim(9, true)).toMatchObject(
      Array(3).fill({ isolation: 3, suspected: true, attempt: 1 }),
    );
    expect([await it.names(9, true), await it.names(9, true)]).toEqual([["-4"], ["-5"]]);
  });

  test("groups take turns within a priority, and tasks with no group are one more", async (context) => {
    const it = await setUp(context);
    await it.add([...grouped("a1 a2 a3 -1 -2 -3 -4 b1 b2"), task("urgent", { group: "c", priority: 1 })]);
    expect([...(await it.names(3)), ...(await it.names())].join(" ")).toBe(
      "urgent -1 a1 b1 -2 a2 b2 -3 a3 -4",
    );
  });

  test("a group's limit bounds what runs, follows a change, and outlives the store", async (context) => {
    const it = await setUp(context);
    await it.store.limitGroups("p", 2);
    await it.add(grouped("a1 a2 a3 a4 a5 -1 -2 -3"));
    const leases = await it.claim();
    expect(leases.map(({ name }) => name).sort()).toEqual(["-1", "-2", "-3", "a1", "a2"]);
    await it.reopen();
    await it.store.limitGroups("p", 2);
    expect([await it.store.counts("p"), await it.names()]).toMatchObject([{ queued: 3, blocked: 3 }, []]);
    await it.settle(
      leases.find(({ name }) => name === "a1"),
      retry(999),
    );
    expect(await it.claim()).toMatchObject([{ name: "a3", group: "a" }]);
    await it.store.limitGroups("p", 0);
    expect([(await it.store.counts("p")).blocked, await it.names()]).toEqual([0, ["a4", "a5"]]);
  });

  test("with a limit of 1, a group keeps its order through retries, isolation, trials and cancels", async (context) => {
    const it = await setUp(context);
    await it.store.limitGroups("p", 1);
    const ids = await it.add(grouped("a1 a2 a3 a4"));
    await it.settle((await it.claim())[0], retry(10));
    expect([await it.names(), await it.names(1, false, { position: 1 })]).toEqual([[], []]);
    it.nowMs += 10;
    await until("it is due", async () => (await it.store.counts("p")).delayed === 0);
    const [trial] = await it.claim(1, false, { position: 1 });
    await it.settle(trial, requeue(1));
    expect([trial.name, await it.names()]).toEqual(["a1", []]);
    await it.settle((await it.claim(9, true))[0], { kind: "dead", failure });
    expect(await it.names()).toEqual(["a2"]);
    for (const id of [ids[2], ids[1]]) await it.store.cancel(id);
    expect([await it.names(), await it.store.counts("p")]).toMatchObject([["a4"], { queued: 0, blocked: 0 }]);
  });

  test("a trial takes the one task at its position", async (context) => {
    const it = await setUp(context);
    await it.add(grouped("-1 -2 -3 a1 a2"));
    const at = (position) => it.names(1, false, { position });
    expect([await at(1), await at(0.5), await at(0)]).toEqual([["a2"], ["-3"], ["-1"]]);
  });

  test("a rate bounds the starts in any span, and outlives the store", async (context) => {
    const it = await setUp(context);
    const rate = { max: 3, perMs: 1000 };
    const after = async (ms, count) => {
      it.nowMs += ms;
      return (await it.claim(count, false, { rate })).length;
    };
    await it.add(Array(20).fill(task("t")));
    expect([await after(0, 2), await after(600)]).toEqual([2, 1]);
    await it.reopen();
    expect(await it.store.allowance("p", rate)).toEqual({ room: 0, waitMs: 450 });
    expect([await after(449), await after(1), await after(599), await after(1)]).toEqual([0, 2, 0, 1]);
    expect(await after(-500_000)).toBe(3);
  });

  test("a checkpoint is fenced by the lease, and kept until its task succeeds", async (context) => {
    const it = await setUp(context);
    const [id, moved] = await it.add([
      task("a"),
      task("moved", { checkpoint: new Uint8Array(), delayMs: 9 }),
    ]);
    const [first] = await it.claim();
    expect([first.checkpoint, await it.store.save(first.id, '{"n":12345678901234567890}')]).toEqual([
      undefined,
      true,
    ]);
    await it.settle(first, { kind: "dead", failure });
    await it.store.retry(id, 9);
    await it.reopen();
    const [second] = await it.claim();
    expect([second.checkpoint, await it.store.save(first.id, "1")]).toEqual([
      '{"n":12345678901234567890}',
      false,
    ]);
    expect([await it.store.checkpoint(id), await it.store.checkpoint(moved)]).toEqual([
      second.checkpoint,
      new Uint8Array(),
    ]);
    await it.settle(second, succeeded());
    expect([await it.store.save(second.id, "2"), await it.store.checkpoint(id)]).toEqual([false, undefined]);
  });

  test("a free retry costs no attempt, and a postponed task is counted until it ends", async (context) => {
    const it = await setUp(context);
    await it.add([task("a")]);
    const postponedAtMs = it.nowMs - 500;
    await it.settle((await it.claim())[0], retry(0, { free: true, postponedAtMs }));
    const lease = await until("it is queued", async () => (await it.claim())[0]);
    expect(lease).toMatchObject({ attempt: 1, postponedAtMs });
    expect([await it.store.countPostponed("p", 500), await it.store.countPostponed("p", 501)]).toEqual([
      1, 0,
    ]);
    await it.settle(lease, succeeded());
    expect(await it.store.countPostponed("p", 0)).toBe(0);
  });
});
