// Which due times have come. All times here are wall times, which can step either way.

/** The first due time later than the given one. */
export type Timetable = (afterMs: number) => number | null;

type Span = readonly [fromMs: number, toMs: number];

export interface Calendar {
  /** Due times up to this one have been dealt with. It follows a clock that steps back. */
  readonly cursorMs: number;
  /**
   * The spans whose due times have been taken, in order. None is taken again. A single high-water mark would be
   * simpler, but a clock that was once a year fast would then silence the job for a year.
   */
  readonly spent: readonly Span[];
}

export interface Turn {
  readonly calendar: Calendar;
  /** The latest due time that has come, if it is recent enough to take. */
  readonly dueMs: number | null;
  /** The first and last of those that have come and will not be taken. */
  readonly missed: Span | null;
}

const MAX_SPANS = 8;
/** No timer is exact, so even with no catch-up this much lateness is on time. */
const ON_TIME_MS = 1000;

function skippingSpent({ spent }: Calendar, timetable: Timetable): Timetable {
  return (afterMs) => {
    let dueMs = timetable(afterMs);
    for (const [fromMs, toMs] of spent)
      if (dueMs !== null && fromMs <= dueMs && dueMs <= toMs) dueMs = timetable(toMs);
    return dueMs;
  };
}

export function nextDueMs(calendar: Calendar, timetable: Timetable): number | null {
  return skippingSpent(calendar, timetable)(calendar.cursorMs);
}

/** The last due time up to `limitMs`, given an earlier one. It bisects, as there may be millions between. */
function latestDueMs(next: Timetable, knownMs: number, limitMs: number): number {
  let [lowMs, highMs] = [knownMs, limitMs];
  for (let probeMs = lowMs; lowMs < highMs; probeMs = Math.floor((lowMs + highMs) / 2)) {
    const dueMs = next(probeMs);
    if (dueMs !== null && dueMs > probeMs && dueMs <= highMs) lowMs = dueMs;
    else highMs = probeMs;
  }
  return lowMs;
}

/**
 * Adds a due time to the spans. Above MAX_SPANS the two closest are merged, which keeps the wide gaps that a clock
 * step leaves.
 */
function spend(spent: readonly Span[], dueMs: number): Span[] {
  const spans = [...spent, [dueMs, dueMs] as const].sort(([a], [b]) => a - b);
  if (spans.length <= MAX_SPANS) return spans;
  const gaps = spans.slice(1).map(([fromMs], index) => fromMs - (spans[index]?.[1] ?? fromMs));
  const closest = gaps.indexOf(Math.min(...gaps));
  const ends = spans.slice(closest, closest + 2).flat();
  return spans.toSpliced(closest, 2, [Math.min(...ends), Math.max(...ends)]);
}

/** Brings the calendar to the present. However many due times have come, at most one is taken. */
export function turn(calendar: Calendar, timetable: Timetable, wallMs: number, catchUpMs: number): Turn {
  const nothing = { calendar, dueMs: null, missed: null };
  if (wallMs < calendar.cursorMs) return { ...nothing, calendar: { ...calendar, cursorMs: wallMs } };
  const next = skippingSpent(calendar, timetable);
  const firstMs = next(calendar.cursorMs);
  if (firstMs === null || firstMs > wallMs) return nothing;
  const lastMs = latestDueMs(next, firstMs, wallMs);
  if (wallMs - lastMs > Math.max(catchUpMs, ON_TIME_MS))
    return { calendar: { ...calendar, cursorMs: lastMs }, dueMs: null, missed: [firstMs, lastMs] };
  return {
    calendar: { cursorMs: lastMs, spent: spend(calendar.spent, lastMs) },
    dueMs: lastMs,
    missed: firstMs < lastMs ? [firstMs, latestDueMs(next, firstMs, lastMs - 1)] : null,
  };
}
