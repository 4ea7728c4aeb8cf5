import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Components } from "./components.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function rig(...parts) {
  const log = [];
  const problems = [];
  const records = parts.map(({ name, supervised = true, start, stop, health = () => true }) => ({
    name,
    supervised,
    health,
    start: () => log.push(`+${name}`) && start?.(),
    stop: () => log.push(`-${name}`) && stop?.(),
  }));
  return { log, problems, components: new Components(records, 1000, (what) => problems.push(what)) };
}

const after = (ms) => () => new Promise((resolve) => setTimeout(resolve, ms));
const fail = () => Promise.reject(new Error("no"));

test("each waits for the one before to start, and they stop in reverse though one fails to", async () => {
  const { log, components } = rig(
    { name: "a", start: after(50) },
    { name: "pure", supervised: false },
    { name: "b", stop: fail },
  );
  void components.start();
  await vi.advanceTimersByTimeAsync(49);
  expect(log).toEqual(["+a"]);
  await vi.advanceTimersByTimeAsync(1);
  expect(await components.stop()).toBe(false);
  expect(log).toEqual(["+a", "+b", "-b", "-a"]);
});

test("an unhealthy one restarts alone, ever more slowly, and an unsupervised one is only reported", async () => {
  const { log, problems, components } = rig(
    { name: "good" },
    { name: "bad", health: fail },
    { name: "pure", supervised: false, health: () => false },
  );
  await components.start();
  const restarts = [];
  for (let second = 1; second <= 8; second++) {
    await vi.advanceTimersByTimeAsync(1000);
    restarts.push(components.states[1].restarts);
  }
  expect(restarts).toEqual([1, 1, 2, 2, 2, 2, 3, 3]);
  expect(log.join(" ")).toBe("+good +bad -bad +bad -bad +bad -bad +bad");
  expect(components.states).toMatchObject([
    { healthy: true },
    { healthy: false, lastError: "no" },
    { healthy: false },
  ]);
  expect(problems).toHaveLength(2);
});

test("a health check that hangs is a failure, and a restart that fails is tried again", async () => {
  const health = vi.fn(() => true).mockImplementationOnce(() => new Promise(() => {}));
  const start = vi
    .fn()
    .mockImplementationOnce(() => {})
    .mockImplementationOnce(fail);
  const { log, components } = rig({ name: "a", health, start });
  await components.start();
  await vi.advanceTimersByTimeAsync(9000);
  expect(log).toEqual(["+a", "-a", "+a", "+a"]);
  expect(components.states).toMatchObject([{ healthy: true, restarts: 2 }]);
});

test("a stop in the middle of a start or a restart leaves nothing running", async () => {
  const starting = rig({ name: "a", start: after(500) }, { name: "b" });
  const restarting = rig({ name: "a", stop: after(500), health: () => false });
  await restarting.components.start();
  await vi.advanceTimersByTimeAsync(1000);
  void starting.components.start();
  const stopped = Promise.all([starting.components.stop(), restarting.components.stop()]);
  await vi.advanceTimersByTimeAsync(60_000);
  await stopped;
  expect([starting.log, restarting.log]).toEqual([
    ["+a", "-a"],
    ["+a", "-a"],
  ]);
});
