// One meter at one path: what has been spent on it, and how that stands to its limit.
import type { SpendLimit } from "../../../../lib/config/types.ts";
import { unitsOf } from "../../../../lib/spend/amount.ts";
import { type Bucket, compact, fallsBelowAtMs, sumWithin } from "./window.ts";

export const DAY_MS = 86_400_000;
/** Reports are kept for this long even with no limit, so that one which is added or widened counts them. */
const KEEP_MS = 35 * DAY_MS;
export const UNREPORTED_AFTER_MS = 3_600_000;

/** In percent of the limit. Each level ends lower than it begins, so that a sum at its edge does not flap. */
const NEAR = { from: 80n, until: 75n } as const;
const REACHED = { from: 100n, until: 90n } as const;

/** It is stored as JSON. */
export interface Account {
  readonly path: string;
  readonly meter: string;
  readonly buckets: readonly Bucket[];
  readonly keepMs: number;
  /** The path that it had before any rename, under which the ids of its reports are remembered. */
  readonly origin: string;
  /** A digest of what runs at its path, by which a rename is recognised. Null once the path has left the config. */
  readonly fingerprint: string | null;
  readonly limit: SpendLimit | null;
  readonly isNear: boolean;
  readonly isReached: boolean;
  readonly lastReportMs: number | null;
  /** How long it has run under its limit without any report. Null once there has been one. */
  readonly unreportedMs: number | null;
}

export function newAccount(path: string, meter: string, fingerprint: string | null): Account {
  return {
    path,
    meter,
    buckets: [],
    keepMs: KEEP_MS,
    origin: path,
    fingerprint,
    limit: null,
    isNear: false,
    isReached: false,
    lastReportMs: null,
    unreportedMs: 0,
  };
}

export function spentOf({ buckets, limit }: Account, nowMs: number): bigint {
  return sumWithin(buckets, limit?.perMs ?? DAY_MS, nowMs);
}

function shareOf({ max }: SpendLimit, percent: bigint): bigint {
  return (unitsOf(max) * percent) / 100n;
}

/** The same object if neither level has changed. */
export function judged(account: Account, nowMs: number): Account {
  const { limit } = account;
  if (!limit) return account;
  const spent = spentOf(account, nowMs);
  const isReached = spent >= shareOf(limit, account.isReached ? REACHED.until : REACHED.from);
  // A sum that leaps to the limit is told of once, and not also as being near it.
  const isNear = account.isNear
    ? spent >= shareOf(limit, NEAR.until)
    : !isReached && spent >= shareOf(limit, NEAR.from);
  return isReached === account.isReached && isNear === account.isNear
    ? account
    : { ...account, isReached, isNear };
}

export function withReport(account: Account, units: bigint, nowMs: number): Account {
  const added: Bucket[] = units > 0n ? [[nowMs, String(units)]] : [];
  const buckets = compact([...account.buckets, ...added], nowMs, account.keepMs);
  return judged({ ...account, buckets, lastReportMs: nowMs, unreportedMs: null }, nowMs);
}

/** A limit that has changed is to be judged afresh, so that raising it above the sum ends a rest at once. */
export function withLimit(account: Account, limit: SpendLimit | null): Account {
  const before = account.limit;
  const isSameSize = before?.max === limit?.max && before?.perMs === limit?.perMs;
  if (isSameSize && before?.otel === limit?.otel && before?.meter === limit?.meter) return account;
  // That the meter was once fed says nothing of a sum that has only now been named.
  const hasNewSource = Boolean(limit?.otel) && before !== null && before.otel !== limit?.otel;
  return {
    ...account,
    limit,
    keepMs: Math.max(account.keepMs, limit?.perMs ?? 0),
    ...(!isSameSize && { isReached: false, isNear: limit !== null && account.isNear }),
    ...(hasNewSource && { unreportedMs: 0 }),
  };
}

export function cleared(account: Account): Account {
  return { ...account, buckets: [], isNear: false, isReached: false };
}

/** When its rest ends if nothing more is reported. Null unless its limit is reached. */
export function resumeAtMs({ buckets, limit, isReached }: Account): number | null {
  return limit && isReached ? fallsBelowAtMs(buckets, limit.perMs, shareOf(limit, REACHED.until)) : null;
}

export function isUnreported({ limit, unreportedMs }: Account): boolean {
  return limit !== null && unreportedMs !== null && unreportedMs >= UNREPORTED_AFTER_MS;
}

/** Counts time for which something under its limit has run. The same object if that no longer matters. */
export function withRunning(account: Account, ms: number): Account {
  const { limit, unreportedMs } = account;
  return limit && unreportedMs !== null && !isUnreported(account)
    ? { ...account, unreportedMs: unreportedMs + ms }
    : account;
}
