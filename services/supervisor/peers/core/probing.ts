// When one of our own services is probed, and when it is replaced.

const PROBE_INTERVAL_MS = 10_000;
/** A service that works is heard from every 10 s or sooner, and this allows it a second more. */
const LONGEST_SILENCE_MS = 11_000;
export const TRY_MS = 1000;
export const REPLACE_AFTER_MS = 15_000;

export interface Probing {
  /** When the last probe began, or would have if the service had been running. */
  readonly probedAtMs: number;
  /** The run whose probes have all failed, and since when. */
  readonly failing?: { readonly run: number; readonly sinceMs: number };
}

/** `heardAtMs` is when the service last showed by itself that it works. Pass undefined if there is reason to doubt that. */
export function nextProbeAtMs({ probedAtMs, failing }: Probing, heardAtMs: number | undefined): number {
  if (failing) return probedAtMs + TRY_MS;
  const dueAtMs = probedAtMs + PROBE_INTERVAL_MS;
  return heardAtMs === undefined ? dueAtMs : Math.max(dueAtMs, heardAtMs + LONGEST_SILENCE_MS);
}

export function afterProbe(
  { failing }: Probing,
  run: number,
  probedAtMs: number,
  hasFailed: boolean,
): Probing {
  if (!hasFailed) return { probedAtMs };
  return { probedAtMs, failing: failing?.run === run ? failing : { run, sinceMs: probedAtMs } };
}

export function isToBeReplaced({ failing }: Probing, nowMs: number): boolean {
  return failing !== undefined && nowMs - failing.sinceMs >= REPLACE_AFTER_MS;
}
