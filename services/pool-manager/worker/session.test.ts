import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { WorkSession } from "./session.ts";

test("a checkpoint that a broken stream left unanswered is sent on the next", async () => {
  const open = new AbortController();
  onTestFinished(() => open.abort());
  const session = new WorkSession("p", {
    start(_, reporter) {
      void reporter.save("1");
      return { result: new Promise(() => {}), abort() {} };
    },
  });
  /** Reads requests in the background, as gRPC does, and breaks once those that are due have come. */
  const checkpointsSent = async (leases) => {
    const sent = [];
    async function* work(requests) {
      void (async () => {
        for await (const { checkpoints = [] } of requests)
          sent.push(...checkpoints.map(({ leaseId }) => leaseId));
      })();
      yield { leases, aborts: [], recorded: [], saved: [] };
      for (let turn = 0; turn < 3; turn++) await nextTurn();
    }
    await session.serve({ work }, open.signal);
    await nextTurn();
    return sent;
  };
  expect(await checkpointsSent([{ id: "p.1.a.1", taskId: "p.1.a" }])).toEqual(["p.1.a.1"]);
  expect(await checkpointsSent([])).toEqual(["p.1.a.1"]);
});
