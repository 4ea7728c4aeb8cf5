import { expect, test } from "vitest";
import { Queues } from "./queues.ts";

test("a task in Redis is out of reach, and not unknown, until the queues have been routed", async () => {
  const local = { read: async (ids) => ids.map(() => undefined) };
  const queues = new Queues(local, { pools: [] }, {});
  const ids = ["busy.000000000001-c717433f770b"];
  await expect(queues.read(ids)).rejects.toMatchObject({ reason: "QUEUE_UNREACHABLE" });
  queues.routeRemoved(() => true, new Map());
  expect(await queues.read(ids)).toEqual([undefined]);
});
