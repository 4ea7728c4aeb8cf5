// What children's heartbeats say of their work: tasks, errors, and metrics of their own.

export const MAX_CUSTOM = 16;
const MAX_NAME_CHARACTERS = 64;
/** Sums of values up to this size stay finite. */
const MAX_VALUE = 1e100;

/** As in one heartbeat, in which 0 also stands for a field that was left out. */
export interface Reported {
  readonly activeTasks: number;
  readonly completedTasks: number;
  readonly errors: number;
  readonly custom: Readonly<Record<string, number>>;
}

/** All that is known of one child's latest run. */
export interface Figures extends Omit<Reported, "custom"> {
  readonly run: number;
  /** Whether it has reported any task or error. Until then its zeros mean nothing. */
  readonly countsTasks: boolean;
  readonly custom: ReadonlyMap<string, number>;
  /** How many custom metrics of its last heartbeat were left out, for their number, name or value. */
  readonly leftOut: number;
  /** How much the two totals have grown since the last sample, over any restarts. */
  readonly newTasks: number;
  readonly newErrors: number;
}

/** A total that falls has been counted afresh. One of 0, as in a bare ping, says nothing. */
function growth(before: number, now: number): number {
  return now >= before ? now - before : now;
}

/** As with most pings. To copy each sender's figures for those would keep the garbage collector busy. */
function isNoNews(known: Figures, { activeTasks, completedTasks, errors, custom }: Reported): boolean {
  const counts = [known.activeTasks, known.leftOut, activeTasks, completedTasks, errors];
  return counts.every((count) => count === 0) && Object.keys(custom).length === 0;
}

export function afterReport(before: Figures | undefined, run: number, reported: Reported): Figures {
  if (before && run < before.run) return before;
  const same = before?.run === run ? before : undefined;
  if (same && isNoNews(same, reported)) return same;
  // With nothing before it, the run may be days old, and its totals are no news.
  const base = same ?? (before ? { completedTasks: 0, errors: 0 } : reported);
  const custom = new Map(same?.custom);
  let leftOut = 0;
  for (const [name, value] of Object.entries(reported.custom)) {
    const hasRoom = custom.has(name) || custom.size < MAX_CUSTOM;
    if (hasRoom && name !== "" && name.length <= MAX_NAME_CHARACTERS && Math.abs(value) <= MAX_VALUE)
      custom.set(name, value);
    else leftOut++;
  }
  const { activeTasks, completedTasks, errors } = reported;
  return {
    run,
    activeTasks,
    completedTasks: completedTasks || (same?.completedTasks ?? 0),
    errors: errors || (same?.errors ?? 0),
    countsTasks: (same?.countsTasks ?? false) || activeTasks + completedTasks + errors > 0,
    custom,
    leftOut,
    newTasks: (before?.newTasks ?? 0) + growth(base.completedTasks, completedTasks),
    newErrors: (before?.newErrors ?? 0) + growth(base.errors, errors),
  };
}
