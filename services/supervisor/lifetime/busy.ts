/** The share of a core that counts as no work at all. */
const IDLE_SHARE = 0.05;
/** More than the start of a hundred children takes. */
const BUSY_MS = 1000;

/** Returns what to call every few seconds with the process's age and CPU time. That says whether it is being kept busy. */
export function busyMeter(): (ageMs: number, cpuMs: number) => boolean {
  let last = { ageMs: 0, cpuMs: 0 };
  let workMs = 0;
  return (ageMs, cpuMs) => {
    workMs = Math.max(workMs + cpuMs - last.cpuMs - (ageMs - last.ageMs) * IDLE_SHARE, 0);
    last = { ageMs, cpuMs };
    return workMs > BUSY_MS;
  };
}
