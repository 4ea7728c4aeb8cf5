import { expect, test } from "vitest";
import { Outbox } from "./outbox.ts";

test("events are dropped with a count in their place, while answers still fit up to a limit of their own", () => {
  const outbox = new Outbox();
  const fitting = (tries, add) => Array.from({ length: tries }, add).filter(Boolean).length;
  expect(fitting(1500, () => outbox.addEvent("event", 1))).toBe(1000);
  expect(fitting(10_000, () => outbox.add("answer", 1))).toBe(8999);
  const taken = Array.from({ length: 10_001 }, () => outbox.take());
  expect(taken.slice(999, 1002)).toMatchObject([
    { message: "event" },
    { dropped: 500 },
    { message: "answer" },
  ]);
  expect(taken.at(-1)).toBeUndefined();
  expect(fitting(40, () => outbox.add("large", 2 ** 20))).toBe(32);
});
