import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Families } from "./family.ts";

const HEAD = { run: 1, main: { pid: 10, startTime: "1" } };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Each member is "mortal", "stuck" in the kernel, or "refusing" our signals. Returns what `kill` leaves, and when. */
async function kill(kinds) {
  const living = new Map(Object.entries(kinds).map(([pid, kind]) => [Number(pid), kind]));
  const families = new Families({
    families: () => new Map([[1, [...living.keys()].map((pid) => ({ pid, startTime: "1" }))]]),
    signal: ({ pid }) => living.get(pid) === "mortal" && living.delete(pid),
    isAlive: ({ pid }) => living.has(pid),
    refusesSignals: ({ pid }) => living.get(pid) === "refusing",
  });
  const startMs = Date.now();
  const killing = families.kill(HEAD);
  await vi.runAllTimersAsync();
  return { left: (await killing).map(({ pid }) => pid), seconds: Math.floor((Date.now() - startMs) / 1000) };
}

test("a kill gives up at once on what refuses signals, and after a while on what outlives SIGKILL", async () => {
  expect(await kill({ 10: "mortal", 11: "mortal" })).toEqual({ left: [], seconds: 0 });
  expect(await kill({ 10: "mortal", 11: "refusing" })).toEqual({ left: [11], seconds: 0 });
  expect(await kill({ 10: "mortal", 11: "refusing", 12: "stuck" })).toEqual({ left: [11, 12], seconds: 5 });
});
