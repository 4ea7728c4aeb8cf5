// The clock of the sliding windows. Unlike the tree's, it goes on while Heartwood is down and while the machine sleeps.
// Unlike the wall clock, it cannot be set, so no jump empties a window or prolongs a rest.

/** A wall clock that is off by less than this is not worth a write. */
const DRIFT_MS = 2000;

export interface Reading {
  readonly bootId: string;
  /** The time since the machine started, with its sleep. */
  readonly uptimeMs: number;
  readonly wallMs: number;
}

/** What the clock showed at one reading. */
export interface Anchor extends Reading {
  readonly atMs: number;
}

function isSameBoot(anchor: Anchor, { bootId, uptimeMs }: Reading): boolean {
  return anchor.bootId === bootId && uptimeMs >= anchor.uptimeMs;
}

/** Only the wall clock can tell how long a reboot took. */
export function timeAt(anchor: Anchor, reading: Reading): number {
  const passedMs = isSameBoot(anchor, reading)
    ? reading.uptimeMs - anchor.uptimeMs
    : reading.wallMs - anchor.wallMs;
  return anchor.atMs + Math.max(Math.round(passedMs), 0);
}

export function wallTimeOf(anchor: Anchor, atMs: number): number {
  return anchor.wallMs + atMs - anchor.atMs;
}

/**
 * The same anchor while it still tells the wall time, and else a new one. `latestMs` is the latest time that is stored
 * anywhere, which the clock must not go back behind if the machine starts with a wall clock that is slow.
 */
export function anchorFor(anchor: Anchor | null, reading: Reading, latestMs: number): Anchor {
  const atMs = anchor ? timeAt(anchor, reading) : reading.wallMs;
  const isTrue =
    anchor && isSameBoot(anchor, reading) && Math.abs(wallTimeOf(anchor, atMs) - reading.wallMs) < DRIFT_MS;
  return isTrue && atMs >= latestMs ? anchor : { ...reading, atMs: Math.max(atMs, latestMs) };
}
