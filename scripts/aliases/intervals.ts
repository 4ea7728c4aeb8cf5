// What the services' bundles get for setInterval. grpc-js has an interval of 10 s for each channel, and each would wake
// an idle process at a time of its own. Here an interval of whole slow ticks falls on those ticks.
import { everyTick, SLOW_TICK_MS } from "../../lib/async/ticks.ts";

const LONGEST_MS = 2 ** 31 - 1;

const stops = new WeakMap<NodeJS.Timeout, () => void>();

export function setInterval(
  work: (...args: unknown[]) => void,
  periodMs = 0,
  ...args: unknown[]
): NodeJS.Timeout {
  if (periodMs <= 0 || periodMs % SLOW_TICK_MS !== 0) return globalThis.setInterval(work, periodMs, ...args);
  // The caller gets a real timer, which keeps the process alive unless it is told not to.
  const handle = globalThis.setInterval(() => {}, LONGEST_MS);
  stops.set(
    handle,
    everyTick(periodMs, () => work(...args), { keepsAlive: false }),
  );
  return handle;
}

export function clearInterval(handle: NodeJS.Timeout): void {
  stops.get(handle)?.();
  globalThis.clearInterval(handle);
}
