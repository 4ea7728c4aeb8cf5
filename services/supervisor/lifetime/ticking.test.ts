import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { SteadyClock } from "../../../lib/clock.ts";
import { keepTicking } from "./ticking.ts";

/** A supervisor on a machine whose time the test moves. Its event loop turns only when it is woken. */
function ticking() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"], now: 300 });
  vi.spyOn(process, "hrtime").mockImplementation(() => [
    Math.floor(Date.now() / 1000),
    (Date.now() % 1000) * 1e6,
  ]);
  const world = {
    clock: new SteadyClock(300, () => Date.now()),
    isIdle: true,
    ticksMs: [],
    wake: () => nextTurn().then(() => nextTurn()),
    runUntil: (atMs) => void vi.advanceTimersByTime(atMs - Date.now()),
  };
  const stop = keepTicking(
    world.clock,
    () => world.ticksMs.push(Date.now()),
    () => world.isIdle,
  );
  onTestFinished(() => {
    stop();
    vi.useRealTimers().restoreAllMocks();
  });
  return world;
}

test("an idle supervisor ticks every fifth second, and its clock loses no time", () => {
  const world = ticking();
  world.runUntil(17_000);
  expect(world.ticksMs).toEqual([1000, 5000, 10_000, 15_000]);
  expect(world.clock.nowMs()).toBe(17_000);
});

test("after a wake-up that ends the idle time it ticks every second, and not in the midst of what woke it", async () => {
  const world = ticking();
  world.runUntil(7400);
  await world.wake();
  world.runUntil(7500);
  expect(world.ticksMs).toEqual([1000, 5000]);
  world.isIdle = false;
  await world.wake();
  world.runUntil(9000);
  expect(world.ticksMs).toEqual([1000, 5000, 8000, 9000]);
  world.isIdle = true;
  world.runUntil(20_000);
  expect(world.ticksMs.slice(4)).toEqual([10_000, 15_000, 20_000]);
});

test("a tick that is due when the idle time ends is not put off", async () => {
  const world = ticking();
  world.runUntil(9999);
  vi.setSystemTime(10_005);
  world.isIdle = false;
  await world.wake();
  world.runUntil(10_006);
  expect(world.ticksMs).toEqual([1000, 5000, 10_006]);
});

test("once something waits on the clock, even a short pause of the machine is left out", async () => {
  const world = ticking();
  world.runUntil(5100);
  onTestFinished(world.clock.at(7100, () => {}));
  await world.wake();
  vi.setSystemTime(9100);
  expect(world.clock.nowMs()).toBe(6600);
});
