import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Notifier } from "../../../lib/async/notifier.ts";
import { sendUsage } from "./usage.ts";

test("unchanged samples are held back, and a flush has them stored", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const ended = new AbortController();
  onTestFinished(() => {
    ended.abort();
    vi.useRealTimers();
  });
  const heldCounts = [];
  async function* recordUsage(requests) {
    for await (const { heldAges } of requests) {
      heldCounts.push(heldAges.length);
      yield { keepsSamples: true, mayHold: true };
    }
  }
  const service = {
    endpoints: { peers: {} },
    keepOpen: (_, session) => session(ended.signal),
    peer: () => ({ client: () => ({ recordUsage }) }),
  };
  const reading = { path: "a", cpuPercent: 0, memoryBytes: 1, handles: 1 };
  const usage = { sampled: new Notifier(), readings: new Map([[1, reading]]), isWatched: false };
  const flush = sendUsage(service, { clock: { nowMs: Date.now } }, usage);

  for (let round = 0; round < 3; round++) {
    await nextTurn();
    vi.advanceTimersByTime(10_000);
    usage.sampled.notify();
  }
  await nextTurn();
  expect(heldCounts).toEqual([0]);
  await flush(ended.signal);
  expect(heldCounts).toEqual([0, 2]);
});
