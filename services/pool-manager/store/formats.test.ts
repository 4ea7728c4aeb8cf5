// samples/ holds dumps of what the first release's stores wrote, and read.json holds what they read back.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { parseRedisUrl } from "../../../lib/config/queue.ts";
import { removeFolder } from "../../../test/support/folders.ts";
import { ROOT } from "../../../test/support/project.ts";
import { startRedis } from "../../../test/support/redis.ts";
import { until } from "../../../test/support/until.ts";
import { RedisStore } from "./redis/redis-store.ts";
import { SqliteStore } from "./sqlite/sqlite-store.ts";

const sample = (name) => readFileSync(new URL(`samples/${name}`, import.meta.url), "utf8");
const now = () => 1_000_000;

const OPEN = {
  sqlite() {
    const folder = mkdtempSync(join(tmpdir(), "heartwood-store-"));
    onTestFinished(() => removeFolder(folder));
    const file = join(folder, "tasks.db");
    // In a process of its own, since the driver keeps a closed file locked.
    const load =
      'new (require("@photostructure/sqlite").DatabaseSync)(process.argv[1]).exec(process.argv[2])';
    execFileSync(process.execPath, ["-e", load, file, sample("sqlite-2.sql")], { cwd: ROOT });
    return new SqliteStore(file, { now, onSyncFailure: expect.unreachable });
  },
  async redis(context) {
    const { url, connection } = await startRedis(context);
    const admin = new Redis(connection);
    onTestFinished(() => admin.disconnect());
    for (const line of sample("redis-1.jsonl").trim().split("\n")) await admin.call(...JSON.parse(line));
    context.bullmq = new Queue("p", { prefix: "heartwood", connection });
    onTestFinished(() => context.bullmq.close());
    return new RedisStore({ address: parseRedisUrl(url), host: "here", now, warn: expect.unreachable });
  },
};

test.for(Object.keys(OPEN))(
  "what the first release stored in %s opens whole, and can be worked on",
  async (kind, context) => {
    const store = await OPEN[kind](context);
    onTestFinished(() => store.close());
    const {
      tasks,
      leases,
      counts: { alone: isolated, ...counts },
    } = JSON.parse(sample("read.json"))[kind];
    const ids = tasks.map(({ id }) => id);
    const id = Object.fromEntries(tasks.map((task) => [task.name, task.id]));
    expect([await store.read(ids), await store.openLeases("p"), await store.counts("p")]).toEqual([
      tasks,
      leases.map(({ alone, ...lease }) => ({
        ...lease,
        isolation: Number(alone),
        suspected: false,
        startedAtMs: tasks.find(({ id }) => id === lease.taskId).startedAtMs,
      })),
      { ...counts, isolated, blocked: 0 },
    ]);
    expect(await store.payload(id.dead)).toBe('{"for":"dead"}');

    const keyed = { name: "queued", payload: new Uint8Array([0, 255]), priority: 0, key: "k", delayMs: 0 };
    const terms = { maxQueued: 9 };
    expect(await store.add("p", [keyed], terms)).toEqual([id.queued]);
    await expect(store.add("p", [{ ...keyed, payload: "1" }], terms)).rejects.toMatchObject({
      reason: "KEY_REUSED",
    });
    expect(
      await store.add("p", Array(6).fill(keyed), { ...terms, requestId: "r", requestDigest: "d" }),
    ).toEqual(ids);
    expect(
      await store.settle([{ lease: leases[0].id, disposition: { kind: "succeeded", result: "1" } }]),
    ).toEqual([true]);
    expect(await store.claim("p", { worker: "w", count: 9, isolated: false })).toMatchObject([
      { taskId: id.queued, payload: keyed.payload },
    ]);
    await store.prune("p", 0);
    expect(await store.lastDead("p", 9)).toMatchObject([{ id: id.dead, failure: { message: "no" } }]);
    expect(await store.discard(id.dead)).toBe("dead");
    if (kind === "redis")
      await until("BullMQ shows only the tasks that are left", async () => {
        const jobs = await context.bullmq.getJobs();
        return (
          jobs
            .map((job) => job?.name)
            .sort()
            .join() === "delayed,queued"
        );
      });
  },
);
