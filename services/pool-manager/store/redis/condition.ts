// What a Redis says of itself, in words for people.
import type { QueueSnapshot } from "../../core/loss.ts";

/** A server that has refused a submit is full until its memory falls below this share of `maxmemory`. */
const ROOM_BELOW = 0.9;

export type SnapshotFields = [
  epoch: string,
  accepted: number,
  unfinished: number,
  running: number,
  missing: number,
  inherited: number,
];
/** `aof_enabled` and `maxmemory_policy`. Each is null if the server does not show it. */
export type Durability = [aof: string | null, policy: string | null];

export interface RedisCondition {
  /** Whether another host has workers for the pool. */
  readonly isServedElsewhere: boolean;
  /** Why it may lose tasks, if it may. */
  readonly volatile: string | undefined;
  /** Says that it has no room for new tasks, if it has none. */
  readonly full: string | undefined;
}

export function snapshotOf([
  epoch,
  accepted,
  unfinished,
  running,
  missing,
  inherited,
]: SnapshotFields): QueueSnapshot {
  return { epoch, accepted, unfinished, running, missing, inherited };
}

export function describeVolatility(place: string, [aof, policy]: Durability): string | undefined {
  const risks = [
    aof === "0" && "loses tasks when it restarts (set appendonly to yes)",
    policy &&
      policy !== "noeviction" &&
      `may evict tasks (set maxmemory-policy to noeviction, not ${policy})`,
  ].filter(Boolean);
  if (risks.length === 0) return undefined;
  return `new tasks are refused, because Redis at ${place} ${risks.join(" and ")}; \`allow_volatile_queue: true\` accepts that risk`;
}

export function isFull(
  usedBytes: number,
  maxBytes: number,
  policy: string | null,
  hasRefused: boolean,
): boolean {
  if (hasRefused && policy === null) return true;
  if (maxBytes === 0) return false;
  return hasRefused ? usedBytes >= maxBytes * ROOM_BELOW : policy === "noeviction" && usedBytes >= maxBytes;
}
