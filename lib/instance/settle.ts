// Has V8 give back, once, what a process needed only to start.
import { setFlagsFromString } from "node:v8";
import { SECOND_MS, untilTickMs } from "../async/ticks.ts";

/** The code cache is written before this, and must be written under the usual flags. */
const START_MS = 3000;
/** V8 considers a collection of its own every 8 s, and then makes up to three. */
const QUIET_SECONDS = 12;
const QUIET_CPU_MS = 200;

type Flag = readonly [settling: string, usual: string];

/** V8 then collects at its next chance, where it might wait for most of a minute, and leaves no page half empty. */
const COMPACT: readonly Flag[] = [
  ["--optimize-for-size", "--no-optimize-for-size"],
  ["--compact-on-every-full-gc", "--no-compact-on-every-full-gc"],
];
/** A function that has not run since the last collection is compiled again if it is ever called. */
const DROP_CODE: Flag = ["--bytecode-old-age=1", "--bytecode-old-age=6"];

export function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function wait(delayMs: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, delayMs).unref());
}

/**
 * Resolves once the process has been quiet for long enough to have compacted its heap. The flags would slow real work,
 * so they are set only after a quiet second. `keepsCode` is for a process whose rare work has to be quick.
 */
export async function settleHeap({ keepsCode = false, setFlag = setFlagsFromString } = {}): Promise<void> {
  const flags = keepsCode ? COMPACT : [...COMPACT, DROP_CODE];
  const set = (isSettling: boolean): void => {
    for (const [settling, usual] of flags) setFlag(isSettling ? settling : usual);
  };
  await wait(START_MS);
  for (let quietSeconds = 0; quietSeconds <= QUIET_SECONDS; ) {
    const beforeMs = cpuMs();
    await wait(untilTickMs(SECOND_MS));
    const isQuiet = cpuMs() - beforeMs < QUIET_CPU_MS;
    if (isQuiet !== quietSeconds > 0) set(isQuiet);
    quietSeconds = isQuiet ? quietSeconds + 1 : 0;
  }
  set(false);
}
