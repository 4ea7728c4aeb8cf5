// Redis does not say when it has lost data, so each answer from it is compared with the one before.
import { counted } from "../../../lib/wording.ts";

/** What a pool's queue in Redis held at one moment. */
export interface QueueSnapshot {
  /** Random text that the first submit stores. Empty before that. */
  readonly epoch: string;
  /** How many tasks it has ever accepted. */
  readonly accepted: number;
  /** Those that are waiting, running or dead. */
  readonly unfinished: number;
  readonly running: number;
  /** The unfinished tasks that it has counted in this epoch and no longer has, because it evicted a key. */
  readonly missing: number;
  /** The unfinished tasks that it had when this epoch began. They outlived the key that holds the epoch. */
  readonly inherited: number;
}

/** What is remembered of a pool's Redis. A place is its URL without the user and password. */
export interface LossRecord {
  readonly snapshot?: QueueSnapshot & { readonly place: string };
  readonly lost?: { readonly place: string; readonly count: number };
  /** Tasks in a Redis that the pool's `queue` no longer names. */
  readonly left?: { readonly place: string; readonly count: number; readonly epoch: string };
}

/** The most tasks that can have been lost between two snapshots. Tasks that had ended do not count. */
function lostBetween(before: QueueSnapshot, now: QueueSnapshot): number {
  if (before.epoch !== "" && now.epoch !== before.epoch)
    return Math.max(before.unfinished - now.inherited, 0) + now.missing;
  const rolledBack = Math.min(Math.max(before.accepted - now.accepted, 0), before.unfinished);
  return rolledBack + Math.max(now.missing - before.missing, 0);
}

export function afterSnapshot(record: LossRecord, place: string, now: QueueSnapshot): LossRecord {
  const { snapshot: before, lost, left } = record;
  const count = before?.place === place ? lostBetween(before, now) : 0;
  const isBack = left && (left.epoch === "" ? left.place === place : left.epoch === now.epoch);
  return {
    snapshot: { ...now, place },
    lost: count > 0 ? { place, count: count + (lost?.count ?? 0) } : lost,
    left: isBack ? undefined : left,
  };
}

/** The pool's `queue` now names this place, which is empty for the state folder. */
export function afterMove({ snapshot, lost, left }: LossRecord, place: string): LossRecord {
  if (!snapshot || snapshot.place === place) return { snapshot, lost, left };
  // Running tasks are recorded where they came from.
  const count = snapshot.unfinished - snapshot.running;
  if (count === 0) return { snapshot: undefined, lost, left };
  const { epoch, place: old } = snapshot;
  // Only one place can be returned to, so what was left in an earlier one now counts as lost.
  const earlier = left &&
    left.place !== place && { place: left.place, count: left.count + (lost?.count ?? 0) };
  return { snapshot: undefined, lost: earlier || lost, left: { place: old, count, epoch } };
}

/** What happened and what to do, for people. Empty if nothing is lost. */
export function describeLoss(pool: string, { lost, left }: LossRecord): string {
  const parts = [
    lost && `Redis at ${lost.place} has lost up to ${counted(lost.count, "task")} that it had accepted`,
    left &&
      `\`queue\` no longer names Redis at ${left.place}, which held ${counted(left.count, "waiting or dead task")}`,
  ].filter(Boolean);
  if (parts.length === 0) return "";
  const remedy = lost ? "submit again what is missing, and then" : "name it again, or";
  return `${parts.join(", and ")}; ${remedy} run \`heartwood task discard --pool ${pool} --lost\``;
}
