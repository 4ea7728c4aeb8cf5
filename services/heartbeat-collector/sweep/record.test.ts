import { expect, onTestFinished, test } from "vitest";
import { openCollectorDatabase } from "../database.ts";
import { SweepRecord } from "./record.ts";

test("a sweep is stored when it changes a trouble, when it is shown, and otherwise once a minute", () => {
  const database = openCollectorDatabase(":memory:");
  onTestFinished(() => database.close());
  const open = () => new SweepRecord(database, console as never);
  const record = open();
  const storedAfter = (wallMs, troubles = new Map()) => {
    record.add(wallMs, troubles);
    return open().last.number;
  };
  expect([0, 5000, 55_000, 60_000, 65_000].map((wallMs) => storedAfter(wallMs))).toEqual([1, 1, 1, 4, 4]);
  record.store();
  expect(open().last).toEqual({ number: 5, wallMs: 65_000 });
  const trouble = { kind: "no_owner", path: "web", owner: "", cause: "it has none" };
  expect(storedAfter(70_000, new Map([["no_owner web", trouble]]))).toBe(6);
  expect([...open().troubles.values()]).toEqual([trouble]);
});
