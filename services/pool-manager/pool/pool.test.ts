import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { exampleSettings } from "../../../test/support/pool-settings.ts";
import { until } from "../../../test/support/until.ts";
import { Pool } from "./pool.ts";
import { workerWithId } from "./ports.ts";

test("a queue whose news comes faster than its answers holds up neither a timeout nor a drain", async () => {
  // Longer than the one tick that a lease brings about by itself.
  const settings = exampleSettings({ spawns: false, taskTimeoutMs: 400 });
  const waiting = [{ id: "p.1.1", taskId: "p.1", attempt: 1, isolation: 0, priority: 0 }];
  const settled = [];
  const store = {
    limitGroups: vi.fn(),
    openLeases: async () => [],
    async counts() {
      await nextTurn();
      pool.wake();
      return { queued: waiting.length, isolated: 0, blocked: 0 };
    },
    claim: async () => waiting.splice(0),
    settle: async (batch) => batch.map(({ ending }) => settled.push(ending.kind) > 0),
  };
  let toldDrained = false;
  const events = { leased: vi.fn(), recorded: vi.fn(), changed: () => (toldDrained = pool.isDrained) };
  const records = { get: () => ({}), update: vi.fn(), save: vi.fn() };
  const pool = new Pool("p", settings, { store, records, events, isCutOff: () => false }, []);
  onTestFinished(() => pool.close());
  pool.update(settings, false, []);
  await until("it is restored", () => pool.isRestored);

  const stream = pool.connect(workerWithId("outside:w"), []);
  const deliveries = stream.outbox.deliveries(stream.outbox.closed);
  const aborts = [];
  void (async () => {
    for await (const delivery of deliveries) aborts.push(...delivery.aborts);
  })();
  await until("the task is aborted", () => aborts.length > 0);

  toldDrained = false;
  pool.update(settings, true, []);
  pool.receive(stream, {
    outcomes: [{ lease: "p.1.1", ending: { kind: "succeeded" } }],
    progress: [],
    checkpoints: [],
  });
  await until("it tells that it is drained", () => toldDrained);
  expect(settled).toEqual(["timed_out"]);
});
