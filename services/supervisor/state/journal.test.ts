import { expect, onTestFinished, test } from "vitest";
import { Journal } from "./journal.ts";
import { Store } from "./store.ts";

function journalOf(limit) {
  const store = new Store(":memory:");
  const over = new AbortController();
  onTestFinished(() => over.abort());
  const journal = new Journal(store, limit);
  const add = (count) => {
    for (let index = 0; index < count; index++) journal.notice("something");
  };
  const watch = (afterRevision) =>
    journal.watch({ afterRevision, sinceWallMs: null, follow: true }, over.signal);
  return { store, journal, add, watch };
}

const revisionsOf = ({ value }) => value.map(({ revision }) => revision);

test("it keeps only the newest events", async () => {
  const { store, add, watch } = journalOf(3);
  add(10);
  expect(store.query("SELECT revision FROM events").map(({ revision }) => revision)).toEqual([8, 9, 10]);
  expect(revisionsOf(await watch(null).next())).toEqual([8, 9, 10]);
  expect(revisionsOf(await watch(7).next())).toEqual([8, 9, 10]);
  await expect(watch(6).next()).rejects.toMatchObject({ reason: "REVISION_GONE" });
});

test("a watcher that stops reading is told to list again, and never skips in silence", async () => {
  const { add, watch } = journalOf(3);
  add(1);
  const [stalled, waiting] = [watch(null), watch(1)];
  expect(revisionsOf(await stalled.next())).toEqual([1]);
  const next = waiting.next();
  add(10);
  await expect(next).rejects.toMatchObject({ reason: "REVISION_GONE" });
  await expect(stalled.next()).rejects.toMatchObject({ reason: "REVISION_GONE" });
});

test("events that are not stored yet are read in their place", async () => {
  const { journal, add, watch } = journalOf(10);
  add(2);
  journal.record({ kind: "ready", path: "a", run: 1, message: "is ready" });
  const watcher = watch(null);
  expect([revisionsOf(await watcher.next()), revisionsOf(await watcher.next())]).toEqual([[1, 2], [3]]);
  expect(journal.about("a", 1, 5)).toMatchObject([{ revision: 3 }]);
});
