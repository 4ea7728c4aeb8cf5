import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { HeartbeatScheduler } from "./scheduler.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function rig(automatic) {
  const send = vi.fn(async () => true);
  const busySeconds = () => send.mock.calls.map(([seconds]) => seconds);
  return { send, busySeconds, scheduler: new HeartbeatScheduler({ intervalMs: 1000, automatic, send }) };
}

test("nothing is sent before the release, or after the stop", async () => {
  const { send, scheduler } = rig(true);
  expect([await scheduler.beat(), await scheduler.busy(1)]).toEqual([false, false]);
  await vi.advanceTimersByTimeAsync(5000);
  scheduler.release();
  await scheduler.now();
  await vi.advanceTimersByTimeAsync(2000);
  scheduler.stop();
  await vi.advanceTimersByTimeAsync(5000);
  expect(send).toHaveBeenCalledTimes(3);
});

test("automatic beats carry what is left of a busy spell, and beat() ends it at once", async () => {
  const { busySeconds, scheduler } = rig(true);
  scheduler.release();
  await scheduler.busy(10_000);
  await vi.advanceTimersByTimeAsync(2000);
  await scheduler.beat();
  expect(busySeconds()).toEqual([10, 9, 8, 0]);
});

test("a burst of manual beats costs two sends, and one that is lost is sent again until it arrives", async () => {
  const { send, scheduler } = rig(false);
  scheduler.release();
  for (let beat = 0; beat < 1000; beat++) await scheduler.beat();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(send).toHaveBeenCalledTimes(2);
  send.mockResolvedValueOnce(false).mockResolvedValueOnce(false);
  expect(await scheduler.beat()).toBe(false);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(send).toHaveBeenCalledTimes(5);
});
