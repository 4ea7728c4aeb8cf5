// A meter's past reports, in bounded space. The older they are, the more of them share a bucket.

/** No bucket is wider than its age divided by this. It holds about this many for each doubling of age. */
const RESOLUTION = 64;
const NARROWEST_MS = 16;

/**
 * The time of the bucket's latest report, and its sum in units. All of it counts for as long as that report does, so a
 * window's sum is never too low, and a report stays in it for at most 1/64 of the window too long.
 */
export type Bucket = readonly [atMs: number, units: string];

/** Slots are powers of two, so that a narrow one always lies within one wide one. */
function isSameSlot(earlierMs: number, laterMs: number, nowMs: number): boolean {
  const widthMs = 2 ** Math.floor(Math.log2(Math.max((nowMs - laterMs) / RESOLUTION, NARROWEST_MS)));
  return Math.floor(earlierMs / widthMs) === Math.floor(laterMs / widthMs);
}

/** Joins what has grown old enough to share a bucket, and drops what is older than `keepMs`. Oldest first. */
export function compact(buckets: readonly Bucket[], nowMs: number, keepMs: number): Bucket[] {
  const kept: Bucket[] = [];
  for (const bucket of buckets) {
    const [atMs, units] = bucket;
    if (nowMs - atMs >= keepMs) continue;
    const last = kept.at(-1);
    if (last && isSameSlot(last[0], atMs, nowMs))
      kept[kept.length - 1] = [atMs, String(BigInt(last[1]) + BigInt(units))];
    else kept.push(bucket);
  }
  return kept;
}

export function sumWithin(buckets: readonly Bucket[], perMs: number, nowMs: number): bigint {
  return buckets.reduce((sum, [atMs, units]) => (nowMs - atMs < perMs ? sum + BigInt(units) : sum), 0n);
}

/** When the window's sum will be under `units`, if nothing is added. It may be in the past. */
export function fallsBelowAtMs(buckets: readonly Bucket[], perMs: number, units: bigint): number {
  let sum = 0n;
  for (const [atMs, own] of buckets.toReversed()) {
    sum += BigInt(own);
    if (sum >= units) return atMs + perMs;
  }
  return 0;
}
