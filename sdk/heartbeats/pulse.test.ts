import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Pulse } from "./pulse.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function rig(automatic) {
  const send = vi.fn(async () => true);
  const busySeconds = () => send.mock.calls.map(([seconds]) => seconds);
  return { send, busySeconds, pulse: new Pulse({ intervalMs: 1000, automatic, send }) };
}

test("nothing is sent before the release, or after the stop", async () => {
  const { send, pulse } = rig(true);
  expect([await pulse.beat(), await pulse.busy(1)]).toEqual([false, false]);
  await vi.advanceTimersByTimeAsync(5000);
  pulse.release();
  await pulse.now();
  await vi.advanceTimersByTimeAsync(2000);
  pulse.stop();
  await vi.advanceTimersByTimeAsync(5000);
  expect(send).toHaveBeenCalledTimes(3);
});

test("automatic beats carry what is left of a busy spell, and beat() ends it at once", async () => {
  const { busySeconds, pulse } = rig(true);
  pulse.release();
  await pulse.busy(10_000);
  await vi.advanceTimersByTimeAsync(2000);
  await pulse.beat();
  expect(busySeconds()).toEqual([10, 9, 8, 0]);
});

test("a burst of manual beats costs two sends, and one that is lost is sent again until it arrives", async () => {
  const { send, pulse } = rig(false);
  pulse.release();
  for (let beat = 0; beat < 1000; beat++) await pulse.beat();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(send).toHaveBeenCalledTimes(2);
  send.mockResolvedValueOnce(false).mockResolvedValueOnce(false);
  expect(await pulse.beat()).toBe(false);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(send).toHaveBeenCalledTimes(5);
});
