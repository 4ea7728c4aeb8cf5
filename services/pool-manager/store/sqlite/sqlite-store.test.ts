import { mkdtempSync, readlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as turn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { removeFolder } from "../../../../test/support/folders.ts";
import { until } from "../../../../test/support/until.ts";
import { SqliteStore } from "./sqlite-store.ts";

const task = { name: "t", payload: "null", priority: 0, key: undefined, delayMs: 0 };

/** A store whose syncs end when the test says. */
function setUp() {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-store-"));
  onTestFinished(() => removeFolder(folder));
  const syncs = [];
  const failures = [];
  const store = new SqliteStore(join(folder, "tasks.db"), {
    sync: (fd) => new Promise((resolve, reject) => syncs.push({ fd, resolve, reject })),
    onSyncFailure: (error) => failures.push(error),
  });
  const nextSync = () => until("a sync begins", () => syncs.shift());
  return { store, syncs, failures, nextSync, add: () => store.add("p", [task], { maxQueued: 99 }) };
}

const isPending = (promise) => Promise.race([promise.then(() => false), turn().then(() => turn(true))]);

test("submits share a sync of the log, and none is acknowledged by a sync that began before it", async (context) => {
  context.skip(process.platform !== "linux", "it needs /proc");
  const { store, syncs, nextSync, add } = setUp();
  const together = Promise.all([add(), add(), add()]);
  const first = await nextSync();
  expect(readlinkSync(`/proc/self/fd/${first.fd}`)).toMatch(/tasks\.db-wal$/);
  const later = add();
  expect(await isPending(together)).toBe(true);
  first.resolve();
  await together;
  expect(await isPending(later)).toBe(true);
  (await nextSync()).resolve();
  await later;
  await store.close();
  expect(syncs).toEqual([]);
});

test("an outcome is not shown before its sync, and the next lease does not wait for it", async () => {
  const { store, nextSync, add } = setUp();
  const added = Promise.all([add(), add()]);
  (await nextSync()).resolve();
  const [[id]] = await added;
  const ended = [];
  store.listen({ queued() {}, ended: (each) => ended.push(each) });
  const claim = () => store.claim("p", { worker: "w", count: 1, isolated: false });
  const settled = store.settle([
    { lease: (await claim())[0].id, disposition: { kind: "succeeded", result: "1" } },
  ]);
  const sync = await nextSync();
  const read = store.read([id]);
  expect(await claim()).toHaveLength(1);
  expect([await isPending(settled), await isPending(read), ended]).toEqual([true, true, []]);
  sync.resolve();
  expect([await settled, (await read)[0].result, ended]).toEqual([[true], "1", [id]]);
  await store.close();
});

test("a failed sync is reported, and acknowledges nothing", async () => {
  const { failures, nextSync, add } = setUp();
  const added = add();
  (await nextSync()).reject("EIO");
  expect([await isPending(added), failures]).toEqual([true, ["EIO"]]);
});
