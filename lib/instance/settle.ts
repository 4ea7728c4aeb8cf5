// Has V8 give back, once, what a process needed only to start.
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { SECOND_MS, untilTickMs } from "../async/ticks.ts";

/** The code cache is written before this, and must be written under the usual flags. */
const START_MS = 3000;
/** V8 considers a collection of its own every 8 s, and then makes up to three. */
const QUIET_SECONDS = 12;
const QUIET_CPU_MS = 200;
/** A process stands still while its whole heap is compacted: for half a second with 10,000 children. */
const LARGEST_HEAP_BYTES = 64 * 1024 ** 2;

type Flag = readonly [settling: string, usual: string];

const FLAGS: readonly Flag[] = [
  // V8 then collects at its next chance, where it might wait for most of a minute, and leaves no page half empty.
  ["--optimize-for-size", "--no-optimize-for-size"],
  ["--compact-on-every-full-gc", "--no-compact-on-every-full-gc"],
  // A function that has not run since the last collection is compiled again if it is ever called.
  ["--bytecode-old-age=1", "--bytecode-old-age=5"],
];

export function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function wait(delayMs: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, delayMs).unref());
}

async function isNextSecondQuiet(): Promise<boolean> {
  const beforeMs = cpuMs();
  await wait(untilTickMs(SECOND_MS));
  return cpuMs() - beforeMs < QUIET_CPU_MS;
}

/**
 * Resolves once the process has had its one chance to compact its heap. The flags would slow real work, so they are set
 * only after a quiet second, and the next busy one ends it. A large heap is left as it is.
 */
export async function settleHeap({
  setFlag = setFlagsFromString,
  heapBytes = () => getHeapStatistics().used_heap_size,
} = {}): Promise<void> {
  await wait(START_MS);
  while (!(await isNextSecondQuiet()));
  if (heapBytes() > LARGEST_HEAP_BYTES) return;
  for (const [settling] of FLAGS) setFlag(settling);
  for (let seconds = 0; seconds < QUIET_SECONDS && (await isNextSecondQuiet()); ) seconds++;
  for (const [, usual] of FLAGS) setFlag(usual);
}
