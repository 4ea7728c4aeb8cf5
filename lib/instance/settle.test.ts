import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { settleHeap } from "./settle.ts";

const setFlag = vi.fn();
let usedMs = 0;

/** Lets seconds pass in which the process uses this much CPU, and gives the flags that were set in them. */
async function flagsIn(seconds: number, cpuMs: number): Promise<string[]> {
  setFlag.mockClear();
  for (let second = 0; second < seconds; second++) {
    usedMs += cpuMs;
    await vi.advanceTimersByTimeAsync(1000);
  }
  return setFlag.mock.calls.flat();
}

beforeEach(() => {
  vi.useFakeTimers();
  vi.spyOn(process, "cpuUsage").mockImplementation(() => ({ user: usedMs * 1000, system: 0 }));
});
afterEach(() => void vi.useRealTimers().restoreAllMocks());

const SETTLING = ["--optimize-for-size", "--compact-on-every-full-gc", "--bytecode-old-age=1"];
const USUAL = ["--no-optimize-for-size", "--no-compact-on-every-full-gc", "--bytecode-old-age=5"];

const heapOf = (megabytes) => () => megabytes * 1024 ** 2;

test("the flags are set only once the process is quiet, and are put back for good when it has been for long enough", async () => {
  const settled = settleHeap({ setFlag, heapBytes: heapOf(20) });
  expect(await flagsIn(3, 0)).toEqual([]);
  expect(await flagsIn(30, 900)).toEqual([]);
  expect(await flagsIn(12, 1)).toEqual(SETTLING);
  expect(await flagsIn(3, 1)).toEqual(USUAL);
  await settled;
  expect(vi.getTimerCount()).toBe(0);
});

test("work that comes in bursts meets the flags only once", async () => {
  const settled = settleHeap({ setFlag, heapBytes: heapOf(20) });
  expect(await flagsIn(8, 1)).toEqual(SETTLING);
  expect(await flagsIn(2, 900)).toEqual(USUAL);
  expect(await flagsIn(30, 1)).toEqual([]);
  await settled;
});

test("a large heap is never compacted, since the pause would pass for an outage", async () => {
  const settled = settleHeap({ setFlag, heapBytes: heapOf(200) });
  expect(await flagsIn(30, 1)).toEqual([]);
  await settled;
});
