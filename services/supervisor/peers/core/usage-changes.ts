// What the collector is sent of a round of measurements.

export interface Figures {
  readonly cpuPercent: number;
  readonly memoryBytes: number;
  readonly handles: number;
}

/** By path. */
export type Round = ReadonlyMap<string, Figures>;

/** A path that has two runs uses what both do. */
export function addFigures(round: Map<string, Figures>, path: string, figures: Figures): void {
  const other = round.get(path);
  const sum = other && {
    cpuPercent: other.cpuPercent + figures.cpuPercent,
    memoryBytes: other.memoryBytes + figures.memoryBytes,
    handles: other.handles + figures.handles,
  };
  round.set(path, sum ?? figures);
}

/** The figures that differ from the earlier round's. Undefined if a path has come or gone, when all must be sent. */
export function changesBetween(earlier: Round, later: Round): Round | undefined {
  const changes = new Map<string, Figures>();
  let known = 0;
  later.forEach((now, path) => {
    const was = earlier.get(path);
    if (!was) return;
    known += 1;
    if (
      was.cpuPercent !== now.cpuPercent ||
      was.memoryBytes !== now.memoryBytes ||
      was.handles !== now.handles
    )
      changes.set(path, now);
  });
  return known === earlier.size && known === later.size ? changes : undefined;
}

/** With this many held back, a quiet instance sends one round a minute. */
const MOST_HELD = 5;
/** Our own services always use a little, and below this that is no news. */
const QUIET_CPU_PERCENT = 1;

/** Whether a round with these changes says so little that it can wait, and be stored later as a copy of the earlier one. */
export function canWait(earlier: Round, changes: Round, heldCount: number): boolean {
  const isMinor = ([path, { cpuPercent }]: [string, Figures]): boolean =>
    path.startsWith("system/") &&
    Math.max(cpuPercent, earlier.get(path)?.cpuPercent ?? 0) < QUIET_CPU_PERCENT;
  return heldCount < MOST_HELD && [...changes].every(isMinor);
}
