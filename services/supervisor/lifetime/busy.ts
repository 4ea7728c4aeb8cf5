/** The CPU time in each second that counts as no work at all. */
const IDLE_MS = 50;
/** More than the start of a hundred children takes. */
const BUSY_MS = 1000;

/** Returns what to call every second with the process's CPU time. That says whether the process is being kept busy. */
export function busyMeter(): (cpuMs: number) => boolean {
  let lastMs = 0;
  let workMs = 0;
  return (cpuMs) => {
    workMs = Math.max(workMs + cpuMs - lastMs - IDLE_MS, 0);
    lastMs = cpuMs;
    return workMs > BUSY_MS;
  };
}
