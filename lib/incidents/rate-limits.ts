// How fast each chat service takes messages. The other sinks have no limit.
import type { ChatType, Sink } from "./sink.ts";

interface RateLimit {
  readonly intervalMs: number;
  /** So many messages may go at once after a quiet time. */
  readonly burst: number;
}

export const RATE_LIMITS: Readonly<Record<ChatType, RateLimit>> = {
  // One a second.
  slack: { intervalMs: 1000, burst: 1 },
  // Discord names its limit only in its answers. It is known to be 30 a minute for a channel.
  discord: { intervalMs: 2000, burst: 1 },
  // A bucket of 60 that gains one every 5 s. All the programs at an address share it.
  ntfy: { intervalMs: 5000, burst: 10 },
  // 20 a minute in a group.
  telegram: { intervalMs: 3000, burst: 1 },
};

export function rateLimitOf(sink: Sink): RateLimit {
  return "token" in sink ? RATE_LIMITS[sink.kind] : { intervalMs: 0, burst: 1 };
}

/** A token bucket as one number: the earliest time for the next message. Call it when an attempt has ended. */
export function nextSendAtMs({ intervalMs, burst }: RateLimit, lastSendAtMs: number, nowMs: number): number {
  return Math.max(lastSendAtMs, nowMs - (burst - 1) * intervalMs) + intervalMs;
}
