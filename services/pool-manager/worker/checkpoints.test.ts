import { expect, test } from "vitest";
import { MAX_DATA_BYTES } from "../../../lib/tasks/limits.ts";
import { PendingCheckpoints } from "./checkpoints.ts";

test("a lease sends one checkpoint at a time, and only its latest after a broken stream", async () => {
  const pending = new PendingCheckpoints();
  const saves = [pending.add("a", "1")];
  expect(pending.take()).toEqual([["a", "1"]]);
  saves.push(pending.add("a", "2"), pending.add("a", "3"));
  expect([pending.hasUnsent, pending.take()]).toEqual([false, []]);
  pending.resend();
  expect(pending.take()).toEqual([["a", "3"]]);
  pending.answer("a", "");
  await Promise.all(saves);
  expect(pending.answered("a")).toBeUndefined();
});

test("a checkpoint that is refused, or too large, fails its save", async () => {
  const pending = new PendingCheckpoints();
  const save = pending.add("a", "1");
  pending.take();
  pending.answer("a", "too late");
  await expect(save).rejects.toThrow("not saved: too late");
  await expect(pending.add("a", new Uint8Array(MAX_DATA_BYTES + 1))).rejects.toThrow("the limit is 4.0 MB");
});
