// Turns the totals of a cumulative OpenTelemetry sum into what each adds.

/** The latest total of a series that has been counted. Both are whole numbers, as text. */
export interface Total {
  readonly units: string;
  readonly timeNanos: string;
}

export interface Point {
  readonly units: bigint;
  readonly timeNanos: bigint;
  /** Whether it says when its series began. The start is then part of the series' name, so a new start is a new series. */
  readonly hasStart: boolean;
  readonly isMonotonic: boolean;
}

/** What the point adds, and the total to remember. Undefined if it is a repeat, or was overtaken by a later one. */
export function advance(last: Total | undefined, point: Point): { added: bigint; total: Total } | undefined {
  const { units, timeNanos, hasStart, isMonotonic } = point;
  const total = { units: String(units), timeNanos: String(timeNanos) };
  if (!last) return { added: units, total };
  const rise = units - BigInt(last.units);
  const isEarlier = timeNanos < BigInt(last.timeNanos);
  // Since one start, a higher total is a later one whatever the exporter's clock says.
  if (rise > 0n) return isEarlier && !(hasStart && isMonotonic) ? undefined : { added: rise, total };
  if (rise === 0n || isEarlier || (timeNanos !== 0n && timeNanos === BigInt(last.timeNanos)))
    return undefined;
  return { added: isMonotonic ? units : 0n, total };
}
