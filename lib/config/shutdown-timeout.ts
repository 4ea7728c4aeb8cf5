import type { ChildConfig, Config } from "./types.ts";

const USUAL_TIMEOUT_MS = 60_000;
/** For our own services, and for what takes no time in principle. */
const MARGIN_MS = 10_000;

function stopTimeMs(child: ChildConfig): number {
  return child.kind === "program"
    ? child.stop.timeoutMs + (child.hooks?.after_stop?.timeoutMs ?? 0)
    : child.children.reduce((sum, inner) => sum + stopTimeMs(inner), 0);
}

/** What is set; else a minute, or as long as every drain and stop would take if each ran to its own limit. */
export function shutdownTimeoutMs({ shutdown, pools, jobs, root, defaults }: Config): number {
  const poolsMs = pools.length > 0 ? shutdown.drainTimeoutMs + defaults.stop.timeoutMs : 0;
  const jobsMs = Math.max(0, ...jobs.map(({ stop }) => stop.timeoutMs));
  return shutdown.timeoutMs ?? Math.max(USUAL_TIMEOUT_MS, jobsMs + poolsMs + stopTimeMs(root) + MARGIN_MS);
}
