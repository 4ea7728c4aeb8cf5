// Decides whether a run has stalled. Time is an argument, and nothing here does I/O.
import type { ProgressConfig } from "../../../../../lib/config/types.ts";

const LOOK_MS = { least: 20, most: 1000, perTimeout: 10 } as const;
/** After heartbeats could not get through, a run has at least this long, or its whole timeout, to be heard again. */
const AFTER_OUTAGE_MS = 60_000;

/** The counts in a heartbeat, in which 0 also stands for one that was left out. */
export interface TaskCounts {
  readonly active: number;
  readonly completed: number;
}

/** What was found at one look. */
export interface Look {
  readonly elapsedMs: number;
  /** It has made progress, or been idle, at some time since the look before. */
  readonly isWell: boolean;
  /** Its progress depends on heartbeats, and they cannot get through. */
  readonly isCutOff: boolean;
}

export function lookIntervalMs(timeoutMs: number): number {
  return Math.min(Math.max(timeoutMs / LOOK_MS.perTimeout, LOOK_MS.least), LOOK_MS.most);
}

/**
 * How long the run has gone without progress, after one more look. A look that comes very late counts as only a little
 * late, since the machine has slept or the supervisor was frozen.
 */
export function quietAfter(
  quietMs: number,
  { elapsedMs, isWell, isCutOff }: Look,
  timeoutMs: number,
): number {
  if (isWell) return 0;
  if (isCutOff) return Math.min(quietMs, Math.max(timeoutMs - AFTER_OUTAGE_MS, 0));
  return quietMs + Math.min(elapsedMs, 1.5 * lookIntervalMs(timeoutMs));
}

/** What would have been progress, and did not happen. */
export function describeLack({ output, file, tasks }: ProgressConfig): string {
  const lacks = [
    output && "no new output",
    file !== null && `no change to ${file}`,
    tasks && "no task completed",
  ];
  return lacks.filter(Boolean).join(", ");
}
