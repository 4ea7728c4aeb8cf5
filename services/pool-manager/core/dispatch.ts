/** A worker that may be given tasks. */
export interface Capacity {
  readonly worker: string;
  /** Tasks that it holds. */
  readonly load: number;
  /** How many more it may take. */
  readonly free: number;
  /** How many it may take beyond those, to start later. */
  readonly ahead: number;
  /** Whether it holds isolated tasks, and so takes no others. */
  readonly isolating: boolean;
  /** Whether it holds a task that may never end, so that it is no use waiting for it to empty. */
  readonly stuck: boolean;
}

export interface Backlog {
  readonly queued: number;
  /** Those of the queued that are isolated, because they may have killed a worker. */
  readonly isolated: number;
}

export interface Assignment {
  readonly worker: string;
  readonly count: number;
  readonly isolated: boolean;
}

/**
 * Spreads a backlog evenly over the workers. While isolated tasks wait, the less loaded half of
 * the workers is left to empty for them, and the other half carries on. Only what
 * no worker can start now is leased ahead.
 */
export function assignTasks(capacities: readonly Capacity[], backlog: Backlog): Assignment[] {
  const mixed = capacities.filter((capacity) => !capacity.isolating).sort((a, b) => a.load - b.load);
  const toIsolate = Math.ceil(capacities.length / 2) - (capacities.length - mixed.length);
  const reserved = mixed
    .filter((capacity) => !capacity.stuck)
    .slice(0, Math.max(Math.min(toIsolate, backlog.isolated), 0));
  const open = mixed.filter((capacity) => !reserved.includes(capacity));
  const assignments: Assignment[] = [];
  let isolatedLeft = backlog.isolated;
  for (const [index, { worker, load, free }] of reserved.entries()) {
    const count = load === 0 ? Math.min(free, Math.ceil(isolatedLeft / (reserved.length - index))) : 0;
    if (count > 0) assignments.push({ worker, count, isolated: true });
    isolatedLeft -= count;
  }

  const counts = new Map<string, number>();
  let left = backlog.queued - backlog.isolated;
  for (const room of ["free", "ahead"] as const) {
    // The fullest go first, so that what they cannot take falls to the others. Rounding down leaves a
    // lone task to the emptiest.
    const takers = open.filter((capacity) => capacity[room] > 0).sort((a, b) => a[room] - b[room]);
    for (const [index, capacity] of takers.entries()) {
      const count = Math.min(capacity[room], Math.floor(left / (takers.length - index)));
      if (count > 0) counts.set(capacity.worker, (counts.get(capacity.worker) ?? 0) + count);
      left -= count;
    }
  }
  for (const [worker, count] of counts) assignments.push({ worker, count, isolated: false });
  return assignments;
}
